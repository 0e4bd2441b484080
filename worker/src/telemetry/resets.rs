//! Whether an error in the kernel's log came before or after its GPU's last reset.
//!
//! A reset logs nothing, and NVML does not say when the last one was. But the driver frees a GPU's interrupts
//! when it stops the GPU, and takes them again when it starts it (`nv_shutdown_adapter` and `nv_start_device`
//! in its source). The kernel makes a thread for each interrupt, so that thread is as old as the GPU's start.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetramp_model::condition::Age;

use crate::inventory::tasks;
use crate::inventory::tree::Tree;

/// The log's clock is not corrected as that of `/proc` is, so the two drift apart by up to this share.
const DRIFT: f64 = 1e-4;
const LEAST_DOUBT: Duration = Duration::from_secs(1);

/// This has the time since boot at which each of the driver's interrupts was taken, by its number.
pub(super) struct Starts(BTreeMap<String, Duration>);

impl Starts {
    /// A container sees no kernel threads, and so finds none.
    pub(super) fn find(tree: &Tree) -> Self {
        let threads = tasks::list(tree, "proc").into_iter().filter(tasks::Task::is_kernel_thread);
        let starts = threads.filter_map(|thread| {
            let number = thread.name.strip_prefix("irq/")?.strip_suffix("-nvidia")?;
            Some((number.to_owned(), thread.started_since_boot))
        });
        Self(starts.collect())
    }

    /// Dates an error of the GPU with this bus id. An NVSwitch's error has no bus id, and is held against the
    /// GPU that started last, since a reset trains a GPU's links again.
    pub(super) fn age(&self, tree: &Tree, bus_id: Option<&str>, logged: Duration) -> Age {
        let start = match bus_id {
            Some(id) => {
                let interrupts = tree.list(&format!("sys/bus/pci/devices/{id}/msi_irqs"));
                interrupts.iter().filter_map(|number| self.0.get(number)).max()
            }
            None => self.0.values().max(),
        };
        match start {
            Some(&start) if start.abs_diff(logged) > LEAST_DOUBT + start.mul_f64(DRIFT) => {
                if logged > start {
                    Age::SinceReset
                } else {
                    Age::BeforeReset
                }
            }
            Some(_) | None => Age::Undated,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_dated_against_the_start_of_its_own_gpu() {
        let kernels = 0x20_8040;
        let (_root, tree) = Tree::of(&[
            ("sys/bus/pci/devices/a/msi_irqs/90", "msix".into()),
            ("sys/bus/pci/devices/b/msi_irqs/91", "msix".into()),
            ("proc/70/stat", tasks::stat(70, "irq/90-nvidia", 'S', kernels, 20)),
            ("proc/71/stat", tasks::stat(71, "irq/91-nvidia", 'S', kernels, 1_000_000)),
            ("proc/72/stat", tasks::stat(72, "irq/90-nvidia", 'S', 0x40_0000, 2_000_000)),
        ]);
        let starts = Starts::find(&tree);
        let age = |bus_id, seconds| starts.age(&tree, bus_id, Duration::from_secs(seconds));
        assert_eq!(
            [Some("a"), Some("b"), Some("c"), None].map(|id| age(id, 5000)),
            [Age::SinceReset, Age::BeforeReset, Age::Undated, Age::BeforeReset]
        );
        // After eleven days, the two clocks may be a minute apart.
        assert_eq!(
            [1_000_060, 1_000_600].map(|seconds| age(Some("b"), seconds)),
            [Age::Undated, Age::SinceReset]
        );
    }
}
