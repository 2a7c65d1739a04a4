"""The worker process of `triton-trace recompile`: a traced job that compiles recorded kernels under the no-GPU driver.

It uses only the standard library and Triton, since it runs in whichever environment `--python` names.
"""
