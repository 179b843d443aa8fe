"""Reports on disk, from before they are sent until the server has them.

    outbox/v1/FINGERPRINT/destination.json    the server, the project once known, any pause
    outbox/v1/FINGERPRINT/waiting/*.json      a report each, named in order of age
    outbox/v1/FINGERPRINT/refused/*.json      what the server will not take, beside a .reason

Each token has a queue of its own, so that no report can reach another project than its own.
"""

import contextlib
import json
import secrets
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from nexuscore.files import make_private_folder, write_state
from nexuscore.reporting.settings import Settings


@dataclass(frozen=True)
class Destination:
    server: str = ""
    project_uid: str | None = None
    not_before: float = 0.0
    """The epoch second until which the server asked to be left alone."""


@dataclass(frozen=True)
class Queue:
    """The reports that were made with one token."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def destination(self) -> Destination:
        try:
            return Destination(**json.loads((self.folder / "destination.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return Destination()

    def note(self, **changes: Any) -> None:
        """Change what is known of the destination, if the disk allows."""
        known = self.destination()
        if (changed := replace(known, **changes)) != known:
            with contextlib.suppress(OSError):
                write_state(self.folder / "destination.json", json.dumps(asdict(changed)).encode())

    def put(self, report: bytes) -> Path:
        path = self.folder / "waiting" / f"{time.time_ns()}-{secrets.token_hex(4)}.json"
        write_state(path, report, durable=True)
        return path

    def waiting(self) -> list[Path]:
        return _reports_in(self.folder / "waiting")

    def has_older_than(self, moment_ns: int) -> bool:
        """Whether a report that was queued before that moment still waits."""
        return any(path.name < str(moment_ns) for path in self.waiting()[:1])

    def refused(self) -> list[Path]:
        return _reports_in(self.folder / "refused")

    def take(self, path: Path) -> None:
        """Move a report here, from another queue or from among the refused."""
        make_private_folder(self.folder / "waiting")
        with contextlib.suppress(FileNotFoundError):
            path.replace(self.folder / "waiting" / path.name)
        path.with_suffix(".reason").unlink(missing_ok=True)


class Outbox:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.folder = settings.state_dir / "outbox" / "v1"
        self.own = Queue(self.folder / settings.fingerprint)

    def put(self, report: bytes) -> Path:
        path = self.own.put(report)
        self.own.note(server=self.settings.server)
        return path

    def others(self) -> list[Queue]:
        """The queues of other tokens that have reports waiting."""
        with contextlib.suppress(OSError):
            queues = map(Queue, sorted(self.folder.iterdir()))
            return [queue for queue in queues if queue != self.own and queue.waiting()]
        return []

    def inherit(self, project_uid: str) -> None:
        """Take over the reports that earlier tokens of this project left for this server."""
        for queue in self.others():
            destination = queue.destination()
            if (destination.server, destination.project_uid) == (self.settings.server, project_uid):
                self.adopt(queue)

    def adopt(self, queue: Queue) -> None:
        for path in queue.waiting():
            self.own.take(path)


def set_aside(path: Path, reason: str) -> Path:
    """Move a waiting report to where it is kept but not sent."""
    target = path.parent.with_name("refused") / path.name
    make_private_folder(target.parent)
    path.replace(target)
    write_state(target.with_suffix(".reason"), f"{reason}\n".encode(errors="replace"))
    return target


def _reports_in(folder: Path) -> list[Path]:
    try:
        return sorted(folder.glob("*.json"))
    except OSError:
        return []
