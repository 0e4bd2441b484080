//! The process that reads a node's power for its worker, so that no library or BMC can hold the worker up.
//! It writes one JSON value a line, and ends with its input.

use std::io;
use std::thread;

use fleetramp_power::{Found, NoMatch, Reading};
use fleetramp_process::print_json_line;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ChildMessage {
    Found(Found),
    NoMatch(NoMatch),
    Reading(Reading),
}

/// `request` is JSON.
pub fn run(request: &str) -> io::Result<()> {
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0);
    });
    match fleetramp_power::start(serde_json::from_str(request)?) {
        Ok((found, readings)) => {
            print_json_line(&ChildMessage::Found(found))?;
            for reading in readings {
                print_json_line(&ChildMessage::Reading(reading))?;
            }
            Ok(())
        }
        Err(refusal) => print_json_line(&ChildMessage::NoMatch(refusal)),
    }
}
