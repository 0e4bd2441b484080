//! A topology, from Slurm's files, `ibnetdiscover` or Kubernetes' labels, and the routes that go with it.

mod ibnetdiscover;
pub mod kubernetes;
pub mod routes;
mod slurm;
pub mod write;

use fleetramp_model::topology::Topology;

use crate::LineError;
use crate::text::{as_shown, without_pasted_lines};

/// Reads `topology.conf`, `topology.yaml`, or the output of `scontrol show topology`, `ibnetdiscover` or
/// `kubectl get nodes -o json`. It refuses a file that includes another.
pub fn read(text: &str) -> Result<Topology, LineError> {
    read_with_includes(text, &|_| Err("only a file on disk can include another".into()))
}

/// Reads the same. `included` returns the text of a file that `topology.conf` includes, or why it cannot.
pub fn read_with_includes(
    text: &str,
    included: &dyn Fn(&str) -> Result<String, String>,
) -> Result<Topology, LineError> {
    let text = &without_pasted_lines(&as_shown(text));
    if kubernetes::is_its_output(text) {
        kubernetes::read(text)
    } else if ibnetdiscover::is_its_output(text) {
        ibnetdiscover::read(text)
    } else if slurm::is_yaml(text) {
        slurm::read_yaml(text)
    } else {
        slurm::read_conf(text, included)
    }
}
