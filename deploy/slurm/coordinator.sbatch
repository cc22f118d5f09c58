#!/bin/bash
# The coordinator as a job, so that no login session has to stay open. It submits the workers' jobs itself:
#     sbatch coordinator.sbatch study.toml --store study.zarr --cluster cluster.toml
# When it is pre-empted, or nears its time limit, it is queued again and goes on from the store.
#SBATCH --job-name=spectfarm
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
#SBATCH --output=spectfarm-%j.log

# The workers' jobs would inherit this job's size.
unset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU

spectfarm run "$@" &
run=$!
trap 'kill $run; wait $run; scontrol requeue "$SLURM_JOB_ID"; exit 1' USR1
trap 'kill $run; wait $run; exit 1' TERM
wait $run
