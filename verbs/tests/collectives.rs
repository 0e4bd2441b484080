//! The collectives on a stand-in of libibverbs, which aborts if a queue overflows, if a write leaves its
//! registered memory, or if anything outlives its port.
#![allow(clippy::disallowed_methods, clippy::unwrap_used)]

mod stand_in;

use fleetramp_model::outcome::FaultKind;
use fleetramp_model::verbs::VerbsSetting::{Depth, QueuePairs, WriteSize};
use fleetramp_model::workload::Collective;
use fleetramp_verbs::{Buffers, Place};

use self::stand_in::{connect, on_every_rank};

fn place(collective: Collective, ranks: usize) -> Place {
    Place { rank: 0, ranks, collective: Some(collective), threads: 2 }
}

fn input(rank: usize, word: usize) -> u32 {
    (word as u32).wrapping_mul(2_654_435_761) ^ (rank as u32) << 24
}

/// Works the output out by the collective's definition, where each rank's share has this many words.
fn defined_output(collective: Collective, rank: usize, ranks: usize, share: usize) -> Vec<u32> {
    let sum = |word| (0..ranks).map(|rank| input(rank, word)).fold(0, u32::wrapping_add);
    let all = 0..share * ranks;
    match collective {
        Collective::AllReduce => all.map(sum).collect(),
        Collective::AllGather => all.map(|word| input(word / share, word % share)).collect(),
        Collective::ReduceScatter => (rank * share..).take(share).map(sum).collect(),
        Collective::Alltoall => all.map(|word| input(word / share, rank * share + word % share)).collect(),
        Collective::Broadcast if rank == 0 => Vec::new(),
        Collective::Broadcast => all.map(|word| input(0, word)).collect(),
        Collective::Sendrecv => all.map(|word| input((rank + ranks - 1) % ranks, word)).collect(),
    }
}

#[test]
#[ignore = "needs libibverbs-dev"]
fn every_collective_gives_the_defined_result_at_awkward_sizes_and_depths() {
    const LARGEST_SHARE: usize = 70_001;
    let tunings = [&[][..], &[(QueuePairs, "3"), (Depth, "1"), (WriteSize, "4K")]];
    for (&collective, settings) in
        Collective::ALL.iter().flat_map(|collective| tunings.map(|own| (collective, own)))
    {
        for ranks in [2, 3, 5] {
            let mut meshes = connect(place(collective, ranks), ranks * LARGEST_SHARE, settings);
            on_every_rank(&mut meshes, |rank, mesh| {
                for share in [LARGEST_SHARE, 1, 1500] {
                    for (word, place) in mesh.buffers.input.words().iter_mut().enumerate() {
                        *place = input(rank, word);
                    }
                    mesh.buffers.output.words().fill(0);
                    let transfer = mesh.plan(share * ranks).unwrap();
                    let wanted = if collective.sums() { 1 } else { 1 + rank };
                    let (repeats, _) = mesh.run(&transfer, wanted, &|| ()).unwrap();
                    assert_eq!(repeats, if collective.sums() { 1 } else { ranks });
                    assert_eq!(mesh.greatest(rank as u64), Ok(ranks as u64 - 1));

                    let (defined, Buffers { input, output, partial_sums }) =
                        (defined_output(collective, rank, ranks, share), &mut mesh.buffers);
                    let output = &mut output.words()[..defined.len()];
                    transfer.own_share.copy(input.words(), partial_sums.words(), output);
                    assert!(*output == *defined, "{collective} of {share} on {ranks} with {settings:?}");
                }
            });
        }
    }
}

#[test]
#[ignore = "needs libibverbs-dev"]
fn an_all_reduce_of_fewer_words_than_ranks_is_right() {
    on_every_rank(&mut connect(place(Collective::AllReduce, 7), 2, &[]), |rank, mesh| {
        mesh.buffers.input.words().fill(rank as u32);
        mesh.run(&mesh.plan(2).unwrap(), 1, &|| ()).unwrap();
        mesh.greatest(0).unwrap();
        assert_eq!(mesh.buffers.output.words(), [21, 21]);
    });
}

#[test]
#[ignore = "needs libibverbs-dev"]
fn a_rank_that_only_waits_finds_out_that_its_peer_is_gone_and_names_it() {
    let mut meshes = connect(place(Collective::Broadcast, 2), 4, &[]);
    drop(meshes.remove(0));
    let fault = meshes[0].receive().unwrap_err();
    assert_eq!(fault.kind, FaultKind::Disconnected);
    assert!(
        fault.detail.starts_with("RDMA from n1/ib1:1 to n0/ib0:1 failed with \"transport retry"),
        "{fault:?}"
    );
}

#[test]
#[ignore = "needs libibverbs-dev"]
fn a_collective_larger_than_its_buffers_is_refused() {
    assert!(connect(place(Collective::AllReduce, 2), 100, &[])[0].plan(101).is_err());
}
