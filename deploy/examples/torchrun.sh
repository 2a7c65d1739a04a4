#!/usr/bin/env bash
# Traces every rank on this host: torchrun.sh [TORCHRUN'S OPTIONS] train.py [ARGUMENTS]
set -euo pipefail

: "${TRITON_TRACE_ENDPOINT:?set it to the collector, such as http://collector:4318}"
: "${TRITON_TRACE_TOKEN:?set it to the write token}"

# `run` goes outside torchrun, so that it outlives the ranks and delivers the crash that ended them.
# On several hosts, give torchrun one --rdzv-id, or set TRITON_TRACE_JOB: it makes their ranks one job.
exec triton-trace run -- torchrun "$@"
