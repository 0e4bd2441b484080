//! The output of `ibnetdiscover`, whole or with `-p`. Only what is cabled to each switch matters here.

use std::collections::HashMap;

use fleetramp_model::hostlist::HostSet;
use fleetramp_model::name::NodeName;
use fleetramp_model::roster::{Cable, Leaf};
use fleetramp_model::text::{one_line, shortened};

use crate::LineError;

/// A link has a switch's GUID and description, and an adapter on it.
type Link<'a> = (&'a str, &'a str, Option<Cable>);

pub(crate) fn is_its_output(text: &str) -> bool {
    text.lines().any(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["Switch" | "Ca", _, id, ..] => id.starts_with('"'),
        ["SW" | "CA", _, _, guid, ..] => guid.starts_with("0x"),
        _ => false,
    })
}

pub(crate) fn read(text: &str) -> Result<Vec<Leaf>, LineError> {
    let (mut leaves, mut positions, mut switch) = (Vec::<(&str, Leaf)>::new(), HashMap::new(), None);
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let link = match line.split_whitespace().next().unwrap_or_default() {
            "Switch" => {
                switch = quoted(line, 0).and_then(|id| id.get(2..)).zip(description(line));
                switch.map(|(guid, name)| (guid, name, None))
            }
            "Ca" | "Rt" => {
                switch = None;
                continue;
            }
            "SW" if line.contains(" - CA ") => port_line(line),
            first if first.starts_with('[') && quoted(line, 0).is_none_or(|id| id.starts_with("H-")) => {
                match switch {
                    Some((guid, name)) => cable_line(line).map(|cable| (guid, name, cable)),
                    None => continue,
                }
            }
            _ => continue,
        };
        let cut_short = || LineError {
            line: number,
            problem: format!("{:?} is not a whole line of ibnetdiscover", shortened(line, 60)),
        };
        let (guid, name, cable) = link.ok_or_else(cut_short)?;
        let position = *positions.entry(guid).or_insert(leaves.len());
        if position == leaves.len() {
            leaves.push((guid, Leaf { name: one_line(name), ..Leaf::default() }));
        }
        leaves[position].1.cables.extend(cable);
    }
    leaves.retain(|(_, leaf)| !leaf.cables.is_empty());
    let mut uses: HashMap<String, usize> = HashMap::new();
    for (_, leaf) in &leaves {
        *uses.entry(leaf.name.clone()).or_default() += 1;
    }
    let finish = |(guid, mut leaf): (&str, Leaf)| {
        // Unmanaged switches all have their maker's description.
        if uses[&leaf.name] > 1 || leaf.name.is_empty() {
            leaf.name = one_line(&format!("{} 0x{guid}", leaf.name));
        }
        leaf.cables.sort_by_key(|cable| cable.switch_port);
        leaf.nodes =
            leaf.cables.iter().filter_map(|cable| cable.host.clone()).collect::<HostSet>().names().to_vec();
        leaf
    };
    Ok(leaves.into_iter().map(finish).collect())
}

fn quoted(line: &str, turn: usize) -> Option<&str> {
    line.split('"').nth(2 * turn + 1)
}

fn description(line: &str) -> Option<&str> {
    Some(line.split_once('#')?.1.split_once('"')?.1.rsplit_once('"')?.0)
}

/// `[22] "H-0008f10403961354"[1](8f10403961355) # "node7 mlx5_0" lid 4 4xHDR`
fn cable_line(line: &str) -> Option<Option<Cable>> {
    let inside = |text: &'_ str, open, close| Some(text.split_once(open)?.1.split_once(close)?.0.to_owned());
    let far_end = line.split('"').nth(2)?;
    cable(
        &inside(line, '[', ']')?,
        &inside(far_end, '[', ']')?,
        &inside(far_end, '(', ')')?,
        description(line)?,
    )
}

/// `SW 3 1 0x… 4x SDR - CA 11 1 0x… ( 'leaf2' - 'h5 mlx5_0' )`
fn port_line(line: &str) -> Option<Link<'_>> {
    let (ends, names) = line.split_once("( '")?;
    let (near, far) = ends.split_once(" - CA ")?;
    let (switch, adapter) = names.rsplit_once("' )")?.0.split_once("' - '")?;
    let (near, far): (Vec<_>, Vec<_>) = (near.split_whitespace().collect(), far.split_whitespace().collect());
    Some((near.get(3)?.strip_prefix("0x")?, switch, cable(near.get(2)?, far.get(1)?, far.get(2)?, adapter)?))
}

/// The inner `None` is for a switch's own aggregation node.
fn cable(switch_port: &str, port: &str, guid: &str, description: &str) -> Option<Option<Cable>> {
    let guid = u64::from_str_radix(guid.trim_start_matches("0x"), 16).ok()?;
    // Unless the host has set it to "HOST DEVICE", it is the maker's text.
    let words: Vec<_> = description.split_whitespace().collect();
    let is_set = words.len() <= 2 && !description.contains("Mellanox");
    let (host, device) = if is_set { (words.first(), words.get(1)) } else { (None, None) };
    let cable = Cable {
        switch_port: switch_port.parse().ok()?,
        guid: format!("{guid:#018x}"),
        host: host.and_then(|host| host.parse::<NodeName>().ok()),
        rail: device.map(|device| one_line(&format!("{device}:{port}"))),
    };
    Some(if description.contains("Aggregation Node") { None } else { Some(cable) })
}

#[cfg(test)]
mod tests {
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
    fn both_forms_give_the_same_leaves() {
        let leaves = read(WHOLE).unwrap();
        let sizes: Vec<_> =
            leaves.iter().map(|leaf| (leaf.name.as_str(), leaf.nodes.len(), leaf.cables.len())).collect();
        assert_eq!(sizes, [("plain 0x0a", 1, 2), ("plain 0x0b", 1, 1)]);
        let own = Cable {
            switch_port: 2,
            guid: "0x000000000000001f".into(),
            host: "n1".parse().ok(),
            rail: Some("mlx5_3:1".into()),
        };
        assert_eq!((&leaves[0].cables[1], &read(PORTS).unwrap()), (&own, &leaves));
    }

    proptest::proptest! {
        #[test]
        fn a_file_that_is_cut_anywhere_never_panics(end in 0..WHOLE.len()) {
            for text in [WHOLE, PORTS].map(|text| &text[..end.min(text.len())]) {
                proptest::prop_assert!(read(text).err().is_none_or(|error| error.line == text.lines().count()));
            }
        }
    }
}
