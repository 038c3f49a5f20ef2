#!/usr/bin/env bash
# Installs Airflow and Dagster for tests/system/python, in an environment of their own: they pin 150 packages.
set -euo pipefail

wanted=$(cd "$(dirname "$0")/../../tests/system/python" && pwd)/orchestrators.txt
tools=${ICEGAUGE_TOOLS:-$HOME/.cache/icegauge/tools}
home=$tools/orchestrators

if ! cmp -s "$wanted" "$home/installed.txt"; then
  uv=("$tools/venv/bin/uv" --quiet --system-certs)
  "${uv[@]}" venv --clear --python "$tools/venv/bin/python" "$home"
  "${uv[@]}" pip install --python "$home" -r "$wanted"
  cp "$wanted" "$home/installed.txt"
fi
