"""The GitHub Action's main step. It turns inputs into arguments, so that no shell reads them."""

import os
import secrets
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from nexuscore.reporting.ci import ci_run_id

_PREFIX = "NEXUS_INPUT_"
_OPTIONS = (
    *("task", "max-retries", "timeout", "retry-mode", "grace", "verify-rounds", "stall-timeout"),
    *("max-cost", "wait-for-reset"),
)
_SWITCHES = ("expect-changes", "ignore-policy")
_OPERATORS = {"|", "||", "&&", ";", "<", ">", ">>", "2>&1"}


def main() -> None:
    names = [name for name in os.environ if name.startswith(_PREFIX)]
    inputs = {n.removeprefix(_PREFIX).lower().replace("_", "-"): os.environ.pop(n) for n in names}
    run_id = inputs["run-id"].strip() or ci_run_id() or secrets.token_hex(8)
    try:
        arguments = _arguments(inputs, run_id)
    except ValueError as error:
        sys.exit(f"::error title=Nexus::{error}")
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as outputs:
        outputs.write(f"run-id={run_id}\n")
    os.execv(sys.executable, [sys.executable, "-I", "-m", "nexuscore", *arguments])


def _arguments(inputs: Mapping[str, str], run_id: str) -> list[str]:
    if not run_id.isprintable():
        raise ValueError("run-id must be one line")
    shared = [f"--label={line}" for line in inputs["labels"].splitlines() if line.strip()]
    shared += [*_words(inputs, "options"), f"--run-id={run_id}"]
    if inputs.get("report", "").lower() != "true":
        return ["run", *_run_options(inputs), *shared, "--", *_words(inputs, "command")]
    if inputs["command"].strip():
        raise ValueError("report is for an agent that another step ran, so command must be empty")
    task = inputs["task"].strip() or os.environ.get("GITHUB_JOB", "")
    options = [f"--task={task}", f"--outcome={inputs['outcome']}", f"--since={_job_start()}"]
    return ["report", *options, *shared, "--", *_agents_files(inputs)]


def _agents_files(inputs: Mapping[str, str]) -> list[str]:
    """claude-code-action sets no output when it fails early, but its file has a fixed name."""
    usual = Path(os.environ["RUNNER_TEMP"], "claude-execution-output.json")
    codex_home = inputs["codex-home"] or os.environ.get("CODEX_HOME") or "~/.codex"
    return [inputs["execution-file"] or str(usual), str(Path(codex_home, "sessions").expanduser())]


def _job_start() -> float:
    """The runner empties its temporary folder for each job, and writes there for each step."""
    temp = Path(os.environ["RUNNER_TEMP"])
    stats = [
        path.lstat() for path in (temp, *temp.glob("*"), *temp.glob("_runner_file_commands/*"))
    ]
    return int(min(stat.st_ctime for stat in stats))


def _run_options(inputs: Mapping[str, str]) -> list[str]:
    options = [f"--{name}={value}" for name in _OPTIONS if (value := inputs.get(name, "").strip())]
    options += [f"--{name}" for name in _SWITCHES if inputs.get(name, "").lower() == "true"]
    options += [f"--class-limit={pair}" for pair in inputs.get("class-limit", "").split()]
    if inputs.get("verify", "").strip():
        # Quoted again, so that the shell that runs a check finds nothing to interpret.
        options.append(f"--verify={shlex.join(_words(inputs, 'verify'))}")
    # A later step comments, so that the agent never sees the token for that. Without a server,
    # as on a fork, only this step knows the run, and it writes the job summary.
    if inputs["comment"].lower() == "true" and not os.environ.get("NEXUS_TOKEN"):
        options.append("--comment")
    return options


def _words(inputs: Mapping[str, str], name: str) -> list[str]:
    text = inputs[name].replace("\\\n", "")
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ValueError(f"{name} cannot be split into words: {str(error).lower()}") from None
    for word in _OPERATORS.intersection(words):
        if f"'{word}'" not in text and f'"{word}"' not in text:
            raise ValueError(f"no shell reads {name}, so {word} has no effect; use sh -c '...'")
    return words


if __name__ == "__main__":
    main()
