#!/usr/bin/env bash
# Installs the proxies that `cargo bench -- --peers` compares, into .tools/peers, at the versions
# pinned in this folder. Node.js, Python and uv come from scripts/tools.
set -euo pipefail
cd "$(dirname "$0")"

../../scripts/tools
tools=$(cd ../../.tools && pwd -P)
peers=$tools/peers
export PATH=$tools/conda/bin:$PATH

pinned=$(cat package-lock.json ./*.txt | cksum)
if [[ -f $peers/.pinned && $(<"$peers/.pinned") == "$pinned" ]]; then
  exit
fi
echo "Installing $peers" >&2
rm -rf "$peers"
mkdir "$peers"
cp package.json package-lock.json "$peers"
npm ci --prefix "$peers" --ignore-scripts --no-audit --no-fund --loglevel error >&2
for peer in mcp-proxy fastmcp; do
  uv venv --quiet --python "$tools/conda/bin/python" "$peers/$peer"
  uv pip sync --quiet --compile-bytecode --python "$peers/$peer/bin/python" "$peer.txt"
done
echo "$pinned" >"$peers/.pinned"
