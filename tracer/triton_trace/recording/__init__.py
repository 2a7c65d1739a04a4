"""The tracer's state in a job: what hooks record through, and the job and process that the records belong to."""
