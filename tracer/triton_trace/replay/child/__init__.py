"""What runs in the replay process.

That process has the job's interpreter, where this project may not be installed. So the package is loaded from its
folder under another name, and imports only itself (relatively), the standard library and Triton.
"""
