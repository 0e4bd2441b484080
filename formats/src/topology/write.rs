//! Writing a topology and its routes in forms that the readers take, for simulated fleets.

use std::collections::HashMap;
use std::io::{self, Write};

use fleetramp_model::hostlist::fold;
use fleetramp_model::topology::{Switch, Topology};

/// Writes `topology.conf` where only the leaves' nodes are known, and otherwise the form of `ibnetdiscover -p`.
pub fn topology(topology: &Topology, out: &mut impl Write) -> io::Result<()> {
    let end = |switch: &Switch, port: u32| {
        format!("SW {} {port} {}", switch.lid.unwrap_or(0), switch.guid.as_deref().unwrap_or_default())
    };
    let by_name: HashMap<_, _> = topology.switches.iter().map(|switch| (&switch.name, switch)).collect();
    for leaf in &topology.leaves {
        let Some(switch) = by_name.get(&leaf.name).filter(|_| !leaf.cables.is_empty()) else {
            writeln!(out, "SwitchName={} Nodes={}", leaf.name, fold(&leaf.nodes))?;
            continue;
        };
        for cable in &leaf.cables {
            let (near, lid, host) =
                (end(switch, cable.switch_port), cable.lid.unwrap_or(0), fold(&cable.host));
            writeln!(out, "{near} 4x NDR - CA {lid} 1 {} ( '{}' - '{host}' )", cable.guid, leaf.name)?;
        }
    }
    for cable in &topology.switch_cables {
        let [near, far] = [cable.near, cable.far].map(|position| &topology.switches[position as usize]);
        let (from, to) = (end(near, cable.near_port.unwrap_or(0)), end(far, cable.far_port.unwrap_or(0)));
        writeln!(out, "{from} 4x NDR - {to} ( '{}' - '{}' )", near.name, far.name)?;
    }
    Ok(())
}

/// Writes the form of `dump_fts -n`.
pub fn routes(topology: &Topology, out: &mut impl Write) -> io::Result<()> {
    for Switch { name, guid, lid, out_ports } in &topology.switches {
        let (last, guid) = (out_ports.len().saturating_sub(1), guid.as_deref().unwrap_or_default());
        writeln!(
            out,
            "Unicast lids [0x0-{last:#x}] of switch Lid {} guid {guid} ({name}):",
            lid.unwrap_or(0)
        )?;
        let entries = out_ports.iter().enumerate().filter(|&(_, &port)| port > 0);
        for (lid, port) in entries.clone() {
            writeln!(out, "{lid:#06x} {port:03}")?;
        }
        writeln!(out, "{} valid lids dumped", entries.count())?;
    }
    Ok(())
}
