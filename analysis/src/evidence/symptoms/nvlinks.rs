//! Which inactive NVLinks are a fault.
//!
//! NVML gives one state for a link that is broken and for one that leads nowhere. A PCIe card has inactive links
//! unless all its bridges are fitted, and an H100 NVL has six even then. So a link counts as down only on a board
//! that wires all of them, or beside a like GPU that has more.

use fleetramp_model::condition::Nvlinks;
use fleetramp_model::finding::{Code, Status};

use super::Symptom;

/// The smallest board has this many GPUs. A node with fewer is a virtual machine on a part of one.
const LEAST_ON_A_BOARD: usize = 4;

/// A GPU's links, and what its node says of how many should be up.
pub(in crate::evidence) struct Wiring<'a> {
    pub links: &'a Nvlinks,
    pub model: &'a str,
    /// These are the links of the node's GPUs of the same model, this one's among them.
    pub of_like_gpus: Vec<&'a Nvlinks>,
    pub gpus_in_node: usize,
    /// MIG turns a GPU's links off, and so those of its neighbours that lead to it.
    pub may_have_mig: bool,
}

impl Wiring<'_> {
    pub(in crate::evidence) fn symptom(&self) -> Option<Symptom> {
        let Nvlinks { up, inactive, .. } = self.links;
        if inactive.is_empty() || self.gpus_in_node < 2 {
            return None;
        }
        let all = up.saturating_add(inactive.len() as u32);
        let best = self.of_like_gpus.iter().map(|links| links.up).max().unwrap_or(0);
        let is_on_a_board =
            self.of_like_gpus.iter().any(|links| links.reach_a_switch) || is_a_module(self.model);
        let status = if !is_on_a_board {
            // A card without a bridge is as it was built. One with fewer links than its like may be too.
            (1..best).contains(up).then_some(Status::Warn)?
        } else if *up < best || (*up == 0 && self.gpus_in_node >= LEAST_ON_A_BOARD) {
            Status::Fail
        } else if *up > 0 && is_sold_with_fewer_links(self.model) {
            return None;
        } else if *up > all / 2 {
            Status::Fail
        } else {
            // A virtual machine that is given a part of a board is also given only a part of the links.
            Status::Warn
        };
        let numbers: Vec<_> = inactive.iter().map(u32::to_string).collect();
        let mut what = match up {
            0 => format!("has none of its {all} NVLinks up"),
            _ => format!("has {up} of its {all} NVLinks up, and not link {}", numbers.join(", ")),
        };
        if *up < best {
            what += &format!(", where another GPU of its node has {best}");
        }
        Some(Symptom::new(if self.may_have_mig { Status::Warn } else { status }, Code::NvlinkDown, what))
    }
}

/// Says whether the model is sold only on boards that wire every link. With all its links down, a GPU cannot
/// show that it has switches.
fn is_a_module(model: &str) -> bool {
    let has = |word: &str| model.split([' ', '-']).any(|own| own == word);
    let is_named = ["SXM4", "SXM5", "HBM3", "H200", "B200", "B300", "GB200", "GB300"].into_iter().any(has);
    is_named && !has("NVL") && !has("GH200")
}

fn is_sold_with_fewer_links(model: &str) -> bool {
    model.contains("A800") || model.contains("H800")
}

#[cfg(test)]
mod tests {
    use super::*;

    const H100: &str = "NVIDIA H100 80GB HBM3";

    /// Returns the first GPU's status. Each of the node's GPUs has 18 links, of which these many are up.
    fn status(model: &str, reach_a_switch: bool, up: &[u32], may_have_mig: bool) -> Option<Status> {
        let links = |&up: &u32| Nvlinks {
            up,
            inactive: (up..18).collect(),
            reach_a_switch: reach_a_switch && up > 0,
        };
        let all: Vec<_> = up.iter().map(links).collect();
        let wiring = Wiring {
            links: &all[0],
            model,
            of_like_gpus: all.iter().collect(),
            gpus_in_node: up.len(),
            may_have_mig,
        };
        wiring.symptom().map(|symptom| symptom.status)
    }

    #[test]
    fn a_link_that_should_be_up_fails_its_gpu() {
        for (why, model, has_switches, up) in [
            ("one link", "A new model", true, &[17, 18, 18, 18][..]),
            ("one GPU", "A new model", true, &[0, 18]),
            ("a whole switch", H100, true, &[14; 8]),
            ("every link", H100, true, &[0; 8]),
            ("one link of a mesh", "NVIDIA A100-SXM4-40GB", false, &[17, 17, 18, 18]),
        ] {
            assert_eq!(status(model, has_switches, up, false), Some(Status::Fail), "{why}");
        }
    }

    #[test]
    fn what_may_be_inactive_by_design_fails_nothing() {
        for (why, model, has_switches, up, expected) in [
            ("all up", H100, true, &[18; 8][..], None),
            ("bridged", "NVIDIA H100 NVL", false, &[12, 12], None),
            ("no bridge", "NVIDIA H200 NVL", false, &[0; 8], None),
            ("beside a bridged pair", "NVIDIA A100 80GB PCIe", false, &[0, 12, 12], None),
            ("passed through alone", "NVIDIA H200", false, &[0], None),
            ("fewer by model", "NVIDIA H800", true, &[8; 8], None),
            ("one bridge fewer", "NVIDIA H100 PCIe", false, &[8, 8, 12, 12], Some(Status::Warn)),
            ("half of a mesh", H100, false, &[6, 6], Some(Status::Warn)),
            ("two passed through", H100, false, &[0, 0], Some(Status::Warn)),
        ] {
            assert_eq!(status(model, has_switches, up, false), expected, "{why}");
        }
        assert_eq!(status(H100, false, &[12, 12, 12], true), Some(Status::Warn));
    }
}
