//! The CPUs' own counters, in microjoules. They leave out much of a node.

use std::path::PathBuf;

use fleetramp_model::power::Scope;

use super::sysfs::{names_in, number, text};
use crate::meter::{Meter, Offer, Opened, Value};
use crate::request::Request;

/// This has each counter's file, and the joules at which it wraps.
struct Rapl(Vec<(PathBuf, Option<f64>)>);

pub(super) fn open(request: &Request) -> Opened {
    let class = request.in_sysfs("class/powercap");
    // `intel-rapl-mmio` has the same packages again. AMD's CPUs are under this name too.
    let zones: Vec<_> = names_in(&class).into_iter().filter(|zone| zone.starts_with("intel-rapl:")).collect();
    let of_zone = |zone: &String| {
        let (folder, package) = (class.join(zone), zone.split(':').nth(1)?);
        number(&folder.join("energy_uj"))?;
        let offer = match text(&folder.join("name"))? {
            name if name.starts_with("package") => Offer::counter(name, Scope::Cpu),
            name if name == "dram" => Offer::counter(format!("dram-{package}"), Scope::Memory),
            // Such as `core`, which is inside its package.
            name => Offer::counter(format!("{name}-{package}"), Scope::Part),
        };
        Some((
            (folder.join("energy_uj"), number(&folder.join("max_energy_range_uj")).map(|range| range / 1e6)),
            offer,
        ))
    };
    let (counters, offers): (Vec<_>, _) = zones.iter().filter_map(of_zone).unzip();
    match (zones.is_empty(), counters.is_empty()) {
        (true, _) => Err("no powercap zone".into()),
        (_, true) => Err("only root may read it".into()),
        _ => Ok((Box::new(Rapl(counters)), offers)),
    }
}

impl Meter for Rapl {
    fn read(&mut self, places: &[usize]) -> Vec<Option<Value>> {
        let value = |(path, wraps_at): &(PathBuf, _)| {
            Some(Value::Counter { joules: number(path)? / 1e6, wraps_at: *wraps_at, clock_s: None })
        };
        places.iter().map(|&place| value(&self.0[place])).collect()
    }
}
