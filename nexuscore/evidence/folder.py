"""The files that keep a run's failed attempts on the machine that made them."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nexuscore.files import locked, write_private
from nexuscore.lazy import regex
from nexuscore.redaction import Redactor

DEFAULT_ROOT = Path(".nexus/evidence")
INDEX = "evidence.json"
SCHEMA_VERSION = 1

_UNSAFE = regex(r"[^\w.-]|^[.-]")
# A stage named "a-call-2" must not write over the second call of a stage named "a".
_LIKE_A_CALL = regex(r"-call-\d+$")
_MAX_NAME_BYTES = 100

_FACTS = ("invocation", "command", "model", "exit_code", "action", "finished_at")
_ERROR_FACTS = ("class", "message", "rule", "stream", "line")

_Entries = dict[str, list[dict[str, Any]]]


class EvidenceFolder:
    """`ROOT/<task>/<run>/`, which is made when the first failure is written.

    What is written must already be redacted. Without a `root`, the folder lies under
    `.nexus/evidence` in the folder `beside`, and ignores itself in Git.
    """

    def __init__(self, root: Path | None, *, task: str, run_id: str, beside: Path = Path()) -> None:
        task = Redactor.from_environment()(task)
        self._ignores_itself = root is None
        root = root or beside / DEFAULT_ROOT
        self.root = root
        # The working folder may have been removed, which must not stop the command.
        with suppress(FileNotFoundError):
            self.root = root.absolute()
        self._identity = {"schema_version": SCHEMA_VERSION, "task": task, "run_id": run_id}
        self.shown = root / safe_name(task) / safe_name(run_id)
        """The path as the user gave it, which may be relative."""
        self.path = self.root / self.shown.relative_to(root)
        self.has_attempts = False
        self.problem: str | None = None
        """Why an attempt could not be kept."""

    def keep(self, attempt: Mapping[str, Any]) -> None:
        """Keep a failed attempt of a report, in place of what its stage left before a resume."""
        try:
            self._make()
            self._forget(attempt["stage"], but=attempt.get("invocation"))
            self._write(attempt)
            self.has_attempts = True
        except OSError as error:
            self.problem = f"could not keep evidence in {self.shown}: {error.strerror or error}"

    def save(self, name: str, data: bytes) -> Path:
        """Keep a file that is not a log, and return its path as shown. May raise `OSError`."""
        self._make()
        write_private(self.path / name, [data])
        return self.shown / name

    def _write(self, attempt: Mapping[str, Any]) -> None:
        identity = {name: attempt[name] for name in ("stage", "call", "number")}
        stage, call, number = identity.values()
        stem = safe_name(stage) + (f"-call-{call}" if call > 1 else "") + f"-attempt-{number}"
        refs = [identity | self._write_log(stem, log) for log in attempt.get("logs", ())]
        facts = {name: attempt[name] for name in _FACTS if name in attempt}
        facts["error"] = {name: attempt["error"].get(name) for name in _ERROR_FACTS}
        with self._editing_index() as index:
            for key, entries in (("attempts", [identity | facts]), ("log_refs", refs)):
                others = [entry for entry in index[key] if not identity.items() <= entry.items()]
                index[key] = others + entries

    def _forget(self, stage: str, *, but: str | None) -> None:
        """Remove what other invocations left of a stage."""
        with self._editing_index() as index:
            old = {
                (each.get("stage"), each.get("call"))
                for each in index["attempts"]
                if each.get("stage") == stage and each.get("invocation") != but
            }

            def is_old(entry: Mapping[str, Any]) -> bool:
                return (entry.get("stage"), entry.get("call")) in old

            old_refs = list(filter(is_old, index["log_refs"]))
            index |= {key: [entry for entry in index[key] if not is_old(entry)] for key in index}
        for ref in old_refs:
            (self.path / Path(str(ref.get("path"))).name).unlink(missing_ok=True)

    def note_status(self, status: str) -> None:
        """Say how the run ended, if it left evidence and the disk allows."""
        if (self.path / INDEX).exists():
            with suppress(OSError), self._editing_index(status=status):
                pass

    def _make(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._ignores_itself and not (self.root / ".gitignore").exists():
            write_private(self.root / ".gitignore", [b"*\n"])
        for folder in (self.path.parent, self.path):
            folder.mkdir(mode=0o700, exist_ok=True)
            if folder.is_symlink():
                raise OSError(f"{folder} is a link, which could lead out of the evidence folder")

    def _write_log(self, stem: str, log: Mapping[str, Any]) -> dict[str, Any]:
        name, data = f"{stem}.{log['stream']}.log", log["text"].encode()
        write_private(self.path / name, [data])
        facts = {key: log[key] for key in ("stream", "original_bytes", "truncated")}
        return {"path": name, "bytes": len(data)} | facts

    @contextmanager
    def _editing_index(self, **facts: str) -> Iterator[_Entries]:
        """Stages of one run may fail at the same time, in separate processes."""
        with locked(self.root, wait_s=10):
            index = self._read_index()
            yield index
            text = json.dumps(self._identity | facts | index, indent=2, ensure_ascii=False)
            write_private(self.path / INDEX, [f"{text}\n".encode(errors="replace")])

    def _read_index(self) -> _Entries:
        """The index's entries. A missing or damaged index has none."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            index = json.loads((self.path / INDEX).read_bytes())
            return {key: [dict(entry) for entry in index[key]] for key in ("attempts", "log_refs")}
        return {"attempts": [], "log_refs": []}


def safe_name(name: str) -> str:
    """One harmless path component. A name that had to change gains a hash, to stay distinct."""
    safe = _UNSAFE.sub("_", name).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    if safe and safe == name and not _LIKE_A_CALL.search(name):
        return name
    return f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}".lstrip("-")
