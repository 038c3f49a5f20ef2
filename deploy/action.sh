#!/usr/bin/env bash
# The scan of action.yml. Its inputs come in TABLE, RULES and OPTIONS, so that no shell reads them as code.
set -euo pipefail

reports=$(mktemp -d "$RUNNER_TEMP/icegauge-XXXXXX")
arguments=(-o "$reports/report.md" -o "$reports/report.xml" -o "$reports/report.html" -o "$reports/report.json")
while read -r file; do
  [[ -z $file ]] || arguments+=("--rules=$file")
done <<<"$RULES"
while read -r option; do
  [[ -z $option ]] || arguments+=("$option")
done <<<"$OPTIONS"

code=0
icegauge scan "${arguments[@]}" -- "$TABLE" || code=$?
case $code in
  0) status=passed ;;
  1) status=failed ;;
  *) status=error ;;
esac
echo "status=$status" >>"$GITHUB_OUTPUT"
if [[ -f $reports/report.md ]]; then
  echo "reports=$reports" >>"$GITHUB_OUTPUT"
  cat "$reports/report.md" >>"$GITHUB_STEP_SUMMARY"
fi
exit "$code"
