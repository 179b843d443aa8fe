"""Run a real agent against the scripted provider, where it can reach nothing else.

It gets a network namespace with only loopback, an empty environment, a fresh home and a made-up
key. The provider runs inside that namespace too: this file is also the program that starts it.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INSTALLED = Path(os.environ.get("NEXUS_TEST_AGENTS", ROOT / ".agents")).resolve()
PORT = 8199  # The namespace has its own ports.
URL = f"http://127.0.0.1:{PORT}"
HOME = "/home/ci"
PROMPT = "Fix the failing tests"
COMMANDS = {
    "claude": ["claude", "-p", PROMPT, "--model", "claude-sonnet-4-5", "--allowedTools", "Bash"],
    # With its default model, which calls its tools from a script.
    "codex": ["codex", "exec", "-s", "danger-full-access", PROMPT],
    "gemini": ["gemini", "-p", PROMPT, "-m", "gemini-2.5-flash", "--skip-trust", "--yolo"],
    "opencode": [
        *("opencode", "run", "--pure", "--title", "t", "-m", "anthropic/claude-sonnet-4-5", PROMPT)
    ],
    "aider": [
        *("aider", "--model", "gpt-4.1", "--message", PROMPT, "--yes-always", "--map-tokens", "0"),
        *("--no-check-update", "--analytics-disable", "--no-show-release-notes", "--no-gitignore"),
        # When it streams, it counts the tokens by itself.
        "--no-stream",
    ],
    "mini": ["mini", "-m", "openai/gpt-4.1", "-t", PROMPT, "-y", "--exit-immediately"],
    "copilot": ["copilot", "-p", PROMPT, "--allow-all-tools", "--allow-all-paths"],
    "pi": ["pi", "--provider", "mock", "--model", "gpt-4.1", "-p", PROMPT],
    "qwen": ["qwen", "-p", PROMPT, "--yolo"],
}
MODES = {
    "claude": {
        "text": [],
        "json": ["--output-format", "json"],
        "stream": ["--output-format", "stream-json", "--verbose"],
    },
    "codex": {"text": [], "json": ["--json"]},
    "gemini": {"text": [], "json": ["-o", "json"], "stream": ["-o", "stream-json"]},
    "opencode": {"text": [], "json": ["--format", "json"]},
    "aider": {"text": []},
    "mini": {"text": []},
    "copilot": {"text": [], "json": ["--output-format", "json"]},
    "pi": {"text": [], "json": ["--mode", "json"]},
    "qwen": {"text": [], "json": ["-o", "json"], "stream": ["-o", "stream-json"]},
}


def settings(retries):
    """Each agent's files under the home folder."""
    codex = (
        'model_provider = "mock"\n[model_providers.mock]\nname = "mock"\nwire_api = "responses"\n'
        f'base_url = "{URL}/v1"\nenv_key = "OPENAI_API_KEY"\n'
        f"request_max_retries = 0\nstream_max_retries = {retries}\n"
    )
    gemini = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"maxAttempts": retries + 1},
        "privacy": {"usageStatisticsEnabled": False},
    }
    opencode = {"provider": {"anthropic": {"options": {"baseURL": f"{URL}/v1"}}}}
    mock = {"baseUrl": f"{URL}/v1", "api": "openai-completions", "apiKey": "OPENAI_API_KEY"}
    pi = {"retry": {"maxRetries": retries, "baseDelayMs": 100, "provider": {"maxRetries": 0}}}
    qwen = {
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"generationConfig": {"maxRetries": 0}},
        "memory": {"enableManagedAutoMemory": False},
        "privacy": {"usageStatisticsEnabled": False},
    }
    return {
        ".pi/agent/models.json": json.dumps(
            {"providers": {"mock": mock | {"models": [{"id": "gpt-4.1"}]}}}
        ),
        ".pi/agent/settings.json": json.dumps(pi),
        ".qwen/settings.json": json.dumps(qwen),
        ".qwen/.env": f"OPENAI_BASE_URL={URL}/v1\n",
        ".codex/config.toml": codex,
        ".gemini/settings.json": json.dumps(gemini),
        ".config/opencode/opencode.json": json.dumps(opencode),
        # With a list at hand, aider fetches none.
        ".aider/caches/model_prices_and_context_window.json": '{"none": {}}',
        ".gitconfig": "[user]\nname = CI\nemail = ci@example.com\n",
    }


def environment(retries):
    node = Path(shutil.which("node") or "/usr/bin/node").parent
    own = [INSTALLED / name / "bin" for name in ("aider", "mini")]
    path = [Path(sys.executable).parent, INSTALLED / "node_modules/.bin", *own, node]
    providers = ("ANTHROPIC", "OPENAI", "GEMINI", "COPILOT_PROVIDER")
    keys = (*(f"{name}_API_KEY" for name in providers), "NEXUS_TOKEN")
    switches = (
        "DISABLE_TELEMETRY DISABLE_AUTOUPDATER CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC "
        "GEMINI_CLI_NO_RELAUNCH OPENCODE_DISABLE_AUTOUPDATE OPENCODE_DISABLE_MODELS_FETCH "
        "OPENCODE_DISABLE_DEFAULT_PLUGINS OPENCODE_DISABLE_LSP_DOWNLOAD "
        "LITELLM_LOCAL_MODEL_COST_MAP MSWEA_CONFIGURED COPILOT_OFFLINE PI_OFFLINE "
        "QWEN_CODE_NO_RELAUNCH"
    )
    return {
        "PATH": os.pathsep.join(map(str, [*path, "/usr/bin", "/bin"])),
        "HOME": HOME,
        "LANG": "C.UTF-8",
        **{name: f"made-up-{secrets.token_hex(8)}" for name in keys},
        **dict.fromkeys(switches.split(), "true"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "NEXUS_URL"), URL),
        **dict.fromkeys(("OPENAI_API_BASE", "COPILOT_PROVIDER_BASE_URL"), f"{URL}/v1"),
        **dict.fromkeys(("OPENAI_MODEL", "COPILOT_MODEL"), "gpt-4.1"),
        "COPILOT_AUTO_UPDATE": "false",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "CLAUDE_CODE_MAX_RETRIES": str(retries),
    }


@dataclass
class Outcome:
    exit_code: int
    stdout: str
    stderr: str
    calls: list
    reports: list
    exports: list
    home: Path

    def count(self, *verbs):
        return sum(call["move"].split()[0] in verbs for call in self.calls)


def run_isolated(home, argv, script, *, retries=0, env=None, files=None, stdin="", limit_s=120):
    """`retries` is how many the agent may make by itself, where it has a setting for that."""
    for name, text in (settings(retries) | (files or {})).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    if not (home / "work/.git").exists():
        start = "git init -q work; git -C work commit -q --allow-empty -m start"
        git_env = {"HOME": str(home), "PATH": os.environ["PATH"]}
        subprocess.run(["sh", "-ec", start], cwd=home, env=git_env, check=True)
    job = {"argv": argv, "script": script, "stdin": stdin, "limit_s": limit_s}
    job["needs_tools"] = "aider" not in argv and "python" not in Path(argv[0]).name
    kept = {ROOT, INSTALLED, Path(sys.base_prefix)}
    box = [
        *("bwrap", "--unshare-net", "--unshare-pid", "--die-with-parent", "--ro-bind", "/", "/"),
        *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/home"),
        *("--bind", home, HOME, "--chdir", f"{HOME}/work"),
        *(word for path in kept for word in ("--ro-bind", path, path)),
    ]
    done = subprocess.run(
        [shutil.which(box[0]), *box[1:], sys.executable, __file__],
        input=json.dumps(job).encode(),
        env=environment(retries) | (env or {}),
        stdout=subprocess.PIPE,
        check=True,
    )
    return Outcome(**json.loads(done.stdout), home=home)


def main():
    from provider import Provider

    job = json.load(sys.stdin)
    provider = Provider(job["script"], PORT, needs_tools=job["needs_tools"])
    command = ["timeout", "-k", "5", str(job["limit_s"]), *job["argv"]]
    done = subprocess.run(command, input=job["stdin"], capture_output=True, text=True, check=False)
    seen = {name: getattr(provider, name) for name in ("calls", "reports", "exports")}
    print(
        json.dumps(
            {"exit_code": done.returncode, "stdout": done.stdout, "stderr": done.stderr} | seen
        )
    )


if __name__ == "__main__":
    main()
