//! The bandwidth of each NUMA node's memory, by STREAM's triad on all of the node's cores at once.
//!
//! Each thread is pinned before it first touches its arrays, so the kernel puts them on that core's NUMA node. As in
//! STREAM, a pass counts two reads and one write of each element, and the figure is that of the fastest pass.

mod numa;
mod triad;

use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use fleetramp_model::measurement::HOST_MEMORY;
use fleetramp_model::outcome::{Fault, FaultKind, RankEnd};
use fleetramp_model::pipe::RankSpec;
use fleetramp_model::time::Moment;

use self::numa::NumaNode;
use self::triad::Arrays;
use crate::clock::{now, sleep_until};
use crate::link::{Link, Measured, pin};

/// However short the window, the fastest pass is one of this many.
const LEAST_PASSES: usize = 3;

#[derive(Clone, Copy)]
enum Order {
    Triad,
    Verify,
}

struct CoreThread {
    orders: Sender<Order>,
    /// It answers each order with the time that it spent on it.
    spans: Receiver<Result<Range<Moment>, Fault>>,
}

pub(crate) fn measure(spec: &RankSpec, link: &Link) -> Result<Measured, Fault> {
    let numa_nodes = numa::nodes(Path::new("/sys/devices/system"), &spec.cores);
    if numa_nodes.is_empty() {
        return Err(Fault::new(FaultKind::Error, "the test of the host's memory needs cores"));
    }
    thread::sleep(spec.delay);
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for numa_node in &numa_nodes {
            let words = numa_node.words_per_core()?;
            let spawn = |&core: &u32| {
                let ((orders, ordered), (answers, spans)) = (channel(), channel());
                scope.spawn(move || serve(core, words, spec.seed, &ordered, &answers, link));
                CoreThread { orders, spans }
            };
            threads.push((words, numa_node.cores.iter().map(spawn).collect()));
        }
        time_passes(spec, &numa_nodes, &threads, link)
    })
}

fn serve(
    core: u32,
    words: usize,
    seed: u64,
    orders: &Receiver<Order>,
    answers: &Sender<Result<Range<Moment>, Fault>>,
    link: &Link,
) {
    let mut arrays = pin(&[core]).and_then(|()| Arrays::new(words, seed ^ u64::from(core)));
    for order in orders {
        let began = now();
        let done = arrays.as_mut().map_err(|fault| fault.clone()).and_then(|arrays| match order {
            Order::Triad => {
                arrays.triad();
                Ok(())
            }
            Order::Verify => arrays.verify().map_err(|wrong| {
                Fault::new(FaultKind::Wrong, format!("in the memory of core {core}, {wrong}"))
            }),
        });
        link.made_progress();
        let _ = answers.send(done.map(|()| began..now()));
    }
}

/// Each NUMA node has the number of words in one thread's arrays, and its threads.
type Threads = [(usize, Vec<CoreThread>)];

fn time_passes(
    spec: &RankSpec,
    numa_nodes: &[NumaNode],
    threads: &Threads,
    link: &Link,
) -> Result<Measured, Fault> {
    let warm = now() + spec.timing.warm_up;
    pass(threads)?;
    while now() < warm {
        pass(threads)?;
    }
    link.announce_ready();
    let start = *link.start().wait();
    sleep_until(start);
    let (late_s, end) = (now().since(start).as_secs_f64(), start + spec.timing.window);
    let (mut best, mut passes) = (vec![0.0; threads.len()], 0);
    while passes < LEAST_PASSES || now() < end {
        for (best, rate) in best.iter_mut().zip(pass(threads)?) {
            *best = rate.max(*best);
        }
        passes += 1;
    }
    let names = numa_nodes.iter().map(|node| format!("numa{}/{}", node.number, HOST_MEMORY.name));
    Ok(Measured { end: RankEnd::of_metrics(names.zip(best).collect()), late_s })
}

/// Runs one triad on every core and then checks it, and returns each NUMA node's bytes per second.
fn pass(threads: &Threads) -> Result<Vec<f64>, Fault> {
    let times_s = on_every_core(threads, Order::Triad)?;
    on_every_core(threads, Order::Verify)?;
    let bytes = threads.iter().map(|(words, own)| (own.len() * words * Arrays::BYTES_PER_WORD) as f64);
    Ok(bytes.zip(times_s).map(|(bytes, time_s)| bytes / time_s).collect())
}

/// Returns each NUMA node's time, from the start of its first thread to the end of its last.
fn on_every_core(threads: &Threads, order: Order) -> Result<Vec<f64>, Fault> {
    for thread in threads.iter().flat_map(|(_, own)| own) {
        let _ = thread.orders.send(order);
    }
    let mut times_s = Vec::new();
    for (_, own) in threads {
        let mut whole = Moment(u64::MAX)..Moment(0);
        for thread in own {
            let span =
                thread.spans.recv().map_err(|_| Fault::new(FaultKind::Error, "a thread panicked"))??;
            whole = whole.start.min(span.start)..whole.end.max(span.end);
        }
        times_s.push(whole.end.since(whole.start).as_secs_f64());
    }
    Ok(times_s)
}
