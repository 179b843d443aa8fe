name: Nexus
description: Run an agent's command, retry it when that can help, and report it to a Nexus server.
branding:
  icon: activity
  color: blue

inputs:
  command:
    description: >-
      What to run. Quotes group words, but no shell reads it.
      Left empty, the action only puts `nexus` on the PATH.
    default: ""
  report:
    description: >-
      With `true`, run nothing, and report the agent that claude-code-action or codex-action ran.
    default: "false"
  sync:
    description: >-
      With `true`, find out which changes were merged, reverted or closed.
      Check the repository out with `fetch-depth: 0` first.
    default: "false"
  execution-file:
    description: For `report`. claude-code-action's output, if it is not in its usual place.
    default: ""
  codex-home:
    description: For `report`. As given to codex-action; ~/.codex by default.
    default: ""
  outcome:
    description: For `report`. It counts only if the agent left no result.
    default: ${{ job.status }}
  url:
    description: The Nexus server. NEXUS_URL by default.
    default: ""
  token:
    description: A token of the project, which the command never sees. NEXUS_TOKEN by default.
    default: ""
  task:
    description: What the run is for. The program's name by default.
    default: ""
  run-id:
    description: A new id that names the job by default.
    default: ""
  labels:
    description: One KEY=VALUE on each line.
    default: ""
  logs:
    description: Whose output is uploaded. `failed` by default, or `all` or `none`.
    default: ""
  # A stage's options. `make action` writes them.
  verify:
    description: "A command that checks the work. As with `command`, no shell reads it."
    default: ""
  verify-rounds:
    description: "How often a failed check is handed back to the agent."
    default: ""
  expect-changes:
    description: "With `true`, fail if no file changed."
    default: ""
  expect-json:
    description: "With `true`, accept only JSON, and print only what is accepted."
    default: ""
  timeout:
    description: "Seconds for each attempt and each check; 0 for no limit."
    default: ""
  stall-timeout:
    description: "End an attempt that shows no activity for this many seconds."
    default: ""
  max-cost:
    description: "End the run once it has cost this many dollars."
    default: ""
  max-retries:
    description: "Retries after a temporary error. An agent gets 2 where that is safe."
    default: ""
  class-limit:
    description: "Retries for one class of error. One CLASS=N on each line."
    default: ""
  base-delay:
    description: "The first wait in seconds, which doubles each time; 1 by default."
    default: ""
  class-delay:
    description: "The first wait after one class of error. One CLASS=SECONDS on each line."
    default: ""
  max-delay:
    description: "The longest wait, in seconds."
    default: ""
  retry-timeouts:
    description: "With `true`, retry a command that ran out of time."
    default: ""
  retry-mode:
    description: "With rerun, always start again, even after a commit or a push."
    default: ""
  wait-for-reset:
    description: "Wait for a spent quota that resets within this many seconds, and go on."
    default: ""
  grace:
    description: "Seconds to clean up, when Nexus ends the command."
    default: ""
  kind:
    description: "Steers the diagnosis and the default timeout."
    default: ""
  ignore-policy:
    description: "With `true`, neither fetch nor follow the server's policy."
    default: ""
  # End of a stage's options.
  options:
    description: Any other options of `nexus run`, or of `nexus report`.
    default: ""
  comment:
    description: With `true`, put the run's card on the pull request.
    default: "false"
  github-token:
    description: For the comment and for `sync`. The action does not pass it to the command.
    default: ${{ github.token }}
  working-directory:
    description: Where to run the command.
    default: .
  python:
    description: A Python for Nexus alone. If it is older than 3.11, the action brings another.
    default: python3

outputs:
  run-id:
    description: The id of the run.
    value: ${{ steps.run.outputs.run-id }}

# Inputs reach the scripts only as environment variables, never as part of their text.
runs:
  using: composite
  steps:
    - name: Find a Python
      id: find
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        for python in "$PYTHON" python3.1{4,3,2,1} "${RUNNER_TOOL_CACHE:-}"/Python/3.*/*/bin/python3; do
          if "$python" -I -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "python=$python" >> "$GITHUB_OUTPUT"
            break
          fi
        done

    - name: Fetch a Python
      id: fetch
      if: steps.find.outputs.python == ''
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        # The job keeps its own.
        update-environment: false

    - name: Install Nexus
      shell: bash
      env:
        PYTHON: ${{ steps.find.outputs.python || steps.fetch.outputs.python-path }}
      run: |
        home="$RUNNER_TEMP/nexus"
        if [ ! -x "$home/bin/nexus" ]; then
          "$PYTHON" -I -m venv "$home/venv"
          "$home/venv/bin/pip" install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH/nexuscore"
          # The job keeps its own python and pip.
          mkdir -p "$home/bin"
          ln -s "$home/venv/bin/nexus" "$home/bin/nexus"
          echo "$home/bin" >> "$GITHUB_PATH"
        fi

    - name: Run the command
      id: run
      if: inputs.command != '' || inputs.report == 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        NEXUS_INPUTS: ${{ toJSON(inputs) }}
      run: exec "$RUNNER_TEMP/nexus/venv/bin/python" -I -m nexuscore.integration.action

    - name: Deliver the report and comment
      if: always() && steps.run.outputs.run-id != ''
      shell: bash
      env:
        NEXUS_URL: ${{ inputs.url || env.NEXUS_URL }}
        NEXUS_TOKEN: ${{ inputs.token || env.NEXUS_TOKEN }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        RUN_ID: ${{ steps.run.outputs.run-id }}
        COMMENT: ${{ inputs.comment == 'true' }}
      run: |
        [ -n "$NEXUS_TOKEN" ] || exit 0
        nexus="$RUNNER_TEMP/nexus/bin/nexus"
        "$nexus" flush --timeout 30 || echo "::warning title=Nexus::A report was not delivered."
        if [ "$COMMENT" = true ]; then
          "$nexus" comment -- "$RUN_ID" || true
        fi

    - name: Find what became of the changes
      if: inputs.sync == 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        NEXUS_URL: ${{ inputs.url || env.NEXUS_URL }}
        NEXUS_TOKEN: ${{ inputs.token || env.NEXUS_TOKEN }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$RUNNER_TEMP/nexus/bin/nexus" sync
