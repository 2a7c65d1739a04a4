#!/usr/bin/env bash
# Traces one task for each GPU: sbatch slurm.sbatch python train.py
# Afterwards, `triton-trace report JOB_ID` covers all its steps.
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
set -euo pipefail

: "${TRITON_TRACE_ENDPOINT:?set it to the collector, such as http://collector:4318}"
: "${TRITON_TRACE_TOKEN:?set it to the write token}"

# Slurm ends a step's processes with it, the sidecar too, so `run` goes inside srun. It does not wait for replay,
# which would hold the GPUs: a worker beside the collector (`triton-trace replay --follow`) does what is left.
srun triton-trace run --no-replay -- "$@"
