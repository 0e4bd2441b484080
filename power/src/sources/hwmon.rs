//! The kernel's hardware monitors, in microwatts. ACPI's `power_meter` is the whole node, already averaged.

use std::path::PathBuf;

use super::sysfs::{names_in, number, text};
use crate::meter::{Meter, Offer, Opened, Value};
use crate::request::Request;

struct Hwmon(Vec<PathBuf>);

pub(super) fn open(request: &Request) -> Opened {
    let class = request.in_sysfs("class/hwmon");
    let of_monitor = |monitor: &String| {
        // An older driver keeps its files with its device.
        let folders = [class.join(monitor), class.join(monitor).join("device")];
        let find = |files: &[&str]| {
            folders
                .iter()
                .flat_map(|folder| files.iter().map(|file| folder.join(file)))
                .find(|path| path.exists())
        };
        let (path, name) = (find(&["power1_average", "power1_input"])?, text(&find(&["name"])?)?);
        // Grace has such a meter for each socket and rail.
        let part =
            find(&["power1_oem_info"]).and_then(|path| text(&path)).filter(|info| info.contains("Socket"));
        let is_of_the_node = name == "power_meter" && part.is_none();
        Some((
            path,
            Offer::gauge(
                part.unwrap_or(if is_of_the_node { name } else { format!("{name}-{monitor}") }),
                is_of_the_node,
            ),
        ))
    };
    let (paths, mut offers): (Vec<_>, Vec<_>) = names_in(&class).iter().filter_map(of_monitor).unzip();
    // Of several, none is known to be the whole.
    if offers.iter().filter(|offer| offer.is_usual).count() > 1 {
        offers = offers
            .into_iter()
            .enumerate()
            .map(|(place, offer)| Offer::gauge(format!("{}-{place}", offer.name), false))
            .collect();
    }
    if paths.is_empty() { Err("no power meter".into()) } else { Ok((Box::new(Hwmon(paths)), offers)) }
}

impl Meter for Hwmon {
    fn read(&mut self, places: &[usize]) -> Vec<Option<Value>> {
        // Firmware without a reading gives zero.
        places
            .iter()
            .map(|&place| {
                number(&self.0[place]).filter(|&micro| micro > 0.0).map(|micro| Value::Watts(micro / 1e6))
            })
            .collect()
    }
}
