//! The counters of HPE Cray's nodes, in joules, which move ten times a second.

use std::path::PathBuf;

use fleetramp_model::power::Scope;

use super::sysfs::{names_in, number, text};
use crate::meter::{Meter, Offer, Opened, Value};
use crate::request::Request;

const TRIES: usize = 3;

struct Cray {
    folder: PathBuf,
    files: Vec<String>,
}

pub(super) fn open(request: &Request) -> Opened {
    let folder = request.in_sysfs("cray/pm_counters");
    let files: Vec<_> = names_in(&folder).into_iter().filter(|name| name.ends_with("energy")).collect();
    let offer = |file: &String| match file.trim_end_matches("energy").trim_end_matches('_') {
        "" => Offer::counter("node".into(), Scope::Node),
        "cpu" => Offer::counter("cpu".into(), Scope::Cpu),
        "memory" => Offer::counter("memory".into(), Scope::Memory),
        name => Offer::counter(name.into(), if name.starts_with("accel") { Scope::Gpu } else { Scope::Part }),
    };
    let offers: Vec<_> = files.iter().map(offer).collect();
    if offers.is_empty() {
        Err("no pm_counters".into())
    } else {
        Ok((Box::new(Cray { folder, files }), offers))
    }
}

impl Meter for Cray {
    /// The files are of one moment only if `freshness` did not move meanwhile.
    fn read(&mut self, places: &[usize]) -> Vec<Option<Value>> {
        let freshness = || text(&self.folder.join("freshness"));
        let value = |&place: &usize| {
            Some(Value::Counter {
                joules: number(&self.folder.join(&self.files[place]))?,
                wraps_at: None,
                clock_s: None,
            })
        };
        let once = |_| {
            let (before, values) = (freshness(), places.iter().map(value).collect());
            (before == freshness()).then_some(values)
        };
        (0..TRIES).find_map(once).unwrap_or_default()
    }
}
