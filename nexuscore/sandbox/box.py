"""Prepare a command to run in the sandbox, and check afterwards that it kept to the policy."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from nexuscore.core.errors import SandboxExecutionError, SandboxSecurityError
from nexuscore.diagnosis import Diagnosis
from nexuscore.diagnosis.result import MAX_CAUSE_CHARS
from nexuscore.evidence.truncate import Captured
from nexuscore.process.run import CANNOT_EXECUTE, NOT_FOUND, Command, Exit
from nexuscore.redaction import redact_sensitive_text
from nexuscore.sandbox.bubblewrap import INSIDE, View, launcher
from nexuscore.sandbox.policy import SandboxPolicy, protected_in, sandbox_environment
from nexuscore.sandbox.secret_files import stand_ins
from nexuscore.sandbox.tools import Tools
from nexuscore.supervisor.options import StageOptions
from nexuscore.supervisor.result import OWN_RULE, AttemptResult
from nexuscore.supervisor.stage import Stage

FAILED = SandboxExecutionError.error_class
VIOLATION = SandboxSecurityError.error_class
OVER_LIMIT = "runner.sandbox_limit"
NOT_STARTED = "runner.not_started"

_REFUSED_WRITE = re.compile(r"read-only file system|resource busy", re.IGNORECASE)
# All that `python -m pytest` prints where pytest is not installed.
_NO_MODULE = re.compile(r".*python[\d.]*: No module named \S+\s*")
_MAX_NOTES_CHARS = 64 * 1024

Argv = str | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True, kw_only=True)
class Box:
    """A command, or a line for the shell, and the one `folder` that it may write to.

    With `seen_at`, the folder shows in place of that one, of which only `lent` stays, read-only.
    """

    cmd: Argv
    folder: Path
    policy: SandboxPolicy
    isolated: bool
    timeout_s: float | None
    env: Mapping[str, str] = field(default_factory=dict)
    subfolder: Path = Path()
    seen_at: Path | None = None
    lent: Sequence[Path] = ()

    @contextmanager
    def stage(self, name: str) -> Iterator[Stage]:
        """A stage that is never retried and passes on no output."""
        with tempfile.TemporaryDirectory(prefix="nexus-sandbox-") as private:
            notes = Path(private, "notes").resolve()
            notes.touch()
            yield Stage(
                commands=[self._command(notes)],
                name=name,
                options=StageOptions(kind="sandbox", max_retries=0),
                echo="none",
                review=_PolicyCheck(self, notes).review,
            )

    @property
    def words(self) -> list[str]:
        if not isinstance(self.cmd, str):
            return [os.fspath(word) for word in self.cmd]
        lexer = shlex.shlex(self.cmd, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with suppress(ValueError):
            return list(lexer)
        return self.cmd.split()

    @property
    def place(self) -> Path:
        """The folder's path, as the command sees it."""
        return self.seen_at if self.seen_at and self.isolated else self.folder

    def tools(self) -> Tools:
        return Tools(self.words, (self.seen_at or self.folder) / self.subfolder, self._env())

    def _env(self) -> dict[str, str]:
        return sandbox_environment(self.policy.pass_env) | dict(self.env)

    def _command(self, notes: Path) -> Command:
        argv = ["/bin/sh", "-c", self.cmd] if isinstance(self.cmd, str) else self.words
        env = self._env() | {"NEXUS_SANDBOX_NOTES": str(notes)}
        if self.policy.forbidden_modules:
            shutil.copyfile(INSIDE / "import_guard.py", notes.with_name("sitecustomize.py"))
            search_path = filter(None, [str(notes.parent), env.get("PYTHONPATH")])
            env["PYTHONPATH"] = os.pathsep.join(search_path)
            env["NEXUS_SANDBOX_FORBIDDEN"] = " ".join(self.policy.forbidden_modules)
            env["NEXUS_SANDBOX_FOLDER"] = str(self.place)
        command = Command(argv, self.folder / self.subfolder, env, self.timeout_s)
        if not self.isolated:
            return command
        view = self._view(Path(env["HOME"]), notes)
        return replace(command, launcher=launcher(view, self.place / self.subfolder, self.policy))

    def _view(self, home: Path, notes: Path) -> View:
        view = View(home)
        view.mount(self.folder, self.place, writable=True)
        for path in protected_in(self.folder, self.policy):
            if (real := path.resolve()).is_relative_to(self.folder) and real.exists():
                view.mount(real, self.place / real.relative_to(self.folder))
        for path in self.lent:
            view.mount(path, path)
        tools = self.tools()
        readable = [Path(path).expanduser().absolute() for path in self.policy.readable_paths]
        wanted = [path for path in tools.paths(self.place) if not view.is_secret(path)] + readable
        for path in wanted:
            # An environment may have been installed through a link to the folder.
            for alias in (path, *path.parents):
                if self.seen_at and alias != self.place and _leads_to(alias, self.place):
                    view.link(alias, self.place)
        view.show(wanted)
        projects = [*tools.sources(self.place), *readable]
        shown = [self.folder, *self.lent, *filter(view.shows, projects)]
        self._cover_secrets(view, shown, allowed=readable, private=notes.parent)
        view.mount(notes.parent, notes.parent)
        view.mount(notes, notes, writable=True)
        return view

    def _cover_secrets(
        self, view: View, folders: list[Path], *, allowed: list[Path], private: Path
    ) -> None:
        named = {path.resolve() for path in allowed}
        # A file of the user's own folder is allowed in its copy too.
        named |= {self.folder / p.relative_to(self.place) for p in named if self.place in p.parents}
        for number, (file, text) in enumerate(stand_ins(folders).items()):
            if file not in named:
                (stand_in := private / f"stand-in-{number}").write_text(text, "utf-8")
                view.cover(file, stand_in)


class _PolicyCheck:
    """Finds violations and broken limits, which the output alone would not prove."""

    def __init__(self, box: Box, notes: Path) -> None:
        self._box = box
        self._notes = notes
        self._protected = self._identities()

    def review(self, result: AttemptResult, found: Diagnosis | None) -> Diagnosis | None:
        broken = self._broken(result.exit, result.stdout, result.stderr)
        return broken or (found and _as_execution(found))

    def _broken(self, exit: Exit, stdout: Captured, stderr: Captured) -> Diagnosis | None:
        notes = self._take_notes()
        if violation := notes.get("violation") or self._touched(f"{stdout.text}\n{stderr.text}"):
            return _found(VIOLATION, violation, "runner.sandbox_policy")
        if "limit" in notes:
            return _found(FAILED, notes["limit"], OVER_LIMIT)
        last_line = stderr.text.rstrip().rpartition("\n")[2]
        never_began = self._box.isolated and "started" not in notes and exit.code == 1
        no_module = exit.code == 1 and not stdout.text and _NO_MODULE.fullmatch(stderr.text)
        if last_line and (never_began or no_module or exit.code in (NOT_FOUND, CANNOT_EXECUTE)):
            return _found("setup", last_line, NOT_STARTED)
        return None

    def _take_notes(self) -> dict[str, str]:
        with self._notes.open("r+", errors="replace") as file:
            lines = file.read(_MAX_NOTES_CHARS).splitlines()
            file.truncate(0)
        return dict(line.partition(": ")[::2] for line in reversed(lines))

    def _touched(self, output: str) -> str | None:
        """A mount keeps a path from changing, but not from being made, or moved with its parent."""
        for path, _ in sorted(self._identities().items() ^ self._protected.items()):
            return f"The command changed the protected path {path}"
        for line in filter(_REFUSED_WRITE.search, output.splitlines()):
            for path in self._protected:
                if re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", line):
                    return f"The command tried to change the protected path {path}"
        return None

    def _identities(self) -> dict[str, tuple[int, int]]:
        """Without mounts, the time of a change is all that tells of it."""
        box = self._box
        found = {path: path.lstat() for path in protected_in(box.folder, box.policy)}
        return {
            str(path.relative_to(box.folder)): (
                info.st_ino,
                0 if box.isolated or path.is_dir() else info.st_ctime_ns,
            )
            for path, info in found.items()
        }


def _leads_to(link: Path, target: Path) -> bool:
    return os.path.realpath(link) == str(target)


def _as_execution(diagnosis: Diagnosis) -> Diagnosis:
    """Any failure that is not transient is the code's own, even if it mentions a violation."""
    is_passing = diagnosis.retryable and diagnosis.error_class != "invalid_output"
    is_ours = diagnosis.rule.startswith(OWN_RULE)
    return diagnosis if is_passing or is_ours else replace(diagnosis, error_class=FAILED)


def _found(error_class: str, cause: str, rule: str) -> Diagnosis:
    return Diagnosis(error_class, redact_sensitive_text(cause)[:MAX_CAUSE_CHARS], rule)
