//! A chassis's power in Redfish's resources.

use serde_json::Value;

/// Returns the watts of `EnvironmentMetrics`, a `Sensor` or the older `Power`. Later entries of
/// `PowerControl` are parts, and a power supply's input may be its rating.
pub fn watts(resource: &Value) -> Option<f64> {
    let of_sensor = &resource["Reading"];
    let is_in_watts = resource["ReadingType"] == "Power" || resource["ReadingUnits"] == "W";
    // Some BMCs have one object where the schema has a list.
    let control = resource["PowerControl"].get(0).unwrap_or(&resource["PowerControl"]);
    let readings = [&resource["PowerWatts"]["Reading"], &control["PowerConsumedWatts"]];
    readings
        .into_iter()
        .chain(is_in_watts.then_some(of_sensor))
        .filter_map(|reading| reading.as_f64().or_else(|| crate::text::figure(reading.as_str()?.trim())))
        .find(|&watts| watts > 0.0)
}

/// Says whether a sensor's name or id is that of a whole node. On NVIDIA's trays that is the sum of the hot-swap
/// controllers. A GPU baseboard has such a sum too, and its ids start with `HGX`.
pub fn names_the_whole_node(name: &str) -> bool {
    crate::ipmi::whole_node([name].into_iter()).is_some()
        || (name.starts_with("Chassis") && name.contains("TotalHSC"))
}

/// Says whether a `Sensor` measures all of its chassis.
pub fn is_of_the_chassis(sensor: &Value) -> bool {
    let mut names = [&sensor["Name"], &sensor["Id"]].into_iter().filter_map(Value::as_str);
    sensor["PhysicalContext"] == "Chassis" || names.any(names_the_whole_node)
}

/// The error says why the text is no Redfish resource.
pub fn read(text: &str) -> Result<Option<f64>, String> {
    let own_lines = crate::text::without_pasted_lines(text);
    let text = own_lines.as_str();
    // `curl -i` prints the headers before the body.
    let body = if text.trim_start().starts_with("HTTP/") {
        text.find("\n{").map_or(text, |at| &text[at..])
    } else {
        text
    };
    let resource: Value =
        serde_json::from_str(&body.replace('\u{a0}', " ")).map_err(|error| error.to_string())?;
    let keys = ["@odata.id", "@odata.type", "PowerWatts", "PowerControl", "Reading"];
    if keys.iter().all(|key| resource.get(key).is_none()) {
        return Err("it has no `@odata.id`".into());
    }
    // A collection that was fetched with `$expand` has its sensors in it.
    let members = resource["Members"].as_array().into_iter().flatten();
    let is_a_part = resource.get("Reading").is_some() && !is_of_the_chassis(&resource);
    let own = watts(&resource).filter(|_| !is_a_part);
    Ok(own.or_else(|| members.filter(|sensor| is_of_the_chassis(sensor)).find_map(watts)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consumption_is_read_and_no_capacity_part_or_null() {
        for (text, watts) in [
            (r#"{"PowerWatts": {"Reading": 812.5}, "PowerLimitWatts": {"Reading": 5}}"#, Some(812.5)),
            (
                r#"{"PowerControl": [{"PowerConsumedWatts": 400}], "PowerSupplies": [{"PowerInputWatts": 900}]}"#,
                Some(400.0),
            ),
            (r#"{"PowerControl": [{"PowerConsumedWatts": null}, {"PowerConsumedWatts": 90}]}"#, None),
            (r#"{"@odata.id": "/redfish/v1/Chassis/1/PowerSubsystem", "CapacityWatts": 2000}"#, None),
            (r#"{"PowerWatts": {"Reading": "77"}}"#, Some(77.0)),
            (r#"{"Id": "total_power", "ReadingType": "Power", "Reading": 300}"#, Some(300.0)),
            (r#"{"Id": "cpu0_power", "ReadingType": "Power", "Reading": 90}"#, None),
            (r#"{"Id": "Chassis_0_TotalHSC_Power_0", "ReadingUnits": "W", "Reading": 90}"#, Some(90.0)),
            (r#"{"Id": "HGX_Chassis_0_TotalHSC_Power_0", "ReadingUnits": "W", "Reading": 90}"#, None),
            ("HTTP/1.1 200 OK\nETag: 7\n\n{\"PowerWatts\": {\"Reading\": 77}}", Some(77.0)),
            (
                r#"{"@odata.id": "/s", "Members": [{"Id": "cpu0", "ReadingUnits": "W", "Reading": 9},
                    {"Id": "PWR_SYSTEM", "ReadingUnits": "W", "Reading": 50}]}"#,
                Some(50.0),
            ),
        ] {
            assert_eq!(read(text), Ok(watts), "{text}");
        }
        assert!(read("[1]").is_err() && read("watts").is_err());
    }
}
