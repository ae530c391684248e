name: Tapeline check
description: Replay the cases in tapeline.toml with no network, and fail if one diverges.
inputs:
  arguments:
    description: More arguments for `tapeline check`, separated by spaces, such as `--shard 1/4`.
    default: ""
  working-directory:
    description: A folder from which tapeline.toml is found.
    default: .
  junit:
    description: Where to write the results as JUnit XML.
    default: tapeline.xml
runs:
  using: composite
  steps:
    - name: Allow user namespaces, which the seal needs
      if: runner.os == 'Linux'
      shell: bash
      run: |
        setting=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        if [[ -e $setting && $(<"$setting") != 0 ]]; then
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
        fi
    - name: Install Tapeline, apart from the project's own environment
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/scripts/setup"
        mkdir -p "$RUNNER_TEMP/tapeline"
        ln -sf "$GITHUB_ACTION_PATH/.venv/bin/tapeline" "$RUNNER_TEMP/tapeline/"
        echo "$RUNNER_TEMP/tapeline" >>"$GITHUB_PATH"
    - name: Replay the cases
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGUMENTS: ${{ inputs.arguments }}
        JUNIT: ${{ inputs.junit }}
      run: |
        read -ra more <<<"$ARGUMENTS"
        tapeline check --junit "$JUNIT" "${more[@]}"
