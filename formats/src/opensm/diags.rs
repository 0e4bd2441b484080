//! The output of `sminfo`, `ibnetdiscover -p` and `ibccquery`.

use std::collections::BTreeSet;

use super::options::{ADAPTER, Form, NO_TABLE, OPTIONS, Options, TABLE, number};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Manager {
    pub guid: u64,
    /// This count grows with every management packet that the manager sends.
    pub activity: u64,
    pub is_master: bool,
}

pub fn sminfo(output: &str) -> Option<Manager> {
    let after = |mark: &str| number(output.split_once(mark)?.1.split([' ', ',']).next()?);
    Some(Manager {
        guid: after("sm guid ")?,
        activity: after("activity count ")?,
        is_master: output.contains("SMINFO_MASTER"),
    })
}

/// Returns the LIDs of the switches, and of the adapters.
pub fn lids(ports: &str) -> [BTreeSet<u32>; 2] {
    ["SW", "CA"].map(|kind| {
        let own =
            ports.lines().filter_map(|line| line.strip_prefix(kind)?.split_whitespace().next()?.parse().ok());
        own.filter(|&lid| lid > 0).collect()
    })
}

/// Returns what any of `ibccquery SS`, `CS` and `CT` show, as the options that would set it.
pub fn ccquery(output: &str) -> Options {
    let fields = output
        .lines()
        .filter_map(|line| line.split_once(":."))
        .map(|(name, value)| (name, value.trim_start_matches('.').trim()));
    let (mut options, mut level, mut shift, mut table) = (Vec::new(), "", "", None::<Vec<String>>);
    for (field, value) in fields {
        let name = match field {
            "CS_Threshold" => "credit_starvation_threshold".into(),
            "CS_ReturnDelay" => "credit_starvation_return_delay".into(),
            _ => field.to_ascii_lowercase(),
        };
        match (field, OPTIONS.iter().find(|option| option.0 == name)) {
            ("SL", _) => level = value,
            ("CCTI_Limit", _) => table = Some(Vec::new()),
            ("CCT_Shift", _) => shift = value,
            ("CCT_Multiplier", _) => {
                if let Some(table) = &mut table {
                    table.push(format!("{shift}:{value}"));
                }
            }
            // It says which fields a message carries, and is no setting.
            ("Control_Map", _) | (_, None) => {}
            (_, Some(&(_, prefix, form, _))) => {
                let value = match form {
                    Form::Mask => format!("0x{value}"),
                    Form::Delay => number(value)
                        .map(|bits| format!("{}:{}", bits >> 14, bits & 0x3fff))
                        .unwrap_or_default(),
                    _ => value.into(),
                };
                let key = if matches!(form, Form::PerLevel(_)) {
                    format!("{ADAPTER}{name} {level}")
                } else {
                    format!("{prefix}{name}")
                };
                options.push((key, form.spelt(&value).unwrap_or(value)));
            }
        }
    }
    options.extend(
        table.map(|table| (TABLE.into(), if table.is_empty() { NO_TABLE.into() } else { table.join(",") })),
    );
    Options(options)
}

#[cfg(test)]
mod tests {
    use fleetramp_model::knob::Knob;

    use super::*;

    #[test]
    fn what_the_hardware_shows_is_held_against_the_arm() {
        let settings = [("threshold", "9"), ("ccti_timer", "600"), ("cct", "3:0,2:5")]
            .map(|(name, value)| (Knob::opensm(name), value.to_owned()));
        let arm = Options::of_arm(settings.iter().map(|(knob, value)| (knob, value))).unwrap();
        let shown = "Control_Map:....0x00000000\nVictim_Mask:....01fe\nThreshold:....0x09\nCS_ReturnDelay:....0x0000\nMarking_Rate:....15\n\
                     Port_Control:....0x0001\nSL:....7\nCCTI_Timer:....600\nSL:....8\nCCTI_Timer:....0\n\
                     CCTI_Limit:....1\nEntry:....0\nCCT_Shift:....3\nCCT_Multiplier:....0\nCCT_Shift:....2\nCCT_Multiplier:....5\n";
        assert_eq!((ccquery(shown).0.len(), arm.difference(&ccquery(shown))), (8, None));
        let difference = arm.difference(&ccquery(&shown.replace("600", "150")));
        assert_eq!(difference.unwrap(), "cc_ca_cong_setting_ccti_timer 7 reads back as 150, and not 600");
    }

    #[test]
    fn a_master_is_told_from_a_standby() {
        let line = "sminfo: sm lid 3 sm guid 0xab, activity count 17 priority 0 state 3 SMINFO_MASTER";
        assert_eq!(sminfo(line), Some(Manager { guid: 0xab, activity: 17, is_master: true }));
        assert_eq!(
            (sminfo(&line.replace("MASTER", "STANDBY")).unwrap().is_master, sminfo("iberror")),
            (false, None)
        );
    }
}
