import shlex

import pytest

from nexuscore.agents.program import program_name


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/opt/bin/claude -p hello", "claude"),
        ("npx -y @anthropic-ai/claude-code@latest -p hi", "claude-code"),
        ("env -u HOME A=1 npx @openai/codex exec", "codex"),
        ("uvx --python 3.12 --from aider-chat==0.86 aider", "aider"),
        ("uv tool run aider-chat", "aider-chat"),
        ("timeout -k 5 10m pnpm dlx @google/gemini-cli", "gemini-cli"),
        ("python3.12 -u -m pytest -q", "pytest"),
        ("bash -e scripts/fix.sh", "fix.sh"),
        ("bash -lc 'claude -p hi'", "bash"),
        ("python -c 'print(1)' claude", "python"),
        ("npm test", "npm"),
        ("echo claude", "echo"),
        ("env", "env"),
    ],
)
def test_the_program_is_found_behind_its_launchers(command, name):
    assert program_name(shlex.split(command)) == name
