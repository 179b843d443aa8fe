"""The GitHub Action's main step. It turns inputs into arguments, so that no shell reads them."""

import os
import secrets
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from nexuscore.integration.ci import ci_run_id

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
    os.execv(sys.executable, [sys.executable, "-I", "-m", "nexuscore", "run", *arguments])


def _arguments(inputs: Mapping[str, str], run_id: str) -> list[str]:
    if not run_id.isprintable():
        raise ValueError("run-id must be one line")
    options = [f"--{name}={value}" for name in _OPTIONS if (value := inputs.get(name, "").strip())]
    options += [f"--label={line}" for line in inputs["labels"].splitlines() if line.strip()]
    options += [f"--{name}" for name in _SWITCHES if inputs.get(name, "").lower() == "true"]
    options += [f"--class-limit={pair}" for pair in inputs.get("class-limit", "").split()]
    if inputs.get("verify", "").strip():
        # Quoted again, so that the shell that runs a check finds nothing to interpret.
        options.append(f"--verify={shlex.join(_words(inputs, 'verify'))}")
    # A later step comments, so that the agent never sees the token for that. Without a server,
    # as on a fork, only this step knows the run, and it writes the job summary.
    if inputs["comment"].lower() == "true" and not os.environ.get("NEXUS_TOKEN"):
        options.append("--comment")
    options += _words(inputs, "options")
    return [*options, f"--run-id={run_id}", "--", *_words(inputs, "command")]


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
