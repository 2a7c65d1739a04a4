"""Hides the differences between versions of Triton and of jax-triton."""
