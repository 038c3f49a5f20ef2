#!/usr/bin/env bash
# Builds a release archive for this machine, and its checksum, in FOLDER (dist). Needs cargo and protoc.
set -euo pipefail

if [[ $# -gt 1 || ${1-} == -* ]]; then
  echo "usage: deploy/release.sh [FOLDER]" >&2
  exit 2
fi

root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/dist}
mkdir -p "$out"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

cargo install --locked --path "$root/cli" --features etcd --root "$stage"
binary=$stage/bin/icegauge
version=$("$binary" --version)
name=${version/ /-}-$(cargo -vV | sed -n 's/^host: //p')

mkdir -p "$stage/$name/completions"
cp "$binary" "$root/LICENSE" "$root/README.md" "$stage/$name"
"$binary" completions bash >"$stage/$name/completions/icegauge.bash"
"$binary" completions zsh >"$stage/$name/completions/_icegauge"
"$binary" completions fish >"$stage/$name/completions/icegauge.fish"

cd "$out"
"$(command -v gtar || echo tar)" -czf "$name.tar.gz" --owner=0 --group=0 -C "$stage" "$name"
shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
