//! Finding the resource that has a node's power. It goes by links, since every vendor has its own ids, and it
//! makes few requests, since a BMC may take half a second over each.

use fleetramp_formats::redfish;
use fleetramp_model::power::{Scope, Sensor, Source};
use serde_json::Value as Json;

use crate::pattern::Pattern;

const MOST_CANDIDATES: usize = 64;
const MOST_PAGES: usize = 32;
/// A chassis of one of these types may be only a board or a chip of the node.
const PARTS: [&str; 3] = ["Component", "Module", "Card"];
/// A chassis of one of these types may be a whole node. An `Enclosure` or a `Rack` may hold several.
const NODES: [&str; 5] = ["RackMount", "Shelf", "StandAlone", "Sled", "Blade"];

/// This chassis has a reading.
#[derive(Debug, PartialEq)]
pub(super) struct Found {
    pub name: String,
    /// This leads to the resource with the reading.
    pub path: String,
    pub is_of_the_node: bool,
}

/// A service is known by the function that fetches its resources.
pub(super) struct Service<'a>(pub &'a dyn Fn(&str) -> Result<Json, String>);

/// Returns a reference's path, but only if it is on the same service.
fn link(reference: &Json) -> Option<&str> {
    reference["@odata.id"].as_str().filter(|path| path.starts_with('/'))
}

fn id_of(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// A GPU baseboard is a system and a chassis of its own.
fn is_the_hosts(path: &&String) -> bool {
    !path.to_uppercase().contains("HGX")
}

fn is_one_of(types: &[&str], chassis: &Json) -> bool {
    types.iter().any(|own| chassis["ChassisType"] == *own)
}

impl Service<'_> {
    /// Returns the node's own chassis, and the others that the user's `sensors` ask for.
    pub(super) fn find(&self, sensors: &[String]) -> Result<Vec<Found>, String> {
        let root = self.0("/redfish/v1/")?;
        let all = self.members(link(&root["Chassis"]).ok_or("the service has no chassis")?)?;
        let mut found = Vec::from_iter(self.of_the_node(&root, &all)?);
        let patterns: Vec<_> = sensors.iter().map(|text| Pattern::new(text)).collect();
        for path in &all {
            let name = id_of(path).to_owned();
            let sensor = Sensor { source: Source::Redfish, name, scope: Scope::Part, is_counter: false };
            if patterns.iter().any(|pattern| pattern.matches(&sensor))
                && found.iter().all(|known| known.name != sensor.name)
                && let Some(path) = self.0(path).ok().and_then(|chassis| self.reading_of(&chassis))
            {
                // A chassis that we could not place is the whole node's when the user gives it alone and in full.
                let is_named =
                    matches!(sensors, [only] if only.strip_prefix("redfish/") == Some(&sensor.name));
                found.push(Found { name: sensor.name, path, is_of_the_node: is_named && found.is_empty() });
            }
        }
        Ok(found)
    }

    fn of_the_node(&self, root: &Json, all: &[String]) -> Result<Option<Found>, String> {
        let systems = link(&root["Systems"]).and_then(|path| self.members(path).ok()).unwrap_or_default();
        let linked = match &systems.iter().filter(is_the_hosts).collect::<Vec<_>>()[..] {
            [only] => {
                self.0(only).ok().and_then(|system| link(&system["Links"]["Chassis"][0]).map(String::from))
            }
            [] => None,
            _ => return Err("the service has several systems, and any of them could be this node".into()),
        };
        let Some(own) = linked.as_ref().or_else(|| all.iter().find(is_the_hosts)) else { return Ok(None) };
        let Ok(chassis) = self.0(own) else { return Ok(None) };
        let found = |at: &str, chassis: &Json| {
            Some(Found { name: id_of(at).into(), path: self.reading_of(chassis)?, is_of_the_node: true })
        };
        let of_its_own = found(own, &chassis);
        if of_its_own.is_some() || !is_one_of(&PARTS, &chassis) {
            return Ok(of_its_own);
        }
        // On NVIDIA's trays the system links to the BMC's own board, and the tray is another chassis.
        let mut others: Vec<_> = all.iter().filter(is_the_hosts).filter(|path| *path != own).collect();
        others.sort_by_key(|path| !id_of(path).to_lowercase().contains("chassis"));
        let fetched =
            others.into_iter().take(MOST_CANDIDATES).filter_map(|path| Some((path, self.0(path).ok()?)));
        Ok(fetched
            .filter(|(_, other)| is_one_of(&NODES, other))
            .find_map(|(path, other)| found(path, &other)))
    }

    /// Returns a collection's members, from all its pages.
    fn members(&self, path: &str) -> Result<Vec<String>, String> {
        let (mut page, mut members) = (self.0(path)?, Vec::new());
        for _ in 0..MOST_PAGES {
            let before = members.len();
            for member in page["Members"].as_array().into_iter().flatten().filter_map(link) {
                if !members.iter().any(|known| known == member) {
                    members.push(member.to_owned());
                }
            }
            let next = page["Members@odata.nextLink"].as_str().filter(|path| path.starts_with('/'));
            match next.filter(|_| members.len() > before).map(self.0) {
                Some(Ok(next)) => page = next,
                Some(Err(_)) | None => break,
            }
        }
        Ok(members)
    }

    fn reading_of(&self, chassis: &Json) -> Option<String> {
        let with_watts = |path: &str| self.0(path).ok().filter(|resource| redfish::watts(resource).is_some());
        let of_sensors = || {
            let is_likely = |path: &String| {
                let has = |word: &&str| path.rsplit('/').take(2).any(|id| id.to_lowercase().contains(word));
                ["power", "pwr", "watt"].iter().any(has)
            };
            let mut likely = self.members(link(&chassis["Sensors"])?).ok()?;
            likely.retain(is_likely);
            likely.sort_by_key(|path| !redfish::names_the_whole_node(id_of(path)));
            likely.truncate(MOST_CANDIDATES);
            likely
                .into_iter()
                .find(|path| with_watts(path).is_some_and(|own| redfish::is_of_the_chassis(&own)))
        };
        let mut direct = ["EnvironmentMetrics", "Power"].into_iter().filter_map(|key| link(&chassis[key]));
        direct.find(|path| with_watts(path).is_some()).map(String::from).or_else(of_sensors)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::json;

    use super::*;

    fn to(path: &str) -> Json {
        json!({"@odata.id": path})
    }

    /// Searches a service whose system links to the first of `chassis`. Each has an id, a type, and perhaps a
    /// reading. Returns what was found, as in `tray node`, and the number of requests.
    fn search(chassis: &[(&str, &str, Option<f64>)], sensors: &[&str]) -> (Vec<String>, usize) {
        let requests = Cell::new(0);
        let path = |id: &str| to(&format!("/c/{id}"));
        let get = |at: &str| {
            requests.set(requests.get() + 1);
            let own = chassis.iter().find(|(id, ..)| *id == id_of(at));
            Ok(match (at, own) {
                ("/redfish/v1/", _) => json!({"Chassis": to("/c"), "Systems": to("/s")}),
                ("/s", _) => json!({"Members": [to("/s/host"), to("/s/HGX_0")]}),
                ("/s/host", _) => json!({"Links": {"Chassis": [path(chassis[0].0)]}}),
                ("/c", _) => json!({"Members": chassis.iter().map(|(id, ..)| path(id)).collect::<Vec<_>>()}),
                ("/paged", _) => {
                    let parts: Vec<_> =
                        (0..75).map(|number| to(&format!("/paged/PWR_PART{number}"))).collect();
                    json!({"Members": parts, "Members@odata.nextLink": "/paged?$skip=75"})
                }
                ("/paged?$skip=75", _) => {
                    json!({"Members": [to("/paged/PWR_SYSTEM")], "Members@odata.nextLink": at})
                }
                (_, Some((_, "Other", None))) => json!({"ChassisType": "Other", "Sensors": to("/paged")}),
                (_, Some((_, _, watts))) if at.starts_with("/m/") => {
                    json!({"PowerWatts": {"Reading": watts}})
                }
                (_, Some((id, kind, _))) => {
                    json!({"ChassisType": kind, "EnvironmentMetrics": to(&format!("/m/{id}"))})
                }
                (_, None) => json!({"Id": id_of(at), "ReadingUnits": "W", "Reading": 70}),
            })
        };
        let sensors: Vec<_> = sensors.iter().map(|&text| text.into()).collect();
        let found = Service(&get).find(&sensors).unwrap();
        let describe =
            |own: &Found| format!("{} {}", own.path, if own.is_of_the_node { "node" } else { "part" });
        (found.iter().map(describe).collect(), requests.get())
    }

    const BMC: (&str, &str, Option<f64>) = ("BMC_0", "Component", None);
    const SWITCH_CHIP: (&str, &str, Option<f64>) = ("Chip_0", "Component", Some(190.0));
    const BASEBOARD: (&str, &str, Option<f64>) = ("HGX_Chassis_0", "Shelf", Some(800.0));

    #[test]
    fn a_system_that_links_to_its_bmc_has_the_power_of_its_tray() {
        let tray = [BMC, SWITCH_CHIP, BASEBOARD, ("Chassis_0", "Shelf", Some(1100.0))];
        assert_eq!(search(&tray, &[]).0, ["/m/Chassis_0 node"]);
        assert_eq!(search(&tray, &["redfish/Chassis_0"]).0, ["/m/Chassis_0 node"]);
        assert_eq!(search(&tray, &["redfish/Chip_0"]).0, ["/m/Chassis_0 node", "/m/Chip_0 part"]);
    }

    #[test]
    fn no_part_or_shared_enclosure_stands_for_the_node_unless_the_user_names_it_alone() {
        let parts = [BMC, SWITCH_CHIP, BASEBOARD, ("box", "Enclosure", Some(4000.0))];
        assert_eq!(search(&parts, &[]).0, [""; 0]);
        assert_eq!(search(&[("sled", "Sled", None), ("box", "RackMount", Some(4000.0))], &[]).0, [""; 0]);
        assert_eq!(search(&parts, &["redfish/b*"]).0, ["/m/box part"]);
        assert_eq!(search(&parts, &["redfish/box"]).0, ["/m/box node"]);
    }

    #[test]
    fn the_nodes_sensor_on_a_later_page_is_the_only_one_that_is_fetched() {
        // They are the root, two collections, the system, the chassis, three pages and the sensor.
        assert_eq!(
            search(&[("DGX", "Other", None), BASEBOARD], &[]),
            (vec!["/paged/PWR_SYSTEM node".into()], 9)
        );
    }
}
