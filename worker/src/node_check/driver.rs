//! Asking the GPUs' driver, and telling one that hangs from one that is slow or from a slow start of ours.

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use fleetramp_gpu::nvml_probe::{self, NvmlProbe};
use fleetramp_process::{JsonLines, own_program, print_json_line};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::commands;
use crate::inventory::tasks::{self, Task};
use crate::inventory::tree::Tree;

/// An ordinary process ends in far less time than this.
const LONG_TEARDOWN: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
enum ChildMessage {
    /// Nothing is left to load from a file system, so any delay from now on is the driver's.
    CallingTheDriver,
    Done(Box<NvmlProbe>),
}

pub(super) enum Unanswered {
    /// Two processes are both stuck in the driver, the second for as long as the first was given.
    Hung,
    Failed(String),
}

/// Runs in the child process, and prints what NVML knows of the GPUs.
pub fn run_glance(library_path: &[PathBuf]) -> io::Result<()> {
    let glance = nvml_probe::run(library_path, || _ = print_json_line(&ChildMessage::CallingTheDriver));
    print_json_line(&ChildMessage::Done(Box::new(glance)))
}

/// A driver that has to start its GPUs first may take any time, so it is waited for and never called hung.
pub(super) async fn ask(
    tree: &Tree,
    library_path: &[PathBuf],
    patience: Duration,
) -> Result<NvmlProbe, Unanswered> {
    let is_cold = has_sleeping_gpus(tree);
    let ((asking, on_asking), (asking_again, on_asking_again)) = (oneshot::channel(), oneshot::channel());
    let stuck = |on_asking: oneshot::Receiver<()>| async move {
        if on_asking.await.is_err() || is_cold {
            std::future::pending::<()>().await;
        }
        sleep(patience).await;
        while is_tearing_down_a_job(tree).await {
            sleep(patience).await;
        }
    };
    let mut first = pin!(attempt(library_path, asking));
    tokio::select! {
        biased;
        answer = &mut first => return answer,
        () = stuck(on_asking) => {}
    }
    tokio::select! {
        biased;
        answer = first => answer,
        answer = attempt(library_path, asking_again) => answer,
        () = stuck(on_asking_again) => Err(Unanswered::Hung),
    }
}

/// Says whether the kernel has been at work on the end of one process for a while. Freeing a job's pinned memory
/// can take it half a minute, and the driver may not answer meanwhile. A process that is stuck in a hung driver
/// sleeps, and does not count.
async fn is_tearing_down_a_job(tree: &Tree) -> bool {
    let earlier = busy_exiting(tree);
    if earlier.is_empty() {
        return false;
    }
    sleep(LONG_TEARDOWN).await;
    busy_exiting(tree).iter().any(|id| earlier.contains(id))
}

/// A process shows as a zombie once its first thread has ended, while its last one still frees its memory.
fn busy_exiting(tree: &Tree) -> Vec<u32> {
    let exiting = tasks::list(tree, "proc").into_iter().filter(Task::is_exiting);
    let threads = exiting.flat_map(|process| tasks::list(tree, &format!("proc/{}/task", process.id)));
    threads.filter(|thread| thread.is_exiting() && thread.state == 'R').map(|thread| thread.id).collect()
}

async fn attempt(library_path: &[PathBuf], asking: oneshot::Sender<()>) -> Result<NvmlProbe, Unanswered> {
    let failed = |error: io::Error| Unanswered::Failed(error.to_string());
    let mut command = own_program(commands::GPU_GLANCE);
    command.args(library_path).process_group(0).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(failed)?;
    let mut messages = JsonLines::of(&mut child).map_err(failed)?;
    let mut asking = Some(asking);
    while let Some(message) = messages.next_message().await.map_err(failed)? {
        match message {
            ChildMessage::Done(glance) => return Ok(*glance),
            ChildMessage::CallingTheDriver => {
                if let Some(asking) = asking.take() {
                    let _ = asking.send(());
                }
            }
        }
    }
    Err(Unanswered::Failed(format!("it ended with {}", child.wait().await.map_err(failed)?)))
}

/// Without persistence mode, the driver shuts a GPU down when its last user leaves, and gives up its
/// interrupts. The bus shows that without a call to the driver.
pub(super) fn has_sleeping_gpus(tree: &Tree) -> bool {
    let is_asleep = |id: &String| {
        let folder = format!("sys/bus/pci/devices/{id}");
        tree.link_name(&format!("{folder}/driver")).as_deref() == Some("nvidia")
            && !tree.exists(&format!("{folder}/msi_irqs"))
    };
    tree.list("sys/bus/pci/devices").iter().any(is_asleep)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_that_the_kernel_is_busy_ending_excuses_the_driver() {
        let exiting = |state, flags| {
            let (_root, tree) = Tree::of(&[
                ("proc/7/stat", tasks::stat(7, "python3", 'Z', flags, 9)),
                ("proc/7/task/8/stat", tasks::stat(8, "a) R (b", state, flags, 9)),
            ]);
            busy_exiting(&tree)
        };
        assert_eq!(
            [exiting('R', 0x40_000c), exiting('D', 0x40_000c), exiting('R', 0x40_0000)],
            [vec![8], vec![], vec![]]
        );
    }

    #[test]
    fn a_gpu_without_interrupts_is_asleep() {
        let awake =
            [("sys/bus/pci/devices/a/driver", "->../nvidia"), ("sys/bus/pci/devices/a/msi_irqs/90", "msix")];
        let with = |driver| Tree::of(&[&awake[..], &[("sys/bus/pci/devices/b/driver", driver)]].concat());
        assert_eq!(
            ["->../nvidia", "->../ast"].map(|driver| has_sleeping_gpus(&with(driver).1)),
            [true, false]
        );
    }
}
