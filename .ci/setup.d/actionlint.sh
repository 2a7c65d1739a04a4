#!/usr/bin/env bash
# actionlint, which checks the GitHub Actions workflow in deploy/examples/.
set -euo pipefail

[ -x .tools/actionlint/bin/actionlint ] || micromamba create -q -y -p "$PWD/.tools/actionlint" -c conda-forge actionlint
mkdir -p .tools/bin
ln -sf ../actionlint/bin/actionlint .tools/bin/actionlint
