#!/usr/bin/env bash
# Removes the debug symbols from the Triton in this folder. Every process that compiles first hashes libtriton.so,
# and the tests start hundreds of them. Its 500 MB become 190 MB, and the compiler stays the same.
set -euo pipefail

command -v strip >/dev/null || exit 0
for library in "$1"/triton/_C/libtriton*.so; do
  # Not in place: the file is a hard link into uv's cache.
  strip -o "$library.stripped" "$library"
  mv "$library.stripped" "$library"
done
