"""Every call of Git goes through `run`, or through `ask` where a failure is only no answer."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from nexuscore.core.errors import GitError

_TIMEOUT_S = 10
# The host ends at the last "@", since a password may hold any other character.
_REMOTE = re.compile(r"(?:\w[\w+.-]*://(?:.*@)?[^/@]+/|(?:[^/]*@)?[^/:@]+:(?!//))([^?#@]+)")


def run(
    *arguments: str,
    cwd: Path | None = None,
    input: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
) -> str:
    """What the command prints. `env` adds to our own. Raises `GitError`."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=cwd,
            input=input,
            env=env and {**os.environ, **env},
            capture_output=True,
            timeout=timeout_s,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(f"Git failed: {error}") from error
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace")
        raise GitError(f"Git failed: {' '.join(said.split())}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def ask(*arguments: str, cwd: Path | None = None) -> str | None:
    """What the command prints, or None if it fails, takes long or there is no Git."""
    try:
        return run(*arguments, cwd=cwd, timeout_s=_TIMEOUT_S)
    except GitError:
        return None


def checkout_fields(cwd: Path | None = None) -> dict[str, str | None]:
    if (listing := ask("remote", "--verbose", cwd=cwd)) is None:
        return {}
    urls = dict(re.findall(r"^(\S+)\t(.*) \(fetch\)", listing, re.MULTILINE))
    url = urls.get("origin") or next(iter(urls.values()), None)
    # Before the first commit, there is no HEAD to ask about.
    head = ask("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", cwd=cwd)
    commit, _, ref = (head or "").partition("\n")
    branch = ref.partition("refs/heads/")[2] if head else ask("branch", "--show-current", cwd=cwd)
    return {"repo": url and repo_of_remote(url), "branch": branch, "commit": commit or None}


def repo_of_remote(url: str) -> str | None:
    """The path alone, such as `owner/repo`, so that no credential in the address is kept."""
    match = _REMOTE.match(url)
    return match[1].strip("/").removesuffix(".git") if match else None
