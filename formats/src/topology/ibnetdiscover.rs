//! The output of `ibnetdiscover`, whole or with `-p`. Only the switches' own lines are read, since they show
//! every cable.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fleetramp_model::hostlist::HostSet;
use fleetramp_model::name::NodeName;
use fleetramp_model::text::{one_line, shortened};
use fleetramp_model::topology::{Cable, Leaf, Switch, SwitchCable, Topology, show_guid};

use crate::LineError;

/// A switch or an adapter's port.
#[derive(Debug, Clone, Copy)]
struct Device<'a> {
    guid: u64,
    lid: Option<u32>,
    description: &'a str,
}

/// A cable, as the line of a switch's port shows it.
struct Link<'a> {
    switch: Device<'a>,
    port: u32,
    far: Device<'a>,
    far_port: u32,
    leads_to_a_switch: bool,
    rate: Option<String>,
}

pub(super) fn is_its_output(text: &str) -> bool {
    text.lines().any(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["Switch" | "Ca", _, id, ..] => id.starts_with('"'),
        ["SW" | "CA", _, _, guid, ..] => guid.starts_with("0x"),
        _ => false,
    })
}

pub(super) fn read(text: &str) -> Result<Topology, LineError> {
    let (mut links, mut switch) = (Vec::new(), None);
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let cut_short = || LineError {
            line: number,
            problem: format!("{:?} is not a whole line of ibnetdiscover", shortened(line, 60)),
        };
        match (line.split_whitespace().next().unwrap_or_default(), switch) {
            ("Switch", _) => switch = Some(device(line).ok_or_else(cut_short)?),
            ("Ca" | "Rt", _) => switch = None,
            ("SW", _) if has_a_far_end(line) => links.push(port_line(line).ok_or_else(cut_short)?),
            (first, Some(switch)) if first.starts_with('[') && !line.contains("\"R-") => {
                links.push(cable_line(switch, line).ok_or_else(cut_short)?)
            }
            _ => {}
        }
    }
    let topology = assemble(&links);
    if topology.leaves.is_empty() {
        return Err(LineError {
            line: 1,
            problem: "ibnetdiscover shows no switch with an adapter on it".into(),
        });
    }
    Ok(topology)
}

/// Leaves stay in the order of the file. Switches are sorted by their GUIDs, so that pods keep their numbers
/// whichever node the fabric was discovered from.
fn assemble(links: &[Link]) -> Topology {
    let far_switches = links.iter().filter(|link| link.leads_to_a_switch).map(|link| link.far);
    let devices: BTreeMap<_, _> = far_switches
        .chain(links.iter().map(|link| link.switch))
        .map(|device| (device.guid, device))
        .collect();
    let positions: HashMap<u64, u32> = devices.keys().copied().zip(0..).collect();
    let mut topology = Topology { switches: name_switches(&devices), ..Topology::default() };

    let (mut leaf_positions, mut seen) = (HashMap::new(), BTreeSet::new());
    for link in links {
        let near = positions[&link.switch.guid];
        if !seen.insert((near, link.port)) {
            continue;
        } else if link.leads_to_a_switch {
            let far = positions[&link.far.guid];
            seen.insert((far, link.far_port));
            let [(near, near_port), (far, far_port)] = sorted([(near, link.port), (far, link.far_port)]);
            let (near_port, far_port) = (Some(near_port), Some(far_port));
            topology.switch_cables.push(SwitchCable {
                near,
                far,
                near_port,
                far_port,
                rate: link.rate.clone(),
            });
        } else if !link.far.description.contains("Aggregation Node") {
            let position = *leaf_positions.entry(near).or_insert(topology.leaves.len());
            if position == topology.leaves.len() {
                topology
                    .leaves
                    .push(Leaf { name: topology.switches[near as usize].name.clone(), ..Leaf::default() });
            }
            topology.leaves[position].cables.push(adapter_cable(link));
        }
    }
    topology.switch_cables.sort_by_key(|cable| (cable.near, cable.near_port));
    for leaf in &mut topology.leaves {
        leaf.cables.sort_by_key(|cable| cable.switch_port);
        leaf.nodes =
            leaf.cables.iter().filter_map(|cable| cable.host.clone()).collect::<HostSet>().names().to_vec();
    }
    topology
}

fn sorted<T: Ord>(mut ends: [T; 2]) -> [T; 2] {
    ends.sort();
    ends
}

/// Unmanaged switches all have their maker's description, so those get their GUID added.
fn name_switches(devices: &BTreeMap<u64, Device>) -> Vec<Switch> {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for device in devices.values() {
        *uses.entry(one_line(device.description)).or_default() += 1;
    }
    let switch = |device: &Device| {
        let (mut name, guid) = (one_line(device.description), show_guid(device.guid));
        if uses[&name] > 1 || name.is_empty() {
            name = one_line(&format!("{name} {guid}"));
        }
        Switch { name, guid: Some(guid), lid: device.lid, out_ports: Vec::new() }
    };
    devices.values().map(switch).collect()
}

/// Unless the host has set its adapter's description to "HOST DEVICE", that is the maker's text. A host that
/// had no name yet when it did so calls itself localhost.
fn adapter_cable(link: &Link) -> Cable {
    let words: Vec<_> = link.far.description.split_whitespace().collect();
    let is_set = words.len() <= 2
        && !link.far.description.contains("Mellanox")
        && words.first().is_some_and(|host| host.split('.').next() != Some("localhost"));
    let (host, device) = if is_set { (words.first(), words.get(1)) } else { (None, None) };
    Cable {
        switch_port: link.port,
        guid: show_guid(link.far.guid),
        host: host.and_then(|host| host.parse::<NodeName>().ok()),
        rail: device.map(|device| one_line(&format!("{device}:{}", link.far_port))),
        lid: link.far.lid,
    }
}

fn hexadecimal(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

/// A port that the subnet manager has not reached has the LID 0.
fn lid(word: &str) -> Option<u32> {
    word.parse().ok().filter(|&lid| lid > 0)
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

/// Reads the device that a line names, as in `… "S-0008f10403961354" … # "leaf2" … lid 4 …`.
fn device(line: &str) -> Option<Device<'_>> {
    let (description, rest) = line.split_once('#')?.1.split_once('"')?.1.rsplit_once('"')?;
    let lid = rest.split_whitespace().skip_while(|&word| word != "lid").nth(1).and_then(lid);
    Some(Device { guid: hexadecimal(between(line, '"', '"')?.get(2..)?)?, lid, description })
}

/// `[22] "H-0008f10403961354"[1](8f10403961355) # "node7 mlx5_0" lid 4 4xHDR`
fn cable_line<'a>(switch: Device<'a>, line: &'a str) -> Option<Link<'a>> {
    let (mut far, far_end) = (device(line)?, line.split('"').nth(2)?);
    let leads_to_a_switch = between(line, '"', '"')?.starts_with("S-");
    if !leads_to_a_switch {
        far.guid = hexadecimal(between(far_end, '(', ')')?)?;
    }
    let rate = line.rsplit_once('"')?.1.split_whitespace().skip_while(|&word| word != "lid").nth(2);
    Some(Link {
        switch,
        port: between(line, '[', ']')?.parse().ok()?,
        far,
        far_port: between(far_end, '[', ']')?.parse().ok()?,
        leads_to_a_switch,
        rate: rate.map(one_line),
    })
}

/// Says whether a line of `ibnetdiscover -p` names an adapter or a switch before its descriptions begin.
fn has_a_far_end(line: &str) -> bool {
    let ends = line.split(['(', '\'']).next().unwrap_or_default();
    ends.split_whitespace().skip(1).any(|word| ["CA", "SW"].contains(&word))
}

/// `SW 3 1 0x… 4x SDR - CA 11 1 0x… ( 'leaf2' - 'h5 mlx5_0' )`
fn port_line(line: &str) -> Option<Link<'_>> {
    let (ends, names) = line.split_once("( '")?;
    let (near_name, far_name) = names.rsplit_once("' )")?.0.split_once("' - '")?;
    let (near, far) = ends.split_once(" - ")?;
    let (near, far): (Vec<_>, Vec<_>) = (near.split_whitespace().collect(), far.split_whitespace().collect());
    let device = |words: &[&str], description| {
        Some(Device { guid: hexadecimal(words.get(3)?)?, lid: lid(words[1]), description })
    };
    Some(Link {
        switch: device(&near, near_name)?,
        port: near[2].parse().ok()?,
        far: device(&far, far_name)?,
        far_port: far[2].parse().ok()?,
        leads_to_a_switch: far[0] == "SW",
        rate: Some(one_line(&near[4..].concat())).filter(|rate| !rate.is_empty()),
    })
}

#[cfg(test)]
mod tests {
    use fleetramp_model::topology::SwitchGraph;

    use super::*;

    const WHOLE: &str = "Switch 4 \"S-0a\" # \"plain\" base port 0 lid 1\n[2] \"H-01\"[1](1f) \t# \"n1 mlx5_3\" lid 4 4xHDR\n\
        [1] \"H-02\"[2](2f) # \"MT4123 ConnectX6 Mellanox Technologies\" lid 5 4xHDR\n[3] \"S-0c\"[1] # \"top\" lid 9 4xHDR\n\
        Switch 4 \"S-0b\" # \"plain\" lid 2\n[1] \"H-03\"[1](3f) # \"n2\" lid 6 4xHDR\n\
        Switch 4 \"S-0c\" # \"top\" lid 9\n[4] \"H-04\"[1](4f) # \"Mellanox Technologies Aggregation Node\" lid 7 4xHDR\n\
        Ca 1 \"H-01\" # \"n1 mlx5_3\"\n[1](1f) \"S-0a\"[2] # lid 4 lmc 0 \"plain\" lid 1 4xHDR\n";
    const PORTS: &str = "CA 4 1 0x1f 4x HDR - SW 1 2 0x0a ( 'n1 mlx5_3' - 'plain' )\nSW 1 2 0x0a 4x HDR - CA 4 1 0x1f ( 'plain' - 'n1 mlx5_3' )\n\
        SW 1 1 0x0a 4x HDR - CA 5 2 0x2f ( 'plain' - 'MT4123 ConnectX6 Mellanox Technologies' )\nSW 1 4 0x0a 4x SDR 'plain'\n\
        SW 1 3 0x0a 4x HDR - SW 9 1 0x0c ( 'plain' - 'top' )\nSW 2 1 0x0b 4x HDR - CA 6 1 0x3f ( 'plain' - 'n2' )\n";

    #[test]
    fn both_forms_give_the_same_topology() {
        let topology = read(WHOLE).unwrap();
        let sizes: Vec<_> = topology
            .leaves
            .iter()
            .map(|leaf| (leaf.name.as_str(), leaf.nodes.len(), leaf.cables.len()))
            .collect();
        assert_eq!(sizes, [("plain 0x000000000000000a", 1, 2), ("plain 0x000000000000000b", 1, 1)]);
        let own = Cable {
            switch_port: 2,
            guid: "0x000000000000001f".into(),
            host: "n1".parse().ok(),
            rail: Some("mlx5_3:1".into()),
            lid: Some(4),
        };
        let up = SwitchCable {
            near: 0,
            far: 2,
            near_port: Some(3),
            far_port: Some(1),
            rate: Some("4xHDR".into()),
        };
        assert_eq!((&topology.leaves[0].cables[1], &topology.switch_cables[..]), (&own, &[up][..]));
        assert_eq!(read(PORTS).unwrap(), topology);
    }

    #[test]
    fn a_spine_stays_one_although_a_few_hosts_are_cabled_to_it() {
        let host = |switch: u32, port: u32| {
            format!(
                "SW {switch} {port} 0x{switch} 4x HDR - CA 9 1 0x{switch}f{port} ( 's{switch}' - 'n{switch}x{port}' )\n"
            )
        };
        let up = |leaf: u32, port: u32| {
            format!("SW {leaf} 2{port} 0x{leaf} 4x HDR - SW 3 {leaf}{port} 0x3 ( 's{leaf}' - 's3' )\n")
        };
        let of_leaves =
            [1, 2].map(|leaf| (1..=4).map(|port| host(leaf, port) + &up(leaf, port)).collect::<String>());
        let topology = read(&(of_leaves.concat() + &host(3, 1) + &host(3, 2))).unwrap();
        let graph = SwitchGraph::new(&topology.leaves, topology.switches, topology.switch_cables);
        assert_eq!(graph.switch_ids().map(|id| graph.tier(id)).collect::<Vec<_>>(), [0, 0, 1].map(Some));
    }

    #[test]
    fn a_line_whose_dash_an_editor_has_replaced_is_refused_and_not_skipped() {
        assert_eq!(read(&PORTS.replace("HDR - CA 6", "HDR \u{2013} CA 6")).unwrap_err().line, 6);
    }

    #[test]
    fn a_host_that_had_no_name_yet_is_no_node() {
        let topology = read(&WHOLE.replace("\"n2\"", "\"localhost HCA-1\"")).unwrap();
        assert_eq!((topology.leaves[1].nodes.len(), topology.leaves[1].cables.len()), (0, 1));
    }

    proptest::proptest! {
        #[test]
        fn a_file_that_is_cut_anywhere_never_panics(end in 0..WHOLE.len()) {
            for text in [WHOLE, PORTS].map(|text| &text[..end.min(text.len())]) {
                proptest::prop_assert!(read(text).err().is_none_or(|error| [1, text.lines().count()].contains(&error.line)));
            }
        }
    }
}
