"""Lines from Python to machine code, and Nsight Compute's samples on them."""
