"""Read-only Git commands, which never raise."""

import os
import re
import subprocess
from pathlib import Path

_TIMEOUT_S = 10
# The host ends at the last "@", since a password may hold any other character.
_REMOTE = re.compile(r"(?:\w[\w+.-]*://(?:.*@)?[^/@]+/|(?:[^/]*@)?[^/:@]+:(?!//))([^?#@]+)")


def ask(*arguments: str, cwd: Path | None = None) -> str | None:
    """What the command prints, or None if it fails or there is no Git."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout).removesuffix("\n")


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
