"""All that differs between versions of Triton, and of what is built on it."""
