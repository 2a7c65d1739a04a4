"""`python -m triton_trace.sidecar DIR [SCRATCH_OUTBOX]`: control.catch_up, for readers that cannot import it."""

import sys

from triton_trace.sidecar.control import catch_up

sys.exit(catch_up(*sys.argv[1:3]))
