"""Jobs that `demo` and `doctor` trace. They run in a process of their own, which alone imports Triton."""

PROBE_LAUNCHES = 3
