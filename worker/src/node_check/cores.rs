//! Which groups of cores somebody is using.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetramp_model::inventory::Device;

use crate::inventory::cpu::cpu_list;
use crate::inventory::tree::Tree;

/// A sample lasts ten of the ticks that /proc/stat counts in.
const SAMPLE: Duration = Duration::from_millis(100);
/// Starting a job keeps a core busy for a moment, while a running job keeps it busy in all these samples.
const SAMPLES: usize = 5;

/// This maps each logical CPU to its idle ticks and its total ticks.
type Ticks = BTreeMap<u32, (u64, u64)>;

/// Returns the indices of the devices that were in use in every sample.
pub(super) async fn in_use(tree: &Tree, devices: &[Device]) -> Vec<usize> {
    let (mut busy, mut before) = (Vec::from_iter(0..devices.len()), ticks(tree));
    for _ in 0..SAMPLES {
        if busy.is_empty() {
            break;
        }
        tokio::time::sleep(SAMPLE).await;
        let after = ticks(tree);
        busy.retain(|&place| is_busy(tree, &devices[place], &before, &after));
        before = after;
    }
    busy
}

fn ticks(tree: &Tree) -> Ticks {
    let of_line = |line: &str| {
        let (cpu, rest) = line.strip_prefix("cpu")?.split_once(' ')?;
        // user, nice, system, idle, iowait, irq, softirq. What a hypervisor steals is no job's.
        let each: Vec<u64> = rest.split_whitespace().take(7).filter_map(|ticks| ticks.parse().ok()).collect();
        Some((cpu.parse().ok()?, (each.get(3)? + each.get(4)?, each.iter().sum())))
    };
    tree.read("proc/stat").unwrap_or_default().lines().filter_map(of_line).collect()
}

/// A core's second thread counts too.
fn is_busy(tree: &Tree, device: &Device, before: &Ticks, after: &Ticks) -> bool {
    let threads = |&core: &u32| {
        let siblings = tree.read(&format!("sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list"));
        cpu_list(&siblings.unwrap_or_default()).into_iter().chain([core])
    };
    let mut spans =
        device.cores.iter().flat_map(threads).filter_map(|cpu| before.get(&cpu).zip(after.get(&cpu)));
    spans.any(|(then, now)| 2 * now.0.saturating_sub(then.0) < now.1.saturating_sub(then.1))
}

#[cfg(test)]
mod tests {
    use fleetramp_model::inventory::DeviceKind;

    use super::*;

    #[test]
    fn a_core_is_busy_when_either_of_its_threads_is() {
        let at = |stat: &str| {
            Tree::of(&[
                ("proc/stat", stat),
                ("sys/devices/system/cpu/cpu1/topology/thread_siblings_list", "1,2"),
            ])
        };
        let (_root, first) =
            at("cpu  0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0\ncpu1 0 0 0 0 0 0 0 0\ncpu2 0 0 0 0 0 0 0 0");
        let (_root, second) =
            at("cpu  9 0 0 9 0 0 0 0\ncpu0 1 0 1 4 4 0 0 90\ncpu1 0 0 0 10 0 0 0 0\ncpu2 9 0 0 1 0 0 0 0");
        let core =
            |core| Device { kind: DeviceKind::Cpu, model: String::new(), cores: vec![core], gpu: None };
        assert_eq!(
            [0, 1].map(|cpu| is_busy(&first, &core(cpu), &ticks(&first), &ticks(&second))),
            [false, true]
        );
    }
}
