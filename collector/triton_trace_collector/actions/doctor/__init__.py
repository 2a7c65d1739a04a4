"""What `triton-trace doctor` checks: each link from the job to the reader, and what went wrong before."""
