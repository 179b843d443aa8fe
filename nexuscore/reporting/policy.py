"""Ask the server for a task's policy."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nexuscore.core.retry.policy import NO_POLICY, ProjectClasses, ProjectPolicy
from nexuscore.diagnosis import Rule, RuleError, parse_rules
from nexuscore.foreign_json import count, dollars, mapping, text
from nexuscore.redaction import Redactor
from nexuscore.reporting.client import Client, ServerError, keep_trying
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.sender import Waiting, in_background
from nexuscore.reporting.settings import Settings
from nexuscore.taxonomy import ERROR_CLASSES
from nexuscore.text import printable

# The task is paused, so waiting for this answer delays no work.
_CLAIM_WAIT_S = 10
_LONGEST_RESTART_S = 30


class RunPausedError(Exception):
    """The project's policy has paused this task. `until` is an ISO 8601 time, or None."""

    def __init__(self, reason: str, until: str | None = None) -> None:
        super().__init__(f"{reason} Paused until {until or 'someone resumes it'}.")
        self.reason, self.until = reason, until
        self.url: str | None = None
        """The page of the run that was skipped."""


@dataclass(frozen=True)
class Answer:
    policy: ProjectPolicy = NO_POLICY
    pause: RunPausedError | None = None
    is_trial: bool = False
    is_run_id_taken: bool = False
    trouble: str | None = None
    """Why no answer came."""

    @property
    def details(self) -> dict[str, Any]:
        """What the run records of it."""
        applied = {**vars(self.policy), "classes": None, "trial": self.is_trial}
        stated = {name: value for name, value in applied.items() if value}
        return {"policy": stated} if stated else {}


def ask_policy(settings: Settings, task: object, run_id: str, waiting: Waiting) -> Answer:
    """Nothing is cached, so that a resumed task starts at once."""
    if not settings.url:
        return Answer()
    redact = Redactor.from_environment().knowing(settings.token)
    names = {"task": redact(str(task or "")), "run_id": run_id}
    names = {name: value.encode(errors="replace").decode() for name, value in names.items()}
    document = _fetch(settings, names, waiting)
    if isinstance(document, str):
        return Answer(trouble=printable(redact(document)))
    policy = _policy_in(document)
    if not (paused := mapping(document.get("paused"))):
        return Answer(policy)
    if paused.get("trial_due") and _claim_trial(settings, names):
        return Answer(policy, is_trial=True)
    pause = RunPausedError(_line(paused.get("reason")) or "", _line(paused.get("until")))
    return Answer(policy, pause, is_run_id_taken=bool(paused.get("run_id_taken")))


def _policy_in(document: Mapping[str, Any]) -> ProjectPolicy:
    """What this runner cannot read is left out."""

    def by_class(name: str, read: Callable[[object], Any]) -> dict[str, Any]:
        stated = mapping(document.get(name)).items()
        return {key: n for key, n in stated if key in ERROR_CLASSES and read(n) is not None}

    rules: Sequence[Rule] = ()
    with contextlib.suppress(RuleError):
        rules = parse_rules(text(document.get("rules")) or "")
    corrections = mapping(document.get("corrections")).items()
    classes = ProjectClasses(rules, {k: v for k, v in corrections if text(v) in ERROR_CLASSES})
    limits, delays = by_class("class_limits", count), by_class("class_delays", dollars)
    return ProjectPolicy(limits, dollars(document.get("base_delay")), delays, classes)


def _fetch(settings: Settings, names: Mapping[str, str], waiting: Waiting) -> dict[str, Any] | str:
    """The policy, or why it did not come."""
    wait_s = settings.policy_wait_s
    found: list[dict[str, Any] | str] = [f"{settings.server} did not answer within {wait_s:g} s"]
    once = partial(Client(settings, timeout_s=wait_s).get, "policy", names)
    deadline = time.monotonic() + wait_s
    # Reports that still wait show that the server has been away for longer than a restart takes.
    is_away = Outbox(settings).own.has_older_than(time.time_ns() - _LONGEST_RESTART_S * 10**9)

    def ask() -> None:
        try:
            found.append(once() if is_away else keep_trying(once, deadline))
        except ServerError as error:
            found.append(str(error))

    waiting.until(in_background(ask).wait, wait_s)
    return found[-1]


def _claim_trial(settings: Settings, names: Mapping[str, str]) -> bool:
    with contextlib.suppress(ServerError):
        answer = Client(settings, timeout_s=_CLAIM_WAIT_S).post("policy/trial", names)
        return answer.get("granted") is True
    return False


def _line(value: object) -> str | None:
    """The server's text must not steer a terminal."""
    said = text(value)
    return said and printable(said[:1000])
