name: icegauge scan
description: Scans an Apache Iceberg table, and fails if its data breaks the rules

inputs:
  table:
    description: A table's folder or URL, catalog.namespace.table, or data files
    required: true
  rules:
    description: Rules files or ODCS contracts, one on each line
  options:
    description: More options of `icegauge scan`, one on each line, such as `--where=day > '2026-01-01'`
  comment:
    description: Whether to put the report in a comment on the pull request, which needs `pull-requests` to be `write`
    default: "false"
  wheel:
    description: The path or URL of a wheel. Without one, icegauge is compiled from this action's source, and cached
  token:
    description: For the comment
    default: ${{ github.token }}

outputs:
  status:
    description: passed, failed, or error if the scan could not finish
    value: ${{ steps.scan.outputs.status }}
  reports:
    description: The folder of report.md and report.xml, which hold no data values, and report.html and report.json, which do
    value: ${{ steps.scan.outputs.reports }}

runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@v7
      with:
        enable-cache: false
    - id: source
      if: inputs.wheel == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        echo "hash=$(find . -type f ! -path './.git/*' -exec cksum {} + | sort | git hash-object --stdin)" >> "$GITHUB_OUTPUT"
    - id: cache
      if: inputs.wheel == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/icegauge-wheel
        key: icegauge-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    - if: inputs.wheel == '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        RUSTUP_TOOLCHAIN: "1.95.0"
      run: |
        rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
        uv build --wheel --out-dir "$RUNNER_TEMP/icegauge-wheel" "$GITHUB_ACTION_PATH"
    # Saved at once, since a job whose scan fails saves nothing at its end.
    - if: inputs.wheel == '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/icegauge-wheel
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
        UV_TOOL_BIN_DIR: ${{ runner.temp }}/icegauge-bin
      run: |
        uv tool install --force --python 3.12 "${WHEEL:-$(ls "$RUNNER_TEMP"/icegauge-wheel/*.whl)}"
        echo "$UV_TOOL_BIN_DIR" >> "$GITHUB_PATH"
    - id: scan
      shell: bash
      env:
        TABLE: ${{ inputs.table }}
        RULES: ${{ inputs.rules }}
        OPTIONS: ${{ inputs.options }}
      run: '"$GITHUB_ACTION_PATH/deploy/action.sh"'
    - if: ${{ !cancelled() && inputs.comment == 'true' && github.event.pull_request && steps.scan.outputs.reports }}
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        REPORTS: ${{ steps.scan.outputs.reports }}
      run: gh pr comment "$PULL_REQUEST" --body-file "$REPORTS/report.md" --edit-last --create-if-none
