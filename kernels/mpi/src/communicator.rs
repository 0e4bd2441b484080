//! The six collectives on MPI. An MPI error aborts the job, which the workers then report.

use fleetramp_kernels::traffic::Communicator;
use fleetramp_model::outcome::Fault;
use fleetramp_model::workload::Collective;
use mpi::collective::SystemOperation;
use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator as _, CommunicatorCollectives, Root};

pub(crate) struct World(pub SimpleCommunicator);

impl Communicator for World {
    fn run(&mut self, collective: Collective, input: &mut [u32], output: &mut [u32]) -> Result<(), Fault> {
        let world = &self.0;
        let (rank, ranks) = (world.rank(), world.size());
        match collective {
            Collective::AllReduce => world.all_reduce_into(input, output, SystemOperation::sum()),
            Collective::AllGather => world.all_gather_into(input, output),
            Collective::ReduceScatter => {
                world.reduce_scatter_block_into(input, output, SystemOperation::sum())
            }
            Collective::Alltoall => world.all_to_all_into(input, output),
            Collective::Broadcast => {
                world.process_at_rank(0).broadcast_into(if rank == 0 { input } else { output })
            }
            Collective::Sendrecv => {
                let next = world.process_at_rank((rank + 1) % ranks);
                let previous = world.process_at_rank((rank + ranks - 1) % ranks);
                send_receive_into(input, &next, output, &previous);
            }
        }
        Ok(())
    }

    fn greatest(&mut self, value: u64) -> Result<u64, Fault> {
        let mut greatest = 0;
        self.0.all_reduce_into(&value, &mut greatest, SystemOperation::max());
        Ok(greatest)
    }
}
