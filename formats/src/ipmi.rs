//! A node's power in the output of ipmitool, FreeIPMI and ipmiutil.

use crate::prefix::by_source;
use crate::text::figure;

/// Vendors give these names to the whole node's sensor. They are reduced to letters, and the best comes
/// first.
const OF_THE_NODE: [&str; 16] = [
    "pwrconsumption",
    "powerconsumption",
    "pwconsumption",
    "powermeter",
    "totalpower",
    "totalpwr",
    "systempower",
    "syspower",
    "pwrsystem",
    "systemlevel",
    "nodepower",
    "platformpower",
    "powerusage",
    "hscinputpower",
    "inputpower",
    "avgpower",
];

/// DCMI sets all the bits of its two bytes when it has no reading.
const NO_READING: f64 = 65_535.0;

/// Returns the present draw. "deactivated" beside it means nothing, since OpenBMC says so of true readings.
pub fn dcmi(text: &str) -> Option<f64> {
    let of_line = |line: &str| {
        let (key, value) = line.split_once(':')?;
        let is_present =
            ["instantaneous power reading", "current power"].contains(&key.trim().to_lowercase().as_str());
        figure(value.split_whitespace().next()?)
            .filter(|&watts| is_present && watts > 0.0 && watts < NO_READING)
    };
    text.lines().find_map(of_line)
}

/// Returns the sensors that are in watts. They are the rows of `sdr`, `sdr elist`, `sensor` or FreeIPMI's
/// `ipmi-sensors`, also with commas between the cells, or the records of `sdr get` and `sensor get`.
pub fn watt_rows(text: &str) -> Vec<(&str, Option<f64>)> {
    let (mut rows, mut record) = (Vec::new(), None);
    for line in text.lines() {
        match line.split_once(':').map(|(key, value)| (key.trim(), value.trim())) {
            Some(("Sensor ID", id)) => {
                record = Some(id.rsplit_once("(0x").map_or(id, |(name, _)| name).trim())
            }
            // It is as in `364 (+/- 0) Watts`.
            Some(("Sensor Reading", reading)) if reading.ends_with("Watts") => {
                let watts = reading.split_whitespace().next().and_then(figure);
                rows.extend(record.take().map(|name| (name, watts)));
            }
            _ => rows.extend(watt_row(line)),
        }
    }
    rows
}

fn watt_row(line: &str) -> Option<(&str, Option<f64>)> {
    let cells = line.split(['|', ';', '\t'].into_iter().find(|&mark| line.contains(mark)).unwrap_or(','));
    let cells: Vec<_> = cells.map(|cell| cell.trim().trim_matches('"').trim()).collect();
    let is_unit = |word: &str| word.eq_ignore_ascii_case("watts") || word == "W";
    let value = cells.windows(2).find_map(|pair| {
        // States may follow the unit, as in `424 Watts, Device Enabled`.
        let reading = pair[1].split(',').next().unwrap_or_default();
        match reading.split_whitespace().collect::<Vec<_>>()[..] {
            [value, unit] if is_unit(unit) => Some(value),
            [unit] if is_unit(unit) => Some(pair[0]),
            _ => None,
        }
    })?;
    // FreeIPMI puts the record's number before the name.
    let has_a_number = cells.len() > 3 && cells[0].parse::<u16>().is_ok();
    Some((cells[usize::from(has_a_number)], figure(value)))
}

/// Returns the index of the whole node's sensor. A power supply's sensor gives a part or a rating, and never
/// the total.
pub fn whole_node<'a>(names: impl Iterator<Item = &'a str>) -> Option<usize> {
    let rank = |name: &str| {
        let letters: String = name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
        OF_THE_NODE.iter().position(|known| letters.trim_start_matches("systemboard") == *known)
    };
    names.enumerate().filter_map(|(place, name)| Some((rank(name)?, place))).min().map(|(_, place)| place)
}

fn of_one_node(text: &str) -> Option<f64> {
    let mut rows = watt_rows(text);
    rows.retain(|(_, watts)| watts.is_some_and(|watts| watts > 0.0));
    dcmi(text).or_else(|| rows[whole_node(rows.iter().map(|(name, _)| *name))?].1)
}

/// Returns `None` if the text is not ipmitool's, and `Some(None)` if it has no reading of the whole node. The
/// readings of several hosts, as from pdsh, are those of no one node.
pub fn read(text: &str) -> Option<Option<f64>> {
    let readings: Vec<_> =
        by_source(text).iter().filter_map(|(_, lines)| of_one_node(&lines.join("\n"))).collect();
    let lower_case = text.to_lowercase();
    let is_of_ipmi = !readings.is_empty()
        || watt_rows(text).iter().any(|(_, watts)| watts.is_some())
        || ["dcmi", "power reading", "current power", "ipmi", "sensor id"]
            .iter()
            .any(|word| lower_case.contains(word))
        || text.lines().any(|line| line.matches('|').count() >= 2);
    is_of_ipmi.then_some(if let [only] = readings[..] { Some(only) } else { None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_present_draw_of_the_whole_node_is_read_and_no_average_rating_or_zero() {
        for (text, watts) in [
            (
                "Average power reading over sample period: 9 Watts\r\n Instantaneous power reading:  310 Watts\r\nPower reading state is: deactivated",
                Some(310.0),
            ),
            ("Current Power   : 0 Watts\nPower Measurement : Not Available", None),
            ("Instantaneous power reading: 65535 Watts", None),
            ("DCMI request failed because: Invalid command (c1)", None),
            (
                "PS1 Input Power | 900 Watts | ok\nAvg Power | 200 Watts | ok\nTotal_Power | 77h | ok | 7.1 | 250 Watts",
                Some(250.0),
            ),
            ("Power Supply 1 | 1200.000 | Watts | nc\nPower Meter | 420.000 | Watts | ok", Some(420.0)),
            ("Pwr Consumption,168,Watts,ok", Some(168.0)),
            ("GPU Total Power | 3000 Watts | ok\nPower Meter | na | Watts | na", None),
            ("66,Pwr Consumption,Current,546.00,W,'OK'", Some(546.0)),
            (
                "Sensor ID : Power Meter (0x3)\n Sensor Reading : No Reading\nSensor ID : PS 1 (0x4)\n Sensor Reading : 9 (+/- 0) Watts",
                None,
            ),
            ("elm01:     Instantaneous power reading: 310 Watts", Some(310.0)),
            ("elm01: Power Meter | 420 Watts | ok\nelm02: Power Meter | 380 Watts | ok", None),
        ] {
            assert_eq!(read(text), Some(watts), "{text}");
        }
        assert_eq!(read("gpu01\n"), None);
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in "(Power Meter|Current Power|Watts|[|: \n0-9.é-]){0,14}") {
            proptest::prop_assert!(read(&text).flatten().is_none_or(|watts| watts > 0.0 && watts.is_finite()));
        }
    }
}
