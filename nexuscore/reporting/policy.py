"""Ask the server for a task's policy, and report a run that it has paused."""

import contextlib
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nexuscore.core.retry.policy import NO_POLICY, ProjectPolicy
from nexuscore.foreign_json import count, dollars, mapping, text
from nexuscore.redaction import Redactor
from nexuscore.reporting.client import Client, ServerError
from nexuscore.reporting.recorder import Recorder, new_run_id
from nexuscore.reporting.run_state import RunState
from nexuscore.reporting.sender import Receipt
from nexuscore.reporting.settings import Settings
from nexuscore.taxonomy import ERROR_CLASSES

_WAIT_S = 0.25
# The task is paused, so waiting for this answer delays no work.
_CLAIM_WAIT_S = 10


class RunPausedError(Exception):
    """The project's policy has paused this task. `until` is an ISO 8601 time, or None."""

    def __init__(self, reason: str, until: str | None = None) -> None:
        super().__init__(f"{reason} Paused until {until or 'someone resumes it'}.")
        self.reason, self.until = reason, until


@dataclass(frozen=True)
class Answer:
    policy: ProjectPolicy = NO_POLICY
    pause: RunPausedError | None = None
    is_trial: bool = False
    is_run_id_taken: bool = False

    @property
    def details(self) -> dict[str, Any]:
        """What the run records of it."""
        applied = {**vars(self.policy), "trial": self.is_trial}
        stated = {name: value for name, value in applied.items() if value}
        return {"policy": stated} if stated else {}


def ask_policy(task: str | None, run_id: str) -> Answer:
    """A server that is slow, away or too old has no policy. Nothing is cached."""
    settings = Settings.from_environment()
    if not settings.url:
        return Answer()
    safe_task = Redactor.from_environment()(str(task or ""))
    names = {"task": safe_task.encode(errors="replace").decode(), "run_id": run_id}
    document = _fetch(settings, names)
    stated = mapping(document.get("class_limits")).items()
    limits = {name: n for name, n in stated if name in ERROR_CLASSES and count(n) is not None}
    policy = ProjectPolicy(limits, dollars(document.get("base_delay")))
    if not (paused := mapping(document.get("paused"))):
        return Answer(policy)
    if paused.get("trial_due") and _claim_trial(settings, names):
        return Answer(policy, is_trial=True)
    pause = RunPausedError(_line(paused.get("reason")) or "", _line(paused.get("until")))
    is_taken = paused.get("run_id_taken") or RunState(settings, run_id).history()
    return Answer(policy, pause, is_run_id_taken=bool(is_taken))


def report_pause(answer: Answer, run_id: str, fields: Mapping[str, Any]) -> Receipt:
    """A run that already has the id is left as it is."""
    recorder = Recorder(new_run_id() if answer.is_run_id_taken else run_id, **fields)
    return recorder.finish("skipped", details={"paused": str(answer.pause)})


def _fetch(settings: Settings, names: Mapping[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    wait_s = _WAIT_S
    with contextlib.suppress(ValueError):
        wait_s = dollars(float(os.environ.get("NEXUS_POLICY_TIMEOUT_SEC", ""))) or wait_s

    def ask() -> None:
        with contextlib.suppress(ServerError, UnicodeError):
            found.update(Client(settings, timeout_s=wait_s).get("policy", names))

    # A socket's timeout would bound neither a look-up of the name nor a trickle of bytes.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(wait_s)
    return dict(found)


def _claim_trial(settings: Settings, names: Mapping[str, str]) -> bool:
    with contextlib.suppress(ServerError):
        answer = Client(settings, timeout_s=_CLAIM_WAIT_S).post("policy/trial", names)
        return answer.get("granted") is True
    return False


def _line(value: object) -> str | None:
    """The server's text must not steer a terminal."""
    said = text(value)
    return said and "".join(c if c.isprintable() else " " for c in said[:1000])
