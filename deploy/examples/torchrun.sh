#!/usr/bin/env bash
# Traces every rank on this host: torchrun.sh [TORCHRUN'S OPTIONS] train.py [ARGUMENTS]
set -euo pipefail

: "${TRITON_TRACE_ENDPOINT:?set it to the collector, such as http://collector:4318}"
: "${TRITON_TRACE_TOKEN:?set it to the write token}"

# `run` goes outside torchrun, so that it outlives the ranks and delivers the crash that ended them.
# The ranks of all hosts become one job. To name it, set TRITON_TRACE_JOB or give torchrun an --rdzv-id.
exec triton-trace run -- torchrun "$@"
