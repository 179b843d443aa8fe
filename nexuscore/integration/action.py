"""The GitHub Action's main step. It turns inputs into arguments, so that no shell reads them."""

import json
import os
import secrets
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from nexuscore.options import SWITCH, Form, flag_of, form_of
from nexuscore.reporting.ci import ci_run_id
from nexuscore.reporting.settings import HANDED_OVER
from nexuscore.supervisor.options import COMMAND, StageOptions

_INPUTS = "NEXUS_INPUTS"
_OPERATORS = {"|", "||", "&&", ";", "<", ">", ">>", "2>&1"}


def main() -> None:
    inputs = {name: str(value) for name, value in json.loads(os.environ.pop(_INPUTS)).items()}
    run_id = inputs["run-id"].strip() or ci_run_id() or secrets.token_hex(8)
    try:
        arguments = _arguments(inputs, run_id)
    except ValueError as error:
        sys.exit(f"::error title=Nexus::{error}")
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as outputs:
        outputs.write(f"run-id={run_id}\n")
    _hand_over({"NEXUS_URL": inputs["url"], "NEXUS_TOKEN": inputs["token"]})
    # A new program has a new environment, so not even /proc shows the inputs any longer.
    os.execv(sys.executable, [sys.executable, "-I", "-m", "nexuscore", *arguments])


def _hand_over(settings: Mapping[str, str]) -> None:
    """Give Nexus its settings through a pipe, so that the command gets the job's environment."""
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        json.dump({name: value for name, value in settings.items() if value.strip()}, pipe)
    os.set_inheritable(reading, True)
    os.environ[HANDED_OVER] = str(reading)


def _arguments(inputs: Mapping[str, str], run_id: str) -> list[str]:
    if not run_id.isprintable():
        raise ValueError("run-id must be one line")
    shared = [f"--label={line}" for line in inputs["labels"].splitlines() if line.strip()]
    shared += [f"--logs={logs}" for logs in inputs["logs"].split()]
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
    options = [f"--task={task}"] if (task := inputs["task"].strip()) else []
    for name, field in StageOptions.model_fields.items():
        flag = flag_of(name, field)
        options += _flags(flag, form_of(field), inputs) if inputs[flag].strip() else []
    # A later step comments, so that the agent never sees the token for that. Without a server,
    # as on a fork, only this step knows the run, and it writes the job summary.
    if inputs["comment"].lower() == "true" and not (
        inputs["token"] or os.environ.get("NEXUS_TOKEN")
    ):
        options.append("--comment")
    return options


def _flags(flag: str, form: Form, inputs: Mapping[str, str]) -> list[str]:
    value = inputs[flag].strip()
    if form is SWITCH:
        return [f"--{flag}"] if value.lower() == "true" else []
    if form is COMMAND:
        # Quoted again, so that the shell that runs a check finds nothing to interpret.
        value = shlex.join(_words(inputs, flag))
    return [f"--{flag}={each}" for each in (value.split() if form.is_repeatable else [value])]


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
