name: vllm-doctor lint
description: Judges the vLLM launches in manifests and scripts, with no GPU and no vLLM.
inputs:
  paths:
    description: Files and folders, one a line.
    default: .
  assume-vllm:
    description: Judge for this release, whatever the images say.
    default: ""
  assume-gpu:
    description: Judge for this GPU, such as H100.
    default: ""
  fail-on:
    description: fail, warn or never.
    default: fail
  sarif-file:
    description: Where to write the report as SARIF.
    default: vllm-doctor.sarif
runs:
  using: composite
  steps:
    - name: Install vllm-doctor
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/vllm-doctor"
        "$RUNNER_TEMP/vllm-doctor/bin/pip" install --quiet "${GITHUB_ACTION_PATH}[lint]"
    - name: Lint
      shell: bash
      env:
        LINT_PATHS: ${{ inputs.paths }}
        SARIF_FILE: ${{ inputs.sarif-file }}
        PREFLIGHT_ASSUME_VLLM: ${{ inputs.assume-vllm }}
        PREFLIGHT_ASSUME_GPU: ${{ inputs.assume-gpu }}
        PREFLIGHT_FAIL_ON: ${{ inputs.fail-on }}
      run: |
        mapfile -t paths < <(printf '%s\n' "$LINT_PATHS" | grep .)
        lint() { "$RUNNER_TEMP/vllm-doctor/bin/vllm-doctor" lint "$@" "${paths[@]}"; }
        lint --sarif > "$SARIF_FILE" || true
        lint --markdown >> "$GITHUB_STEP_SUMMARY" || true
        # The report quotes the files, whose text must not become a command to the runner.
        token="$RANDOM$RANDOM$RANDOM$RANDOM"
        echo "::stop-commands::$token"
        trap 'echo "::$token::"' EXIT
        lint
