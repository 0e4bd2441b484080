#!/bin/sh
#SBATCH --job-name=fleetramp
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --time=2:30:00
# sbatch --nodes 64 --gpus-per-node 8 ramp.sbatch --profile standard
# That takes about 2 hours, and the default profile 7 minutes. `fleetramp ramp --dry-run` estimates others.
# The script's arguments go to the ramp. Load the modules of CUDA, NCCL or MPI here.
exec fleetramp ramp --out "fleetramp-$SLURM_JOB_ID" "$@"
