#!/usr/bin/env bash
# The viewer is well typed against today's queries, formatted, and its committed build is the one its source gives.
set -euo pipefail

if grep -n '"resolved"' viewer/package-lock.json; then
  echo "viewer/package-lock.json names a registry; install with viewer/.npmrc in effect" >&2
  exit 1
fi

.venv/bin/python viewer/generate_types.py
npm run --prefix viewer --silent check

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
node viewer/build.js "$built"
if ! diff -rq "$built" collector/triton_trace_collector/server/viewer/assets; then
  echo "The committed viewer differs from its source. Run: npm run --prefix viewer build" >&2
  exit 1
fi
