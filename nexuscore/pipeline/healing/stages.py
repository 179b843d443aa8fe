"""Records the steps of a healing that are not commands, as the stages of its run."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from nexuscore.agents.base_agent import BaseAgent
from nexuscore.core.errors import PatchApplyError
from nexuscore.core.retry.active_run import Call, watching
from nexuscore.core.retry.events import AttemptEnd, Observer
from nexuscore.core.retry.loop import RetryLoop, given_up
from nexuscore.core.retry.policy import ProjectPolicy, RetryPolicy
from nexuscore.reporting.opening import OpenRun
from nexuscore.reporting.stage import (
    AttemptDetails,
    StageObserver,
    record_uncaught,
    uncaught_exception,
)
from nexuscore.reporting.usage import usage_of
from nexuscore.reporting.wire import Log
from nexuscore.supervisor.runner import recorded_action

T = TypeVar("T")


class HealingStages:
    def __init__(self, run: OpenRun, policy: ProjectPolicy) -> None:
        self.model: str | None = None
        """The debugger's, as its provider names it."""
        self._run = run
        self._policy = policy
        self._answers: list[dict[str, Any]] = []

    @property
    def cost(self) -> dict[str, Any]:
        """Unknown unless every answer has a price."""
        costs = [usage.get("cost_usd") for usage in self._answers]
        if not costs or None in costs:
            return {"cost_usd": None}
        estimated = any(usage.get("cost_estimated") for usage in self._answers)
        return {"cost_usd": sum(filter(None, costs)), "cost_estimated": estimated}

    def ask(self, stage: str, agent: BaseAgent, prompt: str) -> dict[str, Any]:
        with watching(self._observe, self._policy), self._run.signals.interrupting():
            return dict(json.loads(agent.execute_llm_task(prompt, as_json=True, task_type=stage)))

    def check(
        self,
        stage: str,
        work: Callable[[], T],
        about: str,
        *,
        has_fallback: bool,
        shown: Callable[[T], str] | None = None,
    ) -> T:
        """Do `work` once. Its stdout is its result as `shown`, or else what it failed `about`."""

        def describe(ended: AttemptEnd[T]) -> AttemptDetails:
            if ended.diagnosis is None:
                if shown is None or ended.value is None:
                    return AttemptDetails()
                return AttemptDetails(logs=[Log(stream="stdout", text=shown(ended.value))])
            goes_on = has_fallback and isinstance(ended.exception, PatchApplyError)
            error = Log(stream="stderr", text=f"{ended.exception}\n")
            return AttemptDetails(
                action=recorded_action(ended, has_fallback=goes_on),
                logs=[Log(stream="stdout", text=about), error],
            )

        observer = StageObserver(self._run.recorder, stage, kind="patch", describe=describe)
        loop = RetryLoop(RetryPolicy(max_retries=0), observers=[observer])
        return loop.run([lambda attempt: work()]).result()

    def record_uncaught(self, exception: BaseException) -> None:
        """Give an attempt to an exception, unless it has one already."""
        if given_up(exception)[0] is None:
            record_uncaught(self._run.recorder, uncaught_exception(exception))

    def _observe(self, call: Call) -> Observer:
        return StageObserver(
            self._run.recorder,
            call.stage,
            kind="llm",
            alternatives=[AttemptDetails(model=model) for model in call.models],
            describe=partial(self._usage, call),
        )

    def _usage(self, call: Call, ended: AttemptEnd[Any]) -> AttemptDetails:
        asked = call.models[ended.attempt.alternative] if call.models else None
        usage: dict[str, Any] = {}
        if (response := call.response_of(ended)) is not None:
            # A function that stands for a model may return anything at all.
            with suppress(Exception):
                usage = usage_of(response, model=asked)
            self._answers.append(usage)
        if call.stage == "debugger" and (ended.status == "succeeded" or not self.model):
            self.model = usage.get("model") or asked
        return AttemptDetails(usage=usage)
