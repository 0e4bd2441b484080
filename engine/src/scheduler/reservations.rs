//! Which run holds which node. Two runs never share one.

use std::collections::{BTreeMap, HashMap, HashSet};

use fleetramp_model::name::{NodeName, RunId};

#[derive(Debug, Default)]
pub(super) struct Reservations {
    holders: HashMap<NodeName, RunId>,
    queue: Vec<(RunId, Vec<NodeName>)>,
}

impl Reservations {
    pub(super) fn holder(&self, node: &NodeName) -> Option<&RunId> {
        self.holders.get(node)
    }

    /// Queues the run, and returns the runs that now hold their nodes.
    pub(super) fn request(&mut self, run: RunId, nodes: Vec<NodeName>) -> Vec<RunId> {
        self.queue.push((run, nodes));
        self.grant()
    }

    /// Frees the run's nodes or its place in the queue, and returns the runs that now hold theirs.
    pub(super) fn release(&mut self, run: &RunId) -> Vec<RunId> {
        self.holders.retain(|_, holder| holder != run);
        self.queue.retain(|(queued, _)| queued != run);
        self.grant()
    }

    pub(super) fn blockers(&self, run: &RunId) -> Vec<(RunId, Vec<NodeName>)> {
        let Some(place) = self.queue.iter().position(|(queued, _)| queued == run) else { return Vec::new() };
        let ahead = self.queue[..place]
            .iter()
            .flat_map(|(earlier, nodes)| nodes.iter().map(move |node| (node, earlier)));
        let ahead: HashMap<_, _> = ahead.collect();
        let mut blockers: BTreeMap<RunId, Vec<NodeName>> = BTreeMap::new();
        for node in &self.queue[place].1 {
            if let Some(other) = self.holder(node).or(ahead.get(node).copied()) {
                blockers.entry(other.clone()).or_default().push(node.clone());
            }
        }
        blockers.into_iter().collect()
    }

    /// A run passes an earlier one only if they share no node, so that a large run cannot starve.
    fn grant(&mut self) -> Vec<RunId> {
        let mut granted = Vec::new();
        let mut wanted_earlier = HashSet::new();
        for (run, nodes) in std::mem::take(&mut self.queue) {
            if nodes.iter().any(|node| self.holders.contains_key(node) || wanted_earlier.contains(node)) {
                wanted_earlier.extend(nodes.iter().cloned());
                self.queue.push((run, nodes));
            } else {
                self.holders.extend(nodes.into_iter().map(|node| (node, run.clone())));
                granted.push(run);
            }
        }
        granted
    }
}

#[cfg(test)]
mod tests {
    use fleetramp_model::hostlist::expand;

    use super::*;

    #[test]
    fn overlapping_runs_wait_in_order_and_disjoint_ones_pass() {
        let run = |id: &str| id.parse::<RunId>().unwrap();
        let mut reservations = Reservations::default();
        let mut request = |id, nodes| reservations.request(run(id), expand(nodes).unwrap());
        assert_eq!(request("first", "n1"), [run("first")]);
        assert_eq!(request("large", "n[1-3]"), []);
        assert_eq!(request("behind", "n3"), []);
        assert_eq!(request("apart", "n4"), [run("apart")]);
        assert_eq!(reservations.blockers(&run("behind")), [(run("large"), expand("n3").unwrap())]);
        assert_eq!(reservations.release(&run("first")), [run("large")]);
        assert_eq!(reservations.release(&run("large")), [run("behind")]);
    }
}
