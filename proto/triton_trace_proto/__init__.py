"""The formats that the tracer and the collector share. Importing this package imports nothing else."""
