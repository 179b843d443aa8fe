"""Decide what follows a failure: retry, fail over, skip or abort. Default timeouts."""

import math
import os
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from nexuscore.diagnosis import Diagnosis, Rule
from nexuscore.taxonomy import ERROR_CLASSES, Action, Kind

KILLED = "it was killed, perhaps half-way through a change"
CAPPED = "the project's policy allows no further retry of this class"

_FORBIDDEN = "sandbox_security"
# Doubling further would overflow a float, long after any wait has reached `max_delay`.
_MAX_DOUBLINGS = 64
# Clocks differ, and a provider may lift a limit a little late.
_RESET_MARGIN_S = 3
_TIMEOUT_SETTINGS = {
    "llm": ("NEXUS_LLM_TIMEOUT_SEC", "0"),
    "agent": ("NEXUS_LLM_TIMEOUT_SEC", "0"),
    "sandbox": ("NEXUS_SANDBOX_TIMEOUT_SEC", "300"),
}


@dataclass(frozen=True)
class ProjectClasses:
    """How a project classes failures: by its own rules, and by the corrections of its people."""

    rules: Sequence[Rule] = ()
    corrections: Mapping[str, str] = field(default_factory=dict)
    """Classes, by the key of the failure group."""

    def by_rules(self, found: Diagnosis) -> Diagnosis:
        """For an exception. A process's whole output is diagnosed with the rules."""
        rule = next((rule for rule in self.rules if rule.matches(found.cause)), None)
        if not rule or found.error_class == _FORBIDDEN:
            return found
        return replace(found, error_class=rule.error_class, rule=rule.name)

    def corrected(self, found: Diagnosis, reported_cause: str | None = None) -> Diagnosis:
        if not self.corrections or found.error_class == _FORBIDDEN:
            return found
        # Its patterns take a while to compile, and most runs never fail.
        from nexuscore.diagnosis.grouping import group_of

        key = group_of(found.error_class, reported_cause or found.cause).key
        if (error_class := self.corrections.get(key, found.error_class)) == found.error_class:
            return found
        was = found.error_class, found.rule
        return replace(found, error_class=error_class, rule="", corrected_from=was)


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    """How often and how patiently to retry. All times are seconds.

    A class named in `class_limits` has that many retries of its own; the other classes share
    `max_retries`. Nothing is started after `deadline`, which counts from the first attempt.
    A spent quota is retried if it resets within `wait_for_reset`. `class_caps` can only end the
    retries of a class sooner. `class_delays` replace `base_delay` for their classes.
    """

    max_retries: int = 2
    base_delay: float = 1.0
    max_delay: float = 120.0
    jitter: float = 0.25
    class_limits: Mapping[str, int] = field(default_factory=dict)
    deadline: float | None = None
    retry_timeouts: bool = False
    wait_for_reset: float = 0.0
    class_caps: Mapping[str, int] = field(default_factory=dict)
    class_delays: Mapping[str, float] = field(default_factory=dict)
    classes: ProjectClasses = ProjectClasses()

    def __post_init__(self) -> None:
        for name in ("max_retries", "base_delay", "max_delay", "jitter", "wait_for_reset"):
            _check_amount(name, getattr(self, name))
        if self.deadline is not None:
            _check_amount("deadline", self.deadline)
        for option in ("class_limits", "class_delays"):
            for name, amount in getattr(self, option).items():
                _check_class(option, name)
                _check_amount(f"{option}[{name!r}]", amount)


@dataclass(frozen=True)
class ProjectPolicy:
    """What a project asks of its runners. It can limit retries, lengthen waits and name classes."""

    class_limits: Mapping[str, int] = field(default_factory=dict)
    base_delay: float | None = None
    class_delays: Mapping[str, float] = field(default_factory=dict)
    classes: ProjectClasses = ProjectClasses()

    def applied_to(self, own: RetryPolicy) -> RetryPolicy:
        """A limit or a wait that the caller chose overrides the project's."""
        caps = {name: n for name, n in self.class_limits.items() if name not in own.class_limits}
        if own.base_delay == RetryPolicy.base_delay:
            base_delay = max(own.base_delay, self.base_delay or 0)
            longer = {name: s for name, s in self.class_delays.items() if s > base_delay}
            own = replace(own, base_delay=base_delay, class_delays=longer | {**own.class_delays})
        return replace(own, class_caps=caps, classes=self.classes)

    def unless_chosen(self, base_delay: float | None) -> "ProjectPolicy":
        """For a caller that can tell a chosen wait from the default, even if they are equal."""
        return self if base_delay is None else replace(self, base_delay=None, class_delays={})


NO_POLICY = ProjectPolicy()


@dataclass(frozen=True)
class Failure:
    """A failed attempt.

    `killed` means that Nexus ended the process at its timeout. `retryable` overrules the class,
    for a caller that knows better. An `obstacle` says why no retry is possible, whatever the class.
    """

    diagnosis: Diagnosis
    killed: bool = False
    retryable: bool | None = None
    obstacle: str | None = None


Verdict = Failure | Literal["cancelled"] | None
"""How an attempt that returned is judged. None is a success."""


@dataclass(frozen=True)
class Decision:
    """What follows a failure. `reason` says why it is not a retry, in words for a person."""

    action: Action
    wait_s: float = 0.0
    reason: str = ""

    @property
    def continues(self) -> bool:
        return self.action in ("retry", "failover")


def decide(
    failure: Failure,
    policy: RetryPolicy,
    retried: Sequence[str] = (),
    *,
    elapsed_s: float = 0.0,
    has_fallback: bool = False,
    optional: bool = False,
    chance: float = 0.0,
) -> Decision:
    """Decide what follows `failure`, given the classes already `retried` in this call.

    `chance`, from 0 to 1, is how much of the jitter to add.
    """
    if failure.diagnosis.error_class == _FORBIDDEN:
        return Decision("abort", reason="a security violation ends the run")
    left_s = math.inf if policy.deadline is None else policy.deadline - elapsed_s
    first_s = policy.class_delays.get(failure.diagnosis.error_class, policy.base_delay)
    backoff_s = first_s * 2 ** min(len(retried), _MAX_DOUBLINGS)
    backoff_s = min(backoff_s * (1 + policy.jitter * chance), policy.max_delay)
    wait_s = max(backoff_s, failure.diagnosis.retry_after_s or 0.0)

    reason = (
        failure.obstacle
        or why_not_retryable(failure, policy)
        or _why_no_retries_left(failure, policy, retried)
    )
    if _resets_in_time(failure.diagnosis, policy):
        wait_s = (failure.diagnosis.retry_after_s or 0) + _RESET_MARGIN_S * (1 + chance)
    elif not reason and wait_s > policy.max_delay:
        reason = f"the provider asks for {wait_s:g} s, more than the limit of {policy.max_delay:g}"
    if not reason and wait_s >= left_s:
        reason = "a retry would start after the deadline"
    if not reason:
        return Decision("retry", wait_s)
    if has_fallback and left_s > 0:
        return Decision("failover", reason=reason)
    return Decision("skip" if optional else "abort", reason=reason)


def jitter_chance() -> float:
    # Not the shared generator: a seeded program's numbers must not depend on failures.
    return random.SystemRandom().random()


def why_not_retryable(failure: Failure, policy: RetryPolicy) -> str | None:
    if failure.killed:
        return None if policy.retry_timeouts else KILLED
    retryable = failure.diagnosis.retryable if failure.retryable is None else failure.retryable
    if retryable or _resets_in_time(failure.diagnosis, policy):
        return None
    return "retrying cannot help"


def _resets_in_time(diagnosis: Diagnosis, policy: RetryPolicy) -> bool:
    wait_s = diagnosis.retry_after_s
    is_stated = diagnosis.error_class == "quota" and wait_s is not None
    return is_stated and 0 < policy.wait_for_reset >= (wait_s or 0)


def _why_no_retries_left(
    failure: Failure, policy: RetryPolicy, retried: Sequence[str]
) -> str | None:
    error_class = failure.diagnosis.error_class
    if error_class in policy.class_limits:
        used, limit = retried.count(error_class), policy.class_limits[error_class]
    else:
        used, limit = sum(name not in policy.class_limits for name in retried), policy.max_retries
    if used >= limit:
        return "no retries are left"
    is_capped = retried.count(error_class) >= policy.class_caps.get(error_class, math.inf)
    return CAPPED if is_capped else None


def _check_class(option: str, name: str) -> None:
    if name not in ERROR_CLASSES:
        raise ValueError(f"{option}: {name!r} is not one of {', '.join(ERROR_CLASSES)}")


def _check_amount(name: str, amount: float) -> None:
    if not 0 <= amount < math.inf:
        raise ValueError(f"{name} must be a finite number, zero or more, not {amount!r}")


def default_timeout_s(kind: Kind) -> float | None:
    """The timeout that the environment sets for a kind of stage, if any."""
    if kind not in _TIMEOUT_SETTINGS:
        return None
    name, default = _TIMEOUT_SETTINGS[kind]
    setting = os.environ.get(name, "").strip() or default
    try:
        seconds = float(setting)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{name} must be a number of seconds, or 0 for no limit, not {setting!r}")
    return seconds or None


def parse_class_limits(pairs: Iterable[str]) -> dict[str, int]:
    """From texts such as `timeout=1`. Raises `ValueError`."""
    return {name: int(n) for name, n in _by_class(pairs, "limit", "N", r"[0-9]{1,6}").items()}


def parse_class_delays(pairs: Iterable[str]) -> dict[str, float]:
    """From texts such as `rate_limit=7.5`. Raises `ValueError`."""
    delays = _by_class(pairs, "delay", "SECONDS", r"[0-9]{1,6}(\.[0-9]+)?")
    return {name: float(seconds) for name, seconds in delays.items()}


def _by_class(pairs: Iterable[str], setting: str, metavar: str, form: str) -> dict[str, str]:
    amounts = {}
    for pair in pairs:
        name, _, amount = (part.strip() for part in pair.partition("="))
        _check_class(f"class {setting}", name)
        if not re.fullmatch(form, amount):
            raise ValueError(f"a class {setting} must be CLASS={metavar}, such as {name}=1")
        amounts[name] = amount
    return amounts
