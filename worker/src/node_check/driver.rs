//! Asking the GPUs' driver, and telling one that hangs from one that is slow or from a slow start of ours.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use fleetramp_gpu::nvml_probe::{self, NvmlProbe};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::inventory::tree::Tree;
use crate::{child, commands};

/// The line that the child prints when nothing is left to load from a file system.
const ASKING: &str = "fleetramp: asking the driver";

pub enum Unanswered {
    /// Two processes are both stuck in the driver, the second for as long as the first was given.
    Hung,
    Failed(String),
}

/// The child's side.
pub fn run_glance(library_path: &[PathBuf]) -> io::Result<()> {
    let glance = nvml_probe::run(library_path, || _ = writeln!(io::stdout(), "\n{ASKING}"));
    writeln!(io::stdout(), "\n{}", serde_json::to_string(&glance)?)
}

/// A driver that has to start its GPUs first may take any time, so it is waited for and never called hung.
pub async fn ask(tree: &Tree, library_path: &[PathBuf], patience: Duration) -> Result<NvmlProbe, Unanswered> {
    let is_cold = has_sleeping_gpus(tree);
    let ((asking, on_asking), (asking_again, on_asking_again)) = (oneshot::channel(), oneshot::channel());
    let stuck = |on_asking: oneshot::Receiver<()>| async move {
        if on_asking.await.is_err() || is_cold {
            std::future::pending::<()>().await;
        }
        sleep(patience).await;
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

async fn attempt(library_path: &[PathBuf], asking: oneshot::Sender<()>) -> Result<NvmlProbe, Unanswered> {
    let failed = |error: io::Error| Unanswered::Failed(error.to_string());
    let mut command = child::own(&[OsStr::new(commands::GPU_GLANCE)]);
    command.args(library_path).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(failed)?;
    let (mut asking, output) =
        (Some(asking), child.stdout.take().ok_or(io::ErrorKind::BrokenPipe.into()).map_err(failed)?);
    let mut lines = BufReader::new(output).split(b'\n');
    while let Some(line) = lines.next_segment().await.map_err(failed)? {
        if let Ok(glance) = serde_json::from_slice(&line) {
            return Ok(glance);
        }
        asking.take_if(|_| line == ASKING.as_bytes()).into_iter().for_each(|asking| _ = asking.send(()));
    }
    Err(Unanswered::Failed(format!("it ended with {}", child.wait().await.map_err(failed)?)))
}

/// Without persistence mode, the driver shuts a GPU down when its last user leaves, and gives up its
/// interrupts. The bus shows that without a call to the driver.
pub fn has_sleeping_gpus(tree: &Tree) -> bool {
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
