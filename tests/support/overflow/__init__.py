"""Kernels whose offsets wrap, kernels that only look so, and a quick way to examine them.

python -m tests.support.overflow TARGET    # prints what the analysis says of each case, as JSON
"""
