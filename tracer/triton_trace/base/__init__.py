"""Small modules that every other folder may import. They run in the job, so they use only the standard library."""

VERSION = "0.2.0"
