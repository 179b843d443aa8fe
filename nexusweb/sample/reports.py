"""Generate a scenario's reports. Failures carry no class, so the server diagnoses them."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from random import Random
from typing import Any

from django.utils import timezone

from nexuscore.taxonomy import ERROR_CLASSES
from nexusweb.sample.output import OUTPUT_OF_CLASS
from nexusweb.sample.story import (
    MODELS,
    NIGHTLY,
    NIGHTLY_HOUR_UTC,
    TASKS,
    Model,
    Stage,
    Story,
    Task,
)

_MAX_ATTEMPTS = 3
_LONGEST_RUN = timedelta(minutes=15)
MAX_TURNS = 14
# Each tool, how often it is called, how often it fails, and what it acts on.
_TOOLS: tuple[tuple[str, int, float, tuple[str, ...]], ...] = (
    ("Read", 5, 0.01, ("src/billing/invoice.py", "src/api/orders.py", "README.md", "src/tax.py")),
    ("Bash", 4, 0.16, ("pytest -q", "git diff --stat", "ruff check .", "npm ci")),
    ("Edit", 3, 0.06, ("src/billing/invoice.py", "src/api/orders.py", "tests/test_orders.py")),
    ("Grep", 2, 0.0, ("src", "tests")),
)
REPO = "example/shop"
_PATHS = (
    "requirements.txt",
    "src/api/orders.py",
    "src/api/refunds.py",
    "src/billing/invoice.py",
    "src/cart.py",
    "src/tax.py",
)
_OVERLOADED = {"class": "server_error", "message": "API Error: 529 Overloaded"}
_THROTTLED = {"class": "rate_limit", "message": "API Error: 429 Too many requests"}


def sample_reports(
    story: Story, numbers: range, *, since: datetime, until: datetime, rng: Random
) -> Iterator[dict[str, Any]]:
    """One report for each number. The nightly task's come last."""
    until = max(since, until - _LONGEST_RUN)
    nights = _nights(since, until - timedelta(days=story.missed_nights))[: len(numbers) // 10]
    others = len(numbers) - len(nights)
    for number, progress in zip(numbers, _moments(others, since, until, rng), strict=False):
        model = rng.choices(MODELS, [model.share for model in MODELS])[0]
        task = rng.choices(TASKS, [task.share for task in TASKS])[0]
        run = _SampleRun(story, progress, model, since + (until - since) * progress, rng)
        yield run.report(number, task)
    for number, night in zip(numbers[others:], reversed(nights), strict=True):
        run = _SampleRun(story, (night - since) / (until - since), MODELS[0], night, rng)
        # Imported runs would start no expectation.
        live = {"schedule": f"0 {NIGHTLY_HOUR_UTC} * * *", "imported": False}
        yield run.report(number, NIGHTLY) | live


def _nights(since: datetime, until: datetime) -> list[datetime]:
    """The latest first."""
    last = until.astimezone(UTC).replace(hour=NIGHTLY_HOUR_UTC, minute=0, second=0, microsecond=0)
    nights = (last - timedelta(days=ago) for ago in range((until - since).days + 2))
    return [night for night in nights if since <= night < until]


def _moments(count: int, since: datetime, until: datetime, rng: Random) -> Iterator[float]:
    """Points of progress in rising order, thicker in working hours."""
    steps = max(1, (until - since) // timedelta(hours=1))
    hours = (timezone.localtime(since + (until - since) * step / steps) for step in range(steps))
    weights = [(3 if 8 <= t.hour < 19 else 1) * (3 if t.weekday() < 5 else 2) for t in hours]
    ends = list(accumulate(weights))
    for index in range(count):
        point = (index + rng.random()) / count * ends[-1]
        step = min(bisect.bisect(ends, point), steps - 1)
        yield (step + 1 - (ends[step] - point) / weights[step]) / steps


@dataclass
class _SampleRun:
    story: Story
    progress: float
    model: Model
    clock: datetime
    rng: Random
    attempts: list[dict[str, Any]] = field(default_factory=list)

    def report(self, number: int, task: Task) -> dict[str, Any]:
        rng, started_at = self.rng, self.clock
        version, prompt = self.story.release(self.progress)
        pr_number = 100 + int(self.progress * 60) + rng.randint(0, 3)
        on_main = task.name in ("triage-issues", "update-deps", NIGHTLY.name)
        status = rng.choices([None, "skipped", "cancelled", "lost"], [964, 24, 10, 2])[0]
        if status is None:
            status = "succeeded" if all(map(self._run_stage, task.stages)) else "failed"
        steps = [step for attempt in self.attempts for step in attempt.get("steps", ())]
        was_denied = status == "succeeded" and any(step["status"] == "denied" for step in steps)
        is_checked = bool(self.attempts) and self.attempts[-1]["kind"] == "sandbox"
        report: dict[str, Any] = {
            "verified": status == "succeeded" if is_checked else None,
            "warnings": ["tools_denied"] if was_denied else None,
            "run_id": f"{task.name}-{number}",
            "status": status,
            "task": task.name,
            "started_at": started_at.isoformat(),
            "finished_at": (self.clock + timedelta(seconds=1)).isoformat(),
            "model": self.model.name,
            "agent": task.agent,
            "agent_version": version,
            "host": f"ci-{rng.randint(1, 4)}",
            "repo": REPO,
            "branch": "main" if on_main else f"change-{pr_number}",
            "pr_number": None if on_main else pr_number,
            "commit": f"{rng.getrandbits(28):07x}",
            "files_changed": rng.randint(1, 6) if task.stages[-1].kind == "sandbox" else 0,
            "labels": {"prompt": prompt},
            "imported": True,
            "attempts": self.attempts,
        }
        if status == "succeeded" and is_checked:
            report["change"] = self._change(number, report["files_changed"])
        return report

    def _change(self, number: int, files: int) -> dict[str, Any]:
        rng = Random(number)
        fates = self.story.fates(self.progress, self.model)
        state = rng.choices(list(fates), list(fates.values()))[0]
        state_at = self.clock + timedelta(hours=rng.uniform(1, 40))
        change = {
            "branch": f"agent/change-{number}",
            "commits": [f"{rng.getrandbits(160):040x}"],
            "pull_request": f"https://git.example/{REPO}/pull/{1000 + number}",
            "paths": sorted(rng.sample(_PATHS, files)),
            "lines_added": rng.randint(2, 90),
            "lines_removed": rng.randint(0, 40),
        }
        if state != "open" and state_at < timezone.now():
            change |= {"state": state, "state_at": state_at.isoformat()}
        return change

    def _run_stage(self, stage: Stage) -> bool:
        risks = self.story.risks(self.progress, stage, self.model)
        chances = [*risks.values(), 1 - sum(risks.values())]
        error_class = self.rng.choices([*risks, None], chances)[0]
        for number in range(1, _MAX_ATTEMPTS + 1):
            attempt = self._attempt(stage, error_class)
            if number > 1 and "steps" in attempt and number % 2 == 0:
                attempt["resumed"] = stage.kind == "agent" and self.model.share > 2
            if error_class is None:
                return True
            if number == _MAX_ATTEMPTS or not ERROR_CLASSES[error_class].retryable:
                break
            wait_s = round(
                2 ** (number - 1) * self.rng.choice((1, 1, 4)) * self.rng.uniform(1, 1.25), 2
            )
            attempt |= {"action": "retry", "wait_s": wait_s}
            self.clock += timedelta(seconds=wait_s)
            if self.rng.random() >= self.story.chance_to_recur(self.progress, error_class, wait_s):
                error_class = None
        attempt["action"] = "abort"
        return False

    def _attempt(self, stage: Stage, error_class: str | None) -> dict[str, Any]:
        # A refused request comes back at once, and is not billed.
        worked = not error_class or ERROR_CLASSES[error_class].family not in ("provider", "account")
        worked &= error_class not in ("context_length", "setup")
        seconds = stage.seconds if worked else 60 if error_class == "timeout" else 1.5
        started_at = self.clock
        self.clock += timedelta(seconds=seconds * self.rng.uniform(0.5, 1.8))
        attempt: dict[str, Any] = {
            "stage": stage.name,
            "kind": stage.kind,
            "status": "failed" if error_class else "succeeded",
            "exit_code": 1 if error_class else 0,
            "started_at": started_at.isoformat(),
            "finished_at": self.clock.isoformat(),
        }
        if stage.kind in ("agent", "llm"):
            attempt |= {"model": self.model.name, **self._usage(stage.seconds if worked else 0)}
        if stage.kind == "agent" and worked:
            overload = self.story.overload(self.progress)
            attempt["steps"] = sample_steps(attempt, error_class, overload, self.rng)
        if error_class:
            stdout, stderr = OUTPUT_OF_CLASS[error_class](self.rng, self.model.name)
            attempt["logs"] = [
                {"stream": "stdout", "text": stdout},
                {"stream": "stderr", "text": stderr},
            ]
        self.attempts.append(attempt)
        return attempt

    def _usage(self, seconds: float) -> dict[str, Any]:
        size = seconds * self.rng.uniform(0.5, 1.8)
        sent, received = round(600 * size), round(35 * size)
        cost = sent * self.model.usd_per_million_in + received * self.model.usd_per_million_out
        return {"input_tokens": sent, "output_tokens": received, "cost_usd": round(cost / 1e6, 6)}


def sample_steps(
    attempt: dict[str, Any], error_class: str | None, overload: float, rng: Random
) -> list[dict[str, Any]]:
    """Steps that fill the attempt's time. `overload` is the chance that a model call fails."""
    turns = MAX_TURNS if error_class == "agent_limit" else round(rng.triangular(2, MAX_TURNS, 5))
    call = {"type": "model", "name": attempt["model"]}
    steps: list[dict[str, Any]] = []
    for turn in range(1, turns + 1):
        while rng.random() < overload + 0.012:
            error = _OVERLOADED if rng.random() < overload * 80 else _THROTTLED
            steps.append(call | {"status": "failed", "error": error, "wait_s": rng.randint(1, 4)})
        tokens = {name: attempt[name] // turns for name in ("input_tokens", "output_tokens")}
        steps.append(call | tokens | {"status": "succeeded"})
        if turn < turns or error_class == "agent_limit":
            steps.append(_tool_call(rng, is_stuck=error_class == "agent_limit" and turn > 8))
    if error_class == "tool_denied" or rng.random() < 0.04:
        denied = {"type": "tool", "name": "Bash", "status": "denied", "summary": "git push"}
        steps.insert(-1, denied)
    return _timed(steps, attempt, rng)


def _tool_call(rng: Random, *, is_stuck: bool) -> dict[str, Any]:
    name, _, failing, targets = rng.choices(_TOOLS, [tool[1] for tool in _TOOLS])[0]
    if is_stuck:
        name, failing, targets = "Bash", 1.0, ("pytest -q",)
    status = "failed" if rng.random() < failing else "succeeded"
    return {"type": "tool", "name": name, "status": status, "summary": rng.choice(targets)}


def _timed(
    steps: list[dict[str, Any]], attempt: dict[str, Any], rng: Random
) -> list[dict[str, Any]]:
    clock, end = (datetime.fromisoformat(attempt[name]) for name in ("started_at", "finished_at"))
    is_slow = [step["name"] == "Bash" or "input_tokens" in step for step in steps]
    weights = [rng.uniform(1, 4) if slow else 0.05 for slow in is_slow]
    waiting = timedelta(seconds=sum(step.get("wait_s", 0) for step in steps))
    unit = max(end - clock - waiting, timedelta()) / sum(weights)
    for step, weight in zip(steps, weights, strict=True):
        step["started_at"], clock = clock.isoformat(), clock + unit * weight
        step["finished_at"] = clock.isoformat()
        clock += timedelta(seconds=step.get("wait_s", 0))
    return steps
