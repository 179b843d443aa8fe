"""Every call of Git starts here. `run` raises where it fails, and `ask` gives None."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nexuscore.core.errors import GitError
from nexuscore.lazy import regex

# Checking signatures is slow, and would add its own lines to a log.
_GIT = ("git", "--no-optional-locks", "-c", "log.showSignature=false")
_TIMEOUT_S = 10
# The host ends at the last "@", since a password may hold any other character.
_REMOTE = regex(
    r"(?:\w[\w+.-]*://(?:.*@)?(?P<server>[^/@]+)/|(?:[^/]*@)?(?P<host>[^/:@]+):(?!//))"
    r"(?P<path>[^?#@]+)"
)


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
            [*_GIT, *arguments],
            cwd=cwd,
            input=input,
            env=_with(env),
            capture_output=True,
            timeout=timeout_s,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(f"Git failed: {error}") from error
    if done.returncode:
        raise _failure(done.stderr or done.stdout)
    return os.fsdecode(done.stdout).removesuffix("\n")


def lines(
    *arguments: str, cwd: Path, input: bytes = b"", env: Mapping[str, str] | None = None
) -> Iterator[bytes]:
    """What the command prints, a line at a time, for output of any length. Raises `GitError`."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as said:
        given.write(input)
        given.seek(0)
        pipes: dict[str, Any] = {"stdin": given, "stdout": subprocess.PIPE, "stderr": said}
        try:
            process = subprocess.Popen([*_GIT, *arguments], cwd=cwd, env=_with(env), **pipes)
        except OSError as error:
            raise GitError(f"Git failed: {error}") from error
        with process:
            yield from process.stdout or ()
        said.seek(0)
        if process.returncode:
            raise _failure(said.read())


def _with(env: Mapping[str, str] | None) -> dict[str, str] | None:
    return {**os.environ, **env} if env else None


def _failure(said: bytes) -> GitError:
    return GitError(f"Git failed: {' '.join(said.decode(errors='replace').split())}")


@contextmanager
def scratch(cwd: Path) -> Iterator[dict[str, str]]:
    """Variables under which Git writes its index and objects to a folder that is thrown away."""
    objects = (cwd / run("rev-parse", "--git-path", "objects", cwd=cwd)).resolve()
    with tempfile.TemporaryDirectory(prefix="nexus-git-") as folder:
        (own := Path(folder, "objects", "info")).mkdir(parents=True)
        (own / "alternates").write_bytes(os.fsencode(objects) + b"\n")
        yield {"GIT_INDEX_FILE": f"{folder}/index", "GIT_OBJECT_DIRECTORY": str(own.parent)}


def ask(*arguments: str, cwd: Path | None = None) -> str | None:
    """What the command prints, or None if it fails, takes long or there is no Git."""
    try:
        return run(*arguments, cwd=cwd, timeout_s=_TIMEOUT_S)
    except GitError:
        return None


def remote_url(cwd: Path | None = None) -> str | None:
    """That of `origin`, or else of the first. Empty with no remote; None outside a repository."""
    if (listing := ask("remote", "--verbose", cwd=cwd)) is None:
        return None
    urls = dict[str, str](re.findall(r"^(\S+)\t(.*) \(fetch\)", listing, re.MULTILINE))
    return urls.get("origin") or next(iter(urls.values()), "")


def checkout_fields(cwd: Path | None = None) -> dict[str, str | None]:
    if (url := remote_url(cwd)) is None:
        return {}
    # Before the first commit, there is no HEAD to ask about.
    head = ask("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", cwd=cwd)
    commit, _, ref = (head or "").partition("\n")
    branch = ref.partition("refs/heads/")[2] if head else ask("branch", "--show-current", cwd=cwd)
    return {"repo": repo_of_remote(url), "branch": branch, "commit": commit or None}


def default_branch(cwd: Path, remote: str = "origin") -> str | None:
    """The ref of the default branch, as far as this clone knows it."""
    usual = [f"refs/remotes/{remote}/{name}" for name in ("HEAD", "main", "master", "trunk")]
    usual += [f"refs/heads/{name}" for name in ("main", "master", "trunk")]
    known = (ask("for-each-ref", "--format=%(refname)", *usual, cwd=cwd) or "").split()
    return next((ref for ref in usual if ref in known), None)


def repo_of_remote(url: str) -> str | None:
    """The path alone, such as `owner/repo`, so that no credential in the address is kept."""
    match = _REMOTE.match(url)
    return match["path"].strip("/").removesuffix(".git") if match else None


def host_of_remote(url: str) -> str | None:
    match = _REMOTE.match(url)
    return (match["host"] or match["server"]).partition(":")[0].lower() if match else None
