//! A rank that asks switches for their ports' error counters and link widths, through infiniband-diags.
//!
//! It passes no flag that clears a counter. A node that may not query the fabric reports no readings, which is
//! no fault.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use fleetramp_formats::switch_port;
use fleetramp_model::outcome::{RankEnd, Watched};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::workload::{PortAddress, PortQuery};
use fleetramp_process::{command, find_program, path_folders, run_within_blocking};

use crate::clock::{now, sleep_until};
use crate::link::{Link, Measured};

/// This stays under the least time-out for progress of any profile.
const ANSWER_WITHIN: Duration = Duration::from_secs(4);

pub(crate) fn measure(spec: &RankSpec, query: &PortQuery, link: &Link) -> Measured {
    link.announce_ready();
    let start = *link.start().wait();
    sleep_until(start);
    let late_s = now().since(start).as_secs_f64();
    let mut counters = BTreeMap::new();
    for tool in [&["perfquery"][..], &["smpquery", "portinfo"]] {
        for &address in query.ports.iter().take(PortQuery::MOST_PORTS) {
            link.made_progress();
            // The next port would only take as long to fail.
            let Some(output) = ask(spec, tool, address) else { break };
            let readings = switch_port::read(&output).into_iter();
            counters.extend(readings.map(|(name, value)| (address.prefix() + name, value)));
        }
    }
    Measured { end: RankEnd::Watched(Watched { counters, ..Watched::default() }), late_s }
}

/// Asks through the rank's own port, since a node's ports may be on different subnets.
fn ask(spec: &RankSpec, tool: &[&str], address: PortAddress) -> Option<String> {
    let (adapter, own_port) = spec.rail.as_ref()?.name.split_once(':')?;
    let folders = path_folders().into_iter().chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    let mut query = command(find_program(tool[0], folders)?);
    query.args(["-C", adapter, "-P", own_port]).args(&tool[1..]);
    query.args([address.lid, address.port].map(|number| number.to_string()));
    let output = run_within_blocking(query, ANSWER_WITHIN).ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
