"""The code that runs in the replay process.

That process has the job's interpreter, where this project and its dependencies may not be installed. So this package
imports only itself, `triton_trace.passes`, `triton_trace_proto.backends`, the standard library and Triton.
"""
