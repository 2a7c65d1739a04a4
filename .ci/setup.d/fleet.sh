#!/usr/bin/env bash
# The real programs that the tests of Jaeger, Grafana, S3 and deploy/ run against.
set -euo pipefail

wanted=(jaeger-query jaeger-all-in-one prometheus weed docker-compose shellcheck kube-apiserver kubectl etcd nginx)
for program in "${wanted[@]}"; do
  if [ ! -x ".tools/conda/bin/$program" ]; then
    verb=$([ -d .tools/conda/conda-meta ] && echo install || echo create)
    micromamba "$verb" -q -y -p "$PWD/.tools/conda" -c conda-forge \
      jaeger prometheus seaweedfs docker-compose shellcheck kubernetes-server kubernetes-client etcd nginx
    break
  fi
done

# rotel is an OTLP relay that shares no code with this project.
[ -d .tools/rotel ] || .venv/bin/uv pip install -q --python .venv/bin/python --target .tools/rotel rotel

[ -d .tools/grafana/node_modules/@grafana/schema ] ||
  npm install --silent --no-audit --no-fund --prefix .tools/grafana @grafana/schema@12 typescript@5

# conda-forge's Prometheus has no promtool. Debian's is unpacked, so that no service is set up.
if [ ! -x .tools/bin/promtool ]; then
  package=$(mktemp -d)
  trap 'rm -rf "$package"' EXIT
  (cd "$package" && { apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }; })
  dpkg-deb --extract "$package"/*.deb "$package/files"
  install -D "$package/files/usr/bin/promtool" .tools/bin/promtool
fi
