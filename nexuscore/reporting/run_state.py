"""The local state of a run, so that using its id again adds to the run."""

import contextlib
import hashlib
import json
import secrets
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from nexuscore.files import (
    locked,
    make_private_folder,
    remove_older,
    write_state,
)
from nexuscore.reporting.settings import Settings
from nexuscore.reporting.wire import DEFAULT_STAGE

_TALLY = ("retry_count", "last_error_class", "error_summary")

_KEEP_S = 30 * 24 * 3600
_RUNS_PER_SWEEP = 200


@dataclass
class _Entry:
    revision: int = 0
    calls: dict[str, int] = field(default_factory=dict)
    histories: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The run's start and tally, by token: the same id may name other runs in other projects."""


class RunState:
    """Hands out call numbers and revisions. It works from memory when the disk does not."""

    def __init__(self, settings: Settings, run_id: str) -> None:
        name = hashlib.sha256(run_id.encode()).hexdigest()[:32]
        self._path = settings.state_dir / "runs" / "v1" / f"{name}.json"
        self._fingerprint = settings.fingerprint
        self._entry = _Entry()
        if secrets.randbelow(_RUNS_PER_SWEEP) == 0:
            with contextlib.suppress(OSError):
                remove_older(self._path.parent, "*", age_s=_KEEP_S)

    def learn(self, stored: dict[str, Any]) -> None:
        """Continue from the run as the server has it."""
        with self._editing() as entry:
            entry.revision = max(entry.revision, stored.get("revision") or 0)
            if entry.revision == stored.get("revision") or self._fingerprint not in entry.histories:
                details = stored.get("details") or {}
                history = {name: details.get(name) for name in _TALLY}
                entry.histories[self._fingerprint] = history | {
                    "started_at": stored.get("started_at")
                }
            for attempt in stored.get("attempts") or ():
                stage = attempt.get("stage") or DEFAULT_STAGE
                entry.calls[stage] = max(entry.calls.get(stage, 0), attempt.get("call") or 1)

    def history(self) -> dict[str, Any]:
        """The `started_at` and the tally that earlier uses of the run id left, if any."""
        self._load()
        return self._entry.histories.get(self._fingerprint, {})

    def next_call(self, stage: str) -> int:
        with self._editing() as entry:
            entry.calls[stage] = entry.calls.get(stage, 0) + 1
            return entry.calls[stage]

    def next_revision(self, history: dict[str, Any]) -> int:
        """The revision of a report, whose redacted `history` is kept for later uses."""
        with self._editing() as entry:
            entry.histories[self._fingerprint] = history
            entry.revision = max(entry.revision + 1, time.time_ns() // 1_000_000)
            return entry.revision

    @contextlib.contextmanager
    def _editing(self) -> Iterator[_Entry]:
        """Other processes may be working on the same run, so each change starts from the disk."""
        with contextlib.suppress(OSError):
            make_private_folder(self._path.parent)
        with locked(self._path.parent, wait_s=0.5):
            self._load()
            yield self._entry
            with contextlib.suppress(OSError):
                write_state(self._path, json.dumps(asdict(self._entry)).encode())

    def _load(self) -> None:
        try:
            entry, saved = self._entry, _Entry(**json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return
        entry.revision = max(entry.revision, saved.revision)
        entry.histories = saved.histories | {
            key: own for key, own in entry.histories.items() if key == self._fingerprint
        }
        for stage, call in saved.calls.items():
            entry.calls[stage] = max(entry.calls.get(stage, 0), call)
