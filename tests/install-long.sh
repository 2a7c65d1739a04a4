#!/usr/bin/env bash
# Installs into .tools what only the long tests run: Slurm, Open MPI, Ray, Helion and the newest ClickHouse engine.
set -euo pipefail

# Debian's Slurm, unpacked, so that no service is set up. conda-forge's slurmd cannot load its own plugins.
if [ ! -d .tools/slurm ]; then
  packages=$(mktemp -d)
  trap 'rm -rf "$packages"' EXIT
  (cd "$packages" && apt-get download -qq slurmctld slurmd slurm-client slurm-wlm-basic-plugins libhwloc15 libnuma1)
  for package in "$packages"/*.deb; do dpkg-deb --extract "$package" "$packages/slurm"; done
  mv "$packages/slurm" .tools/slurm
fi

[ -d .tools/openmpi ] || micromamba create -q -y -p "$PWD/.tools/openmpi" -c conda-forge openmpi
[ -d .tools/ray ] || .venv/bin/uv pip install -q --python .venv/bin/python --target .tools/ray ray
# Helion 1.6 does not import on Python 3.11. Its own searches, which no test runs, need scikit-learn.
[ -d .tools/helion ] || .venv/bin/uv pip install -q --python .venv/bin/python --no-deps --target .tools/helion helion==1.4.0
[ -d .tools/chdb-newest ] || .venv/bin/uv pip install -q --python .venv/bin/python --target .tools/chdb-newest chdb
