//! Which GPU drives which of a node's ports.
//!
//! NCCL uses GPUDirect only between a port and a GPU that are close on the PCI bus, so a port on another GPU
//! looks slow. The ports with the fewest GPUs to choose from go first. A storage port, which is equally far
//! from many GPUs, then never takes the one GPU of a compute port.
//!
//! Ports are given as a list, with `None` for one that the node lacks.

use fleetramp_model::inventory::Port;

/// Splits the positions of the ports into turns, so that in its turn each has one of its nearest GPUs to itself.
pub(crate) fn turns(ports: &[Option<&Port>], gpu_count: u32) -> Vec<Vec<usize>> {
    let mut turns: Vec<(Vec<usize>, Vec<u32>)> = Vec::new();
    for position in in_order_of_choosing(ports, gpu_count) {
        let nearest = nearest(ports[position], gpu_count);
        let has_room = |(_, taken): &(_, Vec<u32>)| nearest.iter().any(|gpu| !taken.contains(gpu));
        let turn = turns.iter().position(has_room).unwrap_or(turns.len());
        if turn == turns.len() {
            turns.push(Default::default());
        }
        let (positions, taken) = &mut turns[turn];
        positions.push(position);
        taken.extend(nearest.iter().find(|gpu| !taken.contains(gpu)));
        positions.sort_unstable();
    }
    turns.into_iter().map(|(positions, _)| positions).collect()
}

/// Gives each port of one turn the nearest GPU that is still free.
pub(crate) fn gpu_of_each(ports: &[Option<&Port>], gpu_count: u32) -> Vec<Option<u32>> {
    let mut gpus = vec![None; ports.len()];
    for position in in_order_of_choosing(ports, gpu_count) {
        let Some(port) = ports[position] else { continue };
        let mut candidates = port.nearest_gpus.iter().copied().chain(0..gpu_count);
        gpus[position] = candidates.find(|&gpu| gpu < gpu_count && !gpus.contains(&Some(gpu)));
    }
    gpus
}

/// A port that is listed twice, to carry two flows, gets its second GPU after every port has its first.
fn in_order_of_choosing(ports: &[Option<&Port>], gpu_count: u32) -> Vec<usize> {
    let is_repeat = |position: usize| {
        let is_same = |earlier: &&Port| ports[position].is_some_and(|port| std::ptr::eq(*earlier, port));
        ports[..position].iter().flatten().any(is_same)
    };
    let mut positions: Vec<_> = (0..ports.len()).collect();
    positions
        .sort_by_cached_key(|&position| (is_repeat(position), nearest(ports[position], gpu_count).len()));
    positions
}

/// Any GPU will do for a port whose place on the bus is not known.
fn nearest(port: Option<&Port>, gpu_count: u32) -> Vec<u32> {
    let known = port.and_then(|port| port.nearest_gpus.get(..port.equally_near? as usize));
    known.map_or_else(|| (0..gpu_count).collect(), <[u32]>::to_vec)
}
