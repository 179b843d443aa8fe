import shlex

import pytest

from nexuscore.agents.listener import agent_of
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
        ("timeout --signal KILL 600 bun x @anthropic-ai/claude-code -p hi", "claude-code"),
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


@pytest.mark.parametrize(
    ("command", "executable", "agent"),
    [
        (
            "node /usr/lib/node_modules/@anthropic-ai/claude-code/cli.js -p hi",
            "/bin/node",
            "claude",
        ),
        ("node /usr/lib/node_modules/@google/gemini-cli/bundle/gemini.js", "/bin/node", "gemini"),
        ("bun /tmp/bunx/node_modules/.bin/qwen -p hi", "/bin/bun", "qwen"),
        ("helper -p hi", "/home/ci/.local/share/claude/versions/2.1.358", "claude"),
        ("node /usr/lib/node_modules/eslint/index.js", "/bin/node", None),
        ("grep claude notes.txt", "/bin/grep", None),
    ],
)
def test_a_process_is_known_by_its_file_or_its_package(command, executable, agent):
    found = agent_of(command.split(), executable)
    assert (found and found.name) == agent
