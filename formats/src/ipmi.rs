//! A node's power in the output of ipmitool, FreeIPMI and ipmiutil.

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

/// Returns the rows of `sdr`, `sdr elist` or `sensor` that are in watts, also as `-c` prints them.
pub fn watt_rows(text: &str) -> Vec<(&str, Option<f64>)> {
    let rows = text.lines().map(|line| {
        line.split(if line.contains('|') { '|' } else { ',' })
            .map(|cell| cell.trim().trim_matches('"').trim())
            .collect::<Vec<_>>()
    });
    let of_row = |cells: Vec<_>| {
        let is_unit = |cell: &str| cell.eq_ignore_ascii_case("watts");
        let value = cells.windows(2).find_map(|pair: &[&str]| match pair[1].split_once(' ') {
            Some((value, unit)) if is_unit(unit.trim()) => Some(value),
            _ => is_unit(pair[1]).then_some(pair[0]),
        })?;
        Some((cells[0], figure(value)))
    };
    rows.filter_map(of_row).collect()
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

/// Returns `None` if the text is not ipmitool's, and `Some(None)` if it has no reading of the whole node.
pub fn read(text: &str) -> Option<Option<f64>> {
    let mut rows = watt_rows(text);
    rows.retain(|(_, watts)| watts.is_some_and(|watts| watts > 0.0));
    let watts = dcmi(text).or_else(|| rows[whole_node(rows.iter().map(|(name, _)| *name))?].1);
    let is_of_ipmi = !rows.is_empty()
        || ["dcmi", "power reading", "current power", "ipmi"]
            .iter()
            .any(|word| text.to_lowercase().contains(word))
        || text.lines().any(|line| line.matches('|').count() >= 2);
    is_of_ipmi.then_some(watts)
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
