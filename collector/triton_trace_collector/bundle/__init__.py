"""A bundle: one compile in one file, to send to someone else."""
