import os
import subprocess

import pytest


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a script in a new repository, which knows nothing of the user's settings for Git."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)

    def shell(script):
        return subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, text=True).strip()

    shell("git init -q -b trunk; git config user.name t; git config user.email t@example.com")
    return shell
