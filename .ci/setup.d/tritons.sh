#!/usr/bin/env bash
# The other supported versions of Triton, each in a folder that tests put on PYTHONPATH. Arguments choose some.
set -euo pipefail
for release in 3.4.0 3.5.1 3.6.0 3.7.1 3.8.0; do
  version=${release%.*}
  if [[ $# -eq 0 || " $* " == *" $version "* ]] && [ ! -d ".tools/triton-$version/triton" ]; then
    .venv/bin/uv pip install --quiet --python .venv/bin/python --no-deps --target ".tools/triton-$version" "triton==$release"
    bash tests/strip-triton.sh ".tools/triton-$version"
  fi
done
