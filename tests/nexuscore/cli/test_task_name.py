import shlex

import pytest

from nexuscore.cli.task_name import task_name


def name_of(command):
    return task_name(shlex.split(command))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("claude -p 'fix it'", "claude"),
        ("npx -y @openai/codex@latest exec go", "codex"),
        ("bash", "bash"),
        ("bash jobs/nightly.sh now", "nightly.sh"),
        ("bash -e nightly.sh", "nightly.sh"),
        ("bash -euo pipefail ./nightly.sh", "nightly.sh"),
        ("timeout 60 zsh /opt/nightly.sh", "nightly.sh"),
        ("ruby -I lib triage.rb", "triage.rb"),
        ("deno run --allow-all triage.ts", "triage.ts"),
        ("uv run python -m triage", "triage"),
        ("bash -lc 'set -e; cd /srv && KEY=1 exec ./deps.sh --all'", "deps.sh"),
        ("make -j 4 -C site docs", "make docs"),
        ("sudo -u ci flock -w 5 /run/deps.lock bash deps.sh", "deps.sh"),
        ("flock -n /run/deps.lock -c './deps.sh --all'", "deps.sh"),
        ("docker run --rm -it -v .:/src --name x acme/triage:9fc1 go", "docker acme/triage"),
        ("go run ./cmd/triage", "go ./cmd/triage"),
        ("make V=1", "make"),
        ("npm run triage", "npm triage"),
        ("npm test", "npm test"),
        ("timeout 60 npm run --silent triage", "npm triage"),
        ("pnpm --filter web run triage", "pnpm triage"),
        ("make -r docs", "make docs"),
        ("python -I triage.py today", "triage.py"),
        ("bash -C nightly.sh", "nightly.sh"),
        ("zsh 01-nightly.sh", "01-nightly.sh"),
        ("sh -c './nightly.sh > log 2>&1'", "nightly.sh"),
    ],
)
def test_a_task_is_named_after_the_script_and_not_its_interpreter(command, name):
    assert name_of(command) == name


@pytest.mark.parametrize("start", ["bash -c", "python -c", "node -e", "perl -ne", "php -r"])
def test_inline_code_has_a_task_of_its_own_whatever_the_date(start):
    monday, tuesday, other = (
        name_of(f"{start} '{code}'") for code in ("a; b 12-28", "a; b 12-29", "a; c 12-28")
    )
    assert monday == tuesday != other
