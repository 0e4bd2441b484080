//! The switches' forwarding tables, as `ibroute`, `dump_fts` and OpenSM's `opensm-lfts.dump` and `opensm.fdbs`
//! give them. A large fabric's take hundreds of megabytes, so they are read as a stream.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufReader, Read};

use fleetramp_model::text::shortened;
use fleetramp_model::topology::{GREATEST_LID, Topology, show_guid};

use crate::text::{decoder, each_line};

/// This is room for 5,000 switches that each route every LID.
const MOST_ENTRIES: usize = 1 << 28;

#[derive(Debug, thiserror::Error)]
pub enum BadRoutes {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "it has no forwarding table; expected the output of dump_fts or ibroute, or OpenSM's opensm-lfts.dump"
    )]
    NoTable,
    #[error("{0:?} is not a whole line of a forwarding table")]
    Line(String),
    #[error("the table of the switch {0} ends before its last line, so the file is incomplete")]
    CutShort(String),
    #[error("its tables have more than the limit of {MOST_ENTRIES} entries")]
    TooLarge,
    #[error("routes need the switches' GUIDs and ports, so --topology has to be the output of ibnetdiscover")]
    NoGuids,
    #[error("none of its switches is in the topology; take both files from the same fabric")]
    OtherFabric,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Routes {
    /// For each switch's GUID, this has the port that leads to each LID, or 0.
    pub tables: BTreeMap<u64, Vec<u16>>,
    /// These are the LIDs of the ports whose GUIDs the tables show.
    lids: HashMap<u64, u32>,
}

#[derive(Default)]
struct Reader {
    routes: Routes,
    /// This is the switch whose table is being read.
    switch: Option<u64>,
    /// Its table is of a kind that ends in a line which counts the entries.
    awaits_count: bool,
    entries: usize,
}

pub fn read(input: impl Read) -> Result<Routes, BadRoutes> {
    let (mut reader, mut outcome) = (Reader::default(), Ok(()));
    each_line(BufReader::new(decoder(input)), |line| {
        if outcome.is_ok() {
            outcome = reader.take(line.trim());
        }
    })?;
    outcome?;
    reader.end_table()?;
    reader.routes.tables.retain(|_, table| !table.is_empty());
    if reader.routes.tables.is_empty() { Err(BadRoutes::NoTable) } else { Ok(reader.routes) }
}

fn guid_after(line: &str, mark: &str) -> Option<u64> {
    let digits = line.split_once(mark)?.1.split(|c: char| !c.is_ascii_hexdigit()).next()?;
    u64::from_str_radix(digits, 16).ok()
}

impl Reader {
    fn take(&mut self, line: &str) -> Result<(), BadRoutes> {
        let bad_line = || BadRoutes::Line(shortened(line, 80));
        let is_counted = line.starts_with("Unicast lids");
        if is_counted || line.contains("dump_ucast_routes:") {
            self.end_table()?;
            let guid =
                guid_after(line, if is_counted { " guid 0x" } else { "Switch 0x" }).ok_or_else(bad_line)?;
            self.routes.tables.insert(guid, Vec::new());
            (self.switch, self.awaits_count) = (Some(guid), is_counted);
        } else if line.ends_with("lids dumped") {
            (self.switch, self.awaits_count) = (None, false);
        } else if let (Some(switch), Some(entry)) = (self.switch, line.strip_prefix("0x"))
            && !entry.contains("UNREACHABLE")
        {
            let (lid, port) = lid_and_port(entry).ok_or_else(bad_line)?;
            let table = self.routes.tables.entry(switch).or_default();
            self.entries += (lid as usize + 1).saturating_sub(table.len());
            if self.entries > MOST_ENTRIES {
                return Err(BadRoutes::TooLarge);
            }
            table.resize(table.len().max(lid as usize + 1), 0);
            table[lid as usize] = port;
            // A port may have several LIDs, of which traffic uses the first.
            if let Some(guid) = guid_after(entry, "portguid 0x") {
                self.routes.lids.entry(guid).or_insert(lid);
            }
        }
        Ok(())
    }

    fn end_table(&mut self) -> Result<(), BadRoutes> {
        match self.switch.take() {
            Some(guid) if self.awaits_count => Err(BadRoutes::CutShort(show_guid(guid))),
            Some(_) | None => Ok(()),
        }
    }
}

/// Every form pads the port to three digits, so fewer mean that the line was cut.
fn lid_and_port(entry: &str) -> Option<(u32, u16)> {
    let mut words = entry.split_ascii_whitespace().filter(|&word| word != ":");
    let lid = u32::from_str_radix(words.next()?, 16).ok().filter(|&lid| lid <= GREATEST_LID)?;
    Some((lid, words.next().filter(|port| port.len() >= 3)?.parse().ok()?))
}

impl Routes {
    /// Gives the topology's switches their tables. Where the tables show a port's LID, that takes the place of
    /// the topology's, since the subnet manager may have given out new ones in between.
    pub fn add_to(self, topology: &mut Topology) -> Result<(), BadRoutes> {
        if topology.switches.iter().all(|switch| switch.guid.is_none()) {
            return Err(BadRoutes::NoGuids);
        }
        let mut tables: HashMap<_, _> =
            self.tables.into_iter().map(|(guid, table)| (show_guid(guid), table)).collect();
        let lids: HashMap<_, _> = self.lids.into_iter().map(|(guid, lid)| (show_guid(guid), lid)).collect();
        for switch in &mut topology.switches {
            let Some(guid) = &switch.guid else { continue };
            switch.out_ports = tables.remove(guid).unwrap_or_default();
            switch.lid = lids.get(guid).copied().or(switch.lid);
        }
        for cable in topology.leaves.iter_mut().flat_map(|leaf| &mut leaf.cables) {
            cable.lid = lids.get(&cable.guid).copied().or(cable.lid);
        }
        if topology.has_routes() { Ok(()) } else { Err(BadRoutes::OtherFabric) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IBROUTE: &str = "Unicast lids [0x0-0x3] of switch Lid 2 guid 0x000000000000000a (leaf):\n  Lid  Out   Destination\n\
        \x20      Port     Info \n0x0001 007 : (Channel Adapter portguid 0x000000000000001f: 'n1')\n0x0003 012 \n2 valid lids dumped \n";
    const TOPOLOGY: &str = "SW 2 7 0x0a 4x HDR - CA 9 1 0x1f ( 'leaf' - 'n1 mlx5_0' )";

    #[test]
    fn every_form_gives_the_same_table() {
        let lfts = "Unicast lids [0-3] of switch Lid 2 guid 0x000000000000000a ('leaf'):\r\n0x0001 007 # 'n1'\r\n0x0003 012\r\n3 lids dumped";
        let fdbs = "dump_ucast_routes: Switch 0x000000000000000a\nLID : Port : Hops : Optimal\n0x0001 : 007  : 01   : yes\n\
                    0x0002 : UNREACHABLE\n0x0003 : 012  : 02   : yes\n";
        let with_multicast =
            format!("{IBROUTE}Multicast mlids [0xc000-0xc3ff] of switch\n0xc000  x x\n1 valid mlids dumped");
        for text in [IBROUTE, lfts, fdbs, &with_multicast] {
            assert_eq!(read(text.as_bytes()).unwrap().tables, [(10, vec![0, 7, 0, 12])].into(), "{text}");
        }
    }

    #[test]
    fn the_tables_own_lids_take_the_place_of_older_ones() {
        let mut topology = crate::topology::read(TOPOLOGY).unwrap();
        read(IBROUTE.as_bytes()).unwrap().add_to(&mut topology).unwrap();
        assert_eq!((topology.leaves[0].cables[0].lid, topology.switches[0].out_ports[1]), (Some(1), 7));
    }

    #[test]
    fn routes_that_do_not_fit_the_topology_are_refused() {
        let add_to =
            |text: &str| read(IBROUTE.as_bytes()).unwrap().add_to(&mut crate::topology::read(text).unwrap());
        assert!(matches!(add_to("SwitchName=leaf Nodes=n1"), Err(BadRoutes::NoGuids)));
        assert!(matches!(add_to(&TOPOLOGY.replace("0x0a", "0x0b")), Err(BadRoutes::OtherFabric)));
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_refused() {
        for end in 0..IBROUTE.trim_end().len() {
            assert!(read(&IBROUTE.as_bytes()[..end]).is_err(), "{end}");
        }
    }
}
