//! This all-reduce goes around a ring, and is made of a library's sends and receives.
//!
//! A ring's busbw is the link's rate for any number of ranks, which a ramp's efficiencies rest on. MPICH's family
//! has no setting for a ring that all of its members and versions know.

use fleetramp_model::outcome::Fault;

/// `pass_on` sends its first buffer to the next rank, and fills its second from the rank before.
pub(super) fn all_reduce(
    (rank, size): (usize, usize),
    input: &[u32],
    output: &mut [u32],
    mut pass_on: impl FnMut(&[u32], &mut [u32]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    // In each step a rank receives the share before the one that it sends.
    let share_sent_in = |step: usize| {
        let share = (rank + 2 * size - step) % size;
        input.len() * share / size..input.len() * (share + 1) / size
    };
    let own = share_sent_in(0);
    output[own.clone()].copy_from_slice(&input[own]);
    for step in 0..2 * (size - 1) {
        let (sent, received) = (share_sent_in(step), share_sent_in(step + 1));
        let [outgoing, incoming] = output
            .get_disjoint_mut([sent, received.clone()])
            .expect("the shares of two ranks do not overlap");
        pass_on(outgoing, incoming)?;
        // The first lap makes the sums, and the second hands them round.
        if step < size - 1 {
            for (sum, own) in incoming.iter_mut().zip(&input[received]) {
                *sum = sum.wrapping_add(*own);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn every_rank_gets_the_sum_also_with_fewer_words_than_ranks() {
        for (size, words) in [(1, 5), (2, 1), (3, 10), (5, 3), (8, 64)] {
            let input_of = |rank: usize| (0..words).map(|at| (at * 100 + rank) as u32).collect::<Vec<_>>();
            let sum: Vec<u32> = (0..words).map(|at| (0..size).map(|rank| input_of(rank)[at]).sum()).collect();
            let (senders, receivers): (Vec<_>, Vec<_>) =
                (0..size).map(|_| mpsc::channel::<Vec<u32>>()).unzip();
            std::thread::scope(|scope| {
                for (rank, receiver) in receivers.into_iter().enumerate() {
                    let (next, sum) = (&senders[(rank + 1) % size], &sum);
                    scope.spawn(move || {
                        let mut output = vec![0; words];
                        let pass_on = |outgoing: &[u32], incoming: &mut [u32]| {
                            next.send(outgoing.to_vec()).unwrap();
                            incoming.copy_from_slice(&receiver.recv().unwrap());
                            Ok(())
                        };
                        all_reduce((rank, size), &input_of(rank), &mut output, pass_on).unwrap();
                        assert_eq!(&output, sum);
                    });
                }
            });
        }
    }
}
