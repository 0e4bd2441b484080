//! A chassis's power in Redfish's resources.

use serde_json::Value;

/// Returns the watts of `EnvironmentMetrics`, a `Sensor` or the older `Power`. Later entries of
/// `PowerControl` are parts, and a power supply's input may be its rating.
pub fn watts(resource: &Value) -> Option<f64> {
    let of_sensor = &resource["Reading"];
    let is_in_watts = resource["ReadingType"] == "Power" || resource["ReadingUnits"] == "W";
    let readings = [&resource["PowerWatts"]["Reading"], &resource["PowerControl"][0]["PowerConsumedWatts"]];
    readings
        .into_iter()
        .chain(is_in_watts.then_some(of_sensor))
        .filter_map(|reading| reading.as_f64().or_else(|| crate::text::figure(reading.as_str()?.trim())))
        .find(|&watts| watts > 0.0)
}

/// Says whether a `Sensor` measures all of its chassis.
pub fn is_of_the_chassis(sensor: &Value) -> bool {
    let names = [&sensor["Name"], &sensor["Id"]].into_iter().filter_map(Value::as_str);
    sensor["PhysicalContext"] == "Chassis" || crate::ipmi::whole_node(names).is_some()
}

/// The error says why the text is no Redfish resource.
pub fn read(text: &str) -> Result<Option<f64>, String> {
    let resource: Value =
        serde_json::from_str(&text.replace('\u{a0}', " ")).map_err(|error| error.to_string())?;
    let is_a_part = resource.get("Reading").is_some() && !is_of_the_chassis(&resource);
    let keys = ["@odata.id", "@odata.type", "PowerWatts", "PowerControl", "Reading"];
    if keys.iter().all(|key| resource.get(key).is_none()) {
        return Err("it has no `@odata.id`".into());
    }
    Ok(if is_a_part { None } else { watts(&resource) })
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
        ] {
            assert_eq!(read(text), Ok(watts), "{text}");
        }
        assert!(read("[1]").is_err() && read("watts").is_err());
    }
}
