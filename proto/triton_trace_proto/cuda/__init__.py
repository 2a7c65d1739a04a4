"""Readers of NVIDIA's binary files: core dumps, and the cubins in them. They need no CUDA tool."""
