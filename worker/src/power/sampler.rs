//! The process that reads a node's power for its worker, so that no library or BMC can hold the worker up.
//! It writes one JSON value a line, and ends with its input.

use std::io::{self, Write};
use std::thread;

use fleetramp_power::{Found, NoMatch, Reading};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum ChildMessage {
    Found(Found),
    NoMatch(NoMatch),
    Reading(Reading),
}

/// `request` is JSON.
pub fn run(request: &str) -> io::Result<()> {
    let say = |message: ChildMessage| writeln!(io::stdout().lock(), "\n{}", serde_json::to_string(&message)?);
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0);
    });
    match fleetramp_power::start(serde_json::from_str(request)?) {
        Ok((found, readings)) => [ChildMessage::Found(found)]
            .into_iter()
            .chain(readings.into_iter().map(ChildMessage::Reading))
            .try_for_each(say),
        Err(refusal) => say(ChildMessage::NoMatch(refusal)),
    }
}
