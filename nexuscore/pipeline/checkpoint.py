"""What an unfinished pipeline keeps, outside the working tree, so that it can be resumed."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from nexuscore.evidence.folder import safe_name
from nexuscore.files import locked, make_private_folder, write_state
from nexuscore.pipeline.worktree import Worktree
from nexuscore.reporting.settings import Settings

_STATE = "state.json"
_KEEP_S = 30 * 24 * 3600


class Checkpoint(BaseModel):
    model_config = ConfigDict(defer_build=True)

    file: Path
    run_id: str
    task: str
    cwd: Path
    evidence_dir: Path | None = None
    worktree: Worktree | None = None
    finished: list[str] = []
    """The stages that succeeded or were skipped."""
    changed: set[str] = set()
    """The paths that its passes changed in place. Digests, since a path need not be text."""

    @property
    def folder(self) -> Path:
        return _runs_of(self.file) / _digest(self.run_id)

    @property
    def outputs(self) -> Path:
        return self.folder / "outputs"

    def output_of(self, stage: str) -> Path:
        return self.outputs / safe_name(stage)

    def note_changes(self, paths: set[str]) -> int:
        """Return how many files all passes have changed between them."""
        self.changed |= set(map(_digest, paths))
        return len(self.changed)

    def save(self) -> None:
        write_state(self.folder / _STATE, self.model_dump_json().encode())

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes off this run, and drop the output of any stage not yet finished."""
        make_private_folder(self.outputs)
        with locked(self.folder, wait_s=0) as is_ours:
            if not is_ours:
                raise ValueError(f"the run {self.run_id} is still going on in another process")
            for stale in set(self.outputs.iterdir()) - set(map(self.output_of, self.finished)):
                stale.unlink()
            yield


def unfinished(file: Path, run_id: str | None) -> Checkpoint:
    """The run of `file` with that id, or else its latest that did not succeed."""
    states = _runs_of(file).glob(f"{'*' if run_id is None else _digest(run_id)}/{_STATE}")
    if latest := max(states, key=lambda state: state.stat().st_mtime_ns, default=None):
        try:
            return Checkpoint.model_validate_json(latest.read_bytes())
        except ValueError:
            raise ValueError(f"cannot resume, as {latest} is damaged") from None
    which = "no unfinished run" + ("" if run_id is None else f" {run_id}")
    raise ValueError(f"nothing to resume: this machine has {which} of {file}")


def forget_abandoned() -> None:
    for state in _root().glob(f"*/*/{_STATE}"):
        with suppress(OSError):
            if state.stat().st_mtime < time.time() - _KEEP_S:
                shutil.rmtree(state.parent)


def _root() -> Path:
    return Settings.from_environment().state_dir / "pipelines" / "v1"


def _runs_of(file: Path) -> Path:
    return _root() / _digest(str(file.resolve()))


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
