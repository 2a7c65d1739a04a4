#!/usr/bin/env bash
# What the tests of jax-triton, notebooks, debuggers and tritonparse run against.
set -euo pipefail

uv=.venv/bin/uv
"$uv" pip install -q --python .venv/bin/python debugpy ipykernel jupyter-client orjson pandas

# Apart, so that no other test finds it installed.
[ -d .tools/tritonparse ] ||
  "$uv" pip install -q --python .venv/bin/python --no-deps --target .tools/tritonparse tritonparse==0.6.0

# Prints the path of an interpreter of this version: from PATH, pyenv or conda-forge.
python_of() {
  local version=$1 candidate
  for candidate in .venv/bin/python "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python \
    ".tools/python-$version/bin/python"; do
    if "$candidate" -c "import sys; assert '%d.%d' % sys.version_info[:2] == '$version'; print(sys.executable)" 2>/dev/null; then
      return
    fi
  done
  micromamba create -q -y -p "$PWD/.tools/python-$version" -c conda-forge "python=$version" >&2
  echo "$PWD/.tools/python-$version/bin/python"
}

# jax-triton needs the CUDA plugin's own module, but none of NVIDIA's libraries that it depends on.
jax_environment() {
  local folder=.tools/jax-triton-$1 python=$2 jax=$3 jax_triton=$4
  shift 4
  [ -f "$folder/complete" ] && return
  "$uv" venv -q --clear --python "$(python_of "$python")" "$folder"
  "$uv" pip install -q --python "$folder/bin/python" "jax==$jax" absl-py "$@"
  "$uv" pip install -q --python "$folder/bin/python" --no-deps "jax-cuda12-plugin==$jax" "jax-triton==$jax_triton"
  touch "$folder/complete"
}

jax_environment 0.3 3.11 0.10.2 0.3.1 triton==3.6.0
# jax-triton 0.4.1 does not run on JAX 0.12.
jax_environment 0.4 3.12 0.11.2 0.4.1 triton==3.9.0
