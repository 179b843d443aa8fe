"""A reader of the manual: a fresh home, a repository with a bug, and a project on a real server.

Only other people's programs are stand-ins. `claude` mends the bug and prints what the real one did.
"""

import io
import os
import secrets
import shlex
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.real_agents import recordings
from tests.support import preloaded
from tests.support.commands import NEXUS
from tests.support.healing import CALC, TESTS, git, repository, write
from tests.support.site import NEXUSWEB

STAND_INS = {
    "claude": """
        printf '%s\\n' "$@" > ~/claude.arguments
        [ "$1" = mcp ] && exit
        printf 'def add(a, b):\\n    return a + b\\n' > calc.py
        cat ~/claude.stdout
    """,
    "npx": 'shift 2; exec claude "$@"',
    "gh": 'echo "$@" > ~/gh.arguments',
    "pip": 'echo "$@" > ~/pip.arguments',
}
NIGHTLY = """#!/bin/sh -e
git switch --quiet --create nightly
claude -p "Fix the failing tests" --output-format json
git commit --quiet --all --message Fix
git push --quiet origin nightly
git switch --quiet -
"""
PROJECT = {
    "calc.py": CALC,
    "test_calc.py": TESTS,
    ".gitignore": "__pycache__\n",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
}
_INHERITED = ("PYTHON", "LANG", "LC_", "TZ")


class Reader:
    def __init__(self, home, site):
        self.home, self.site, self.shop = home, site, home / "shop"
        self.token = site.token(f"manual-{secrets.token_hex(4)}", ["ingest", "read"])
        self.env = {k: v for k, v in os.environ.items() if k.startswith(_INHERITED)} | {
            "HOME": str(home),
            "PATH": f"{home}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "NEXUS_URL": site.url,
            "NEXUS_TOKEN": self.token,
        }
        for name, script in STAND_INS.items():
            self.install(name, script)
        self.install("nexus", f'exec {shlex.join(preloaded.command(NEXUS, self.env))} "$@"')
        own = {
            ".gitconfig": "[user]\nname = Ada\nemail = ada@example.com\n",
            "claude.stdout": "\n".join(recordings.load("claude-json")["stdout"]) + "\n",
        }
        write(home, own)
        write(self.shop, {"nightly.sh": NIGHTLY, "review.sh": "#!/bin/sh\nclaude -p Review\n"})
        for script in self.shop.glob("*.sh"):
            script.chmod(0o755)
        repository(self.shop, PROJECT)
        git(home, "clone", "--quiet", "--bare", "shop", "origin")
        git(self.shop, "remote", "add", "origin", home / "origin")

    def install(self, name, script):
        write(self.home, {f"bin/{name}": f"#!/bin/sh\n{script}\n"})
        (self.home / "bin" / name).chmod(0o755)

    def become_operator(self, site):
        """Give `nexusweb` the settings of this server."""
        self.env |= {k: site.env[k] for k in ("NEXUS_DATA_DIR", "DATABASE_URL") if k in site.env}
        self.install("nexusweb", f'exec {shlex.join(preloaded.command(NEXUSWEB, self.env))} "$@"')

    def sh(self, script, *, cwd=None, env=None, input=""):
        """Run lines that must all succeed, and return their stdout."""
        options = {"cwd": cwd or self.shop, "env": env or self.env, "input": input, "timeout": 120}
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, program):
        """Run it in this process, which has imported the SDKs already, and return its stdout."""
        printed = io.StringIO()
        with (
            patch.dict(os.environ, self.env, clear=True),
            chdir(self.shop),
            redirect_stdout(printed),
        ):
            exec(program, {"__name__": "__main__"})
        return printed.getvalue()

    def merge_nightly(self):
        self.sh("git merge --squash nightly; git commit --message Merged; git push origin HEAD")

    def post(self, **report):
        self.site.post("/api/v1/runs", self.token, report).raise_for_status()

    def get(self, path, **parameters):
        return self.site.get(f"/api/v1/{path}", self.token, **parameters).json()

    def run(self, **filters):
        """The project's only run that matches."""
        [item] = self.get("runs", **filters)["items"]
        return self.get(f"runs/{item['run_id']}")


@pytest.fixture
def reader(tmp_path, site):
    return Reader(tmp_path, site)
