"""What happens to a sample project, as chances that change over its history.

`progress` runs from 0 at the start of the history to 1 at its end.
"""

from dataclasses import dataclass
from typing import NamedTuple


class Stage(NamedTuple):
    name: str
    kind: str
    seconds: float


class Task(NamedTuple):
    name: str
    agent: str
    share: int
    stages: tuple[Stage, ...]


class Model(NamedTuple):
    name: str
    share: int
    usd_per_million_in: float
    usd_per_million_out: float
    clumsiness: float


_EXECUTOR, _REPORTER = Stage("executor", "agent", 70), Stage("reporter", "llm", 9)
_APPLY, _VERIFY = Stage("apply", "patch", 0.4), Stage("verify", "sandbox", 12)

TASKS = (
    Task("review-pr", "reviewer", 8, (_EXECUTOR, _REPORTER)),
    Task("fix-tests", "debugger", 5, (Stage("debugger", "llm", 25), _APPLY, _VERIFY)),
    Task("triage-issues", "reviewer", 4, (_REPORTER,)),
    Task("update-deps", "maintainer", 3, (_EXECUTOR, _VERIFY)),
)
NIGHTLY = Task("nightly-audit", "maintainer", 0, (_EXECUTOR, _REPORTER))
NIGHTLY_HOUR_UTC = 3
MODELS = (
    Model("claude-sonnet-4-5", 5, 3, 15, 0.6),
    Model("gpt-4.1", 3, 2, 8, 1),
    Model("gpt-4.1-mini", 2, 0.4, 1.6, 2.8),
)


@dataclass(frozen=True)
class Story:
    """An outage and a bad release, each from one point of progress to another."""

    outage: tuple[float, float]
    regression: tuple[float, float]
    missed_nights: int = 0  # The last nights on which the nightly task did not run.

    def release(self, progress: float) -> tuple[str, str]:
        """The agent's version and its prompt's."""
        start, end = self.regression
        if progress < start:
            return ("1.3.0", "v5") if progress < start / 2 else ("1.4.0", "v6")
        return ("1.5.0", "v7") if progress < end else ("1.5.1", "v8")

    def risks(self, progress: float, stage: Stage, model: Model) -> dict[str, float]:
        """The chance of each class on a stage's first attempt."""
        if stage.kind == "patch":
            return {"patch_apply": 0.02 * model.clumsiness}
        if stage.kind == "sandbox":
            return {"sandbox": 0.04 * model.clumsiness}
        if _within(progress, self.outage):
            return {"server_error": 0.92}
        risks = {
            "rate_limit": 0.07,
            "connection": 0.012,
            "timeout": 0.01,
            "server_error": 0.005,
            "context_length": 0.005,
            "unexpected": 0.002,
            "auth": 0.001,
            "quota": 0.3 if _within(progress, (0.2, 0.21)) else 0,
        }
        if stage is _EXECUTOR:
            risks |= {"agent_limit": 0.014, "tool_denied": 0.003}
            risks |= {"setup": 0.004, "resources": 0.002, "git": 0.005}
        if stage is _REPORTER:
            risks["invalid_output"] = 0.4 if _within(progress, self.regression) else 0.004
        return risks

    def fates(self, progress: float, model: Model) -> dict[str, float]:
        """The weight of each state that a change can end in. The bad release's are often undone."""
        reverted = 16 if _within(progress, self.regression) else 3
        return {"merged": 70, "closed": 14 * model.clumsiness, "reverted": reverted, "open": 4}

    def overload(self, progress: float) -> float:
        """The provider degrades a while before its outage, when runs still pass."""
        return 0.2 if _within(progress, (self.outage[0] - 0.05, self.outage[1])) else 0.002

    def chance_to_recur(self, progress: float, error_class: str, wait_s: float) -> float:
        if error_class == "server_error" and _within(progress, self.outage):
            return 0.9
        if error_class == "rate_limit":
            return 0.35 if wait_s < 2 else 0.08
        return {"invalid_output": 0.96, "timeout": 0.35}.get(error_class, 0.1)


def _within(progress: float, span: tuple[float, float]) -> bool:
    return span[0] <= progress < span[1]


# The first project is still in trouble; the others got over theirs.
STORIES = (
    Story(outage=(0.5, 0.525), regression=(0.8, 2), missed_nights=3),
    Story(outage=(0.5, 0.515), regression=(0.3, 0.42)),
    Story(outage=(0.5, 0.51), regression=(0.1, 0.16)),
)
