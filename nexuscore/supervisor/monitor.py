"""Watch an attempt while it runs: report its steps, and end it if it stalls or costs too much."""

import time
from collections.abc import Callable
from contextlib import suppress

from nexuscore.agents.following import Sessions
from nexuscore.agents.report import cost_fields, main_model
from nexuscore.agents.steps import Steps
from nexuscore.agents.summary import AgentSummary
from nexuscore.diagnosis import Diagnosis
from nexuscore.diagnosis.classify import class_of
from nexuscore.process.tree import ProcessTree
from nexuscore.supervisor.stage import Stage
from nexuscore.taxonomy import UNKNOWN

COST_RULES = ("runner.max_cost", "runner.no_price")

_POLL_S = 1.0
_POLL_WITH_LIMITS_S = 0.2
# Processes are looked at this often, or less if that would take more than this share of a core.
_WATCH_S, _SLOWEST_WATCH_S, _WATCH_SHARE_OF_CORE = 0.04, 0.25, 0.02
# Long lists of steps are sent less often.
_STEPS_REPORTED_PER_S = 50
# An agent that only waits for the model still uses a little of a core.
_BUSY_SHARE_OF_CORE = 0.3
_LONGEST_CALL_S = 120


class Monitor:
    def __init__(
        self,
        stage: Stage,
        sessions: Sessions,
        spent_usd: float,
        report: Callable[[AgentSummary], object],
    ) -> None:
        """`spent_usd` is what the run's earlier attempts cost."""
        self._stage, self._sessions = stage, sessions
        self._spent_usd, self._report = spent_usd, report
        self._poll_s = _POLL_WITH_LIMITS_S if stage.options.has_limits else _POLL_S
        self._active_at = self._polled_at = self._reported_at = time.monotonic()
        self._watch_at = self._polled_at + _WATCH_S
        self._progress: object = None
        self._has_news = False
        self._work = _Work()
        self.ending: Diagnosis | None = None
        """Why it was ended, with a cause that has yet to be redacted."""

    def saw_output(self, chunk: bytes) -> None:
        self._active_at = time.monotonic()

    def must_end(self, tree: ProcessTree) -> bool:
        now = time.monotonic()
        if now >= self._watch_at:
            self._watch(tree, now)
        if now - self._polled_at < self._poll_s:
            return False
        self._polled_at = now
        summary = self._sessions.summary()
        if summary:
            self._note_steps(summary, now)
        self.ending = (summary and self._over_cost(summary)) or self._stalled(tree, now)
        return bool(self.ending)

    def _watch(self, tree: ProcessTree, now: float) -> None:
        began_s = time.thread_time()
        self._sessions.watch(tree.pid)
        affordable_s = (time.thread_time() - began_s) / _WATCH_SHARE_OF_CORE
        self._watch_at = now + min(max(affordable_s, _WATCH_S), _SLOWEST_WATCH_S)

    def _note_steps(self, summary: AgentSummary, now: float) -> None:
        steps = summary.steps
        progress = len(steps), sum(step.status == "running" for step in steps)
        if progress != self._progress:
            self._progress, self._active_at, self._has_news = progress, now, True
        if self._has_news and now - self._reported_at >= len(steps) / _STEPS_REPORTED_PER_S:
            self._reported_at, self._has_news = now, False
            self._report(summary)

    def _over_cost(self, summary: AgentSummary) -> Diagnosis | None:
        if (limit := self._stage.options.max_cost) is None or not summary.steps.tokens_by_model():
            return None
        model = main_model(summary) or self._stage.model
        if (cost := cost_fields(summary, model).get("cost_usd")) is None:
            cause = f"--max-cost cannot be enforced, as no price is known for {model}"
            return Diagnosis("setup", cause, "runner.no_price")
        return over_cost(self._spent_usd + cost, limit)

    def _stalled(self, tree: ProcessTree, now: float) -> Diagnosis | None:
        if not (limit_s := self._stage.options.stall_timeout):
            return None
        sessions, summary = self._sessions, self._sessions.working
        in_a_tool = not summary or any(step.status == "running" for step in summary.steps)
        # An agent's own processes are those that it has between tools.
        agents_own = sessions.agent_pids(with_children=not in_a_tool)
        if summary and not sessions.is_script:
            agents_own |= {tree.pid} if in_a_tool else {each.pid for each in tree.processes()}
        if self._work.went_on(tree, agents_own):
            self._active_at = now
        last = summary and summary.steps.last_error()
        if now - self._active_at < limit_s + ((last and last.wait_s) or 0):
            return None
        cause = f"No activity for {limit_s:g} s, waiting for {_awaited(summary)}"
        return Diagnosis("timeout", cause, "runner.stalled")


class _Work:
    """Whether a command's processes are computing, reading or writing."""

    def __init__(self) -> None:
        self._at = time.monotonic()
        self._done: dict[int, tuple[float, int]] = {}
        self._agents_own: set[int] = set()

    def went_on(self, tree: ProcessTree, agents_own: set[int]) -> bool:
        import psutil

        before, self._done, worked = self._done, {}, False
        elapsed_s, self._at = time.monotonic() - self._at, time.monotonic()
        self._agents_own |= agents_own
        for process in tree.processes():
            with suppress(psutil.Error):
                io = process.io_counters() if hasattr(process, "io_counters") else None
                cpu_s = sum(process.cpu_times()[:4])
                done = self._done[process.pid] = cpu_s, io.read_chars + io.write_chars if io else 0
                earlier = before.get(process.pid, (0, 0))
                if process.pid in self._agents_own:
                    worked |= cpu_s - earlier[0] > _BUSY_SHARE_OF_CORE * elapsed_s
                else:
                    worked |= done != earlier
        return worked


def over_cost(cost_usd: float, limit_usd: float) -> Diagnosis | None:
    cause = f"Stopped at ${cost_usd:.4g}, with a cost limit of ${limit_usd:g}"
    return Diagnosis("agent_limit", cause, "runner.max_cost") if cost_usd >= limit_usd else None


def at_timeout(summary: AgentSummary | None, timeout_s: float) -> Diagnosis:
    """The class is that of what the agent was doing: retrying an error, working, or waiting."""
    cause = f"Timed out after {timeout_s:g} s"
    steps = summary.steps if summary else Steps()
    if (stuck := steps.last_error()) and stuck is [*steps][-1]:
        error_class = class_of(stuck.error)
        if error_class != UNKNOWN:
            return Diagnosis(error_class, f"{cause}, retrying: {stuck.error}", "runner.stuck")
    elif steps:
        idle_s = time.time() - max(step.at for step in steps)
        # The more steps it has made, the less a pause says.
        patience_s = min(max(timeout_s / 2, len(steps)), _LONGEST_CALL_S)
        if idle_s < patience_s or any(step.status == "running" for step in steps):
            return Diagnosis("agent_limit", f"{cause}, while still working", "runner.out_of_time")
    return Diagnosis("timeout", cause, "runner.timeout")


def _awaited(summary: AgentSummary | None) -> str:
    if not summary:
        return "output"
    running = [step for step in summary.steps.of_type("tool") if step.status == "running"]
    # Not its command, since a cause is shown to viewers.
    return f"the tool {running[-1].name}" if running else "the model"
