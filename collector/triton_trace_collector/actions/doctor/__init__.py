"""`triton-trace doctor`: checks each step from a job to the reader, and reports the problems of earlier jobs."""
