#!/usr/bin/env bash
# A real browser for the viewer's tests, and the tools that build the viewer.
set -euo pipefail

if ! command -v chromium >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi

npm ci --prefix viewer --silent --ignore-scripts
