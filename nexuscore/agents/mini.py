"""mini-swe-agent, which exits with 0 however it ended. Its trajectory tells the steps."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nexuscore.agents.program import flag_value
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Status, Tokens, just_now
from nexuscore.agents.summary import AgentSummary
from nexuscore.agents.transcript import Launch, Transcript
from nexuscore.foreign_json import Event, count, dollars, items, mapping, moment, parse, text
from nexuscore.lazy import regex
from nexuscore.taxonomy import Stream

_BANNER = regex(r"This is mini-swe-agent version (\d[\w.]*\w)")
_STEP = regex(r"mini-swe-agent \(step \d+, \$(\d{1,6}\.\d+)\)")
_ENDING = regex(r"\w*(Exceeded|Error|Interrupt\w*)")
_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class Trajectory(Transcript):
    """One JSON document, which is written anew after each step and by each later run."""

    _changed_ns = 0

    @classmethod
    def paths(cls, launch: Launch, session_id: str | None) -> Iterable[Path]:
        folder = launch.folder("XDG_CONFIG_HOME", ".config") / "mini-swe-agent"
        folder = Path(launch.env.get("MSWEA_GLOBAL_CONFIG_DIR") or folder)
        named = flag_value(launch.argv, "-o", "--output")
        path = launch.cwd / named if named else folder / "last_mini_run.traj.json"
        return [path]

    def refresh(self) -> None:
        with suppress(OSError):
            changed_ns = self.path.stat().st_mtime_ns
            if changed_ns != self._changed_ns and (document := parse(self.path.read_bytes())):
                self._changed_ns, self.summary, self.prompt = changed_ns, AgentSummary(), None
                for message in items(document.get("messages")):
                    self.read_record(mapping(message))

    def read_record(self, record: Event) -> None:
        extra, steps = mapping(record.get("extra")), self.summary.steps
        span = self.advance(moment(extra.get("timestamp")))
        if record.get("role") == "user":
            self.prompt = self.prompt or text(record.get("content"))
        elif record.get("role") == "assistant":
            response = mapping(extra.get("response"))
            used = mapping(response.get("usage"))
            cached = mapping(used.get("prompt_tokens_details")).get("cached_tokens")
            counts = (used.get("prompt_tokens"), used.get("completion_tokens"), cached)
            model, cost_usd = text(response.get("model")), dollars(extra.get("cost")) or None
            steps.model_answered(None, model, Tokens(*map(count, counts)), span, cost_usd=cost_usd)
            for action in map(mapping, items(extra.get("actions"))):
                if _SUBMIT not in str(action.get("command")):
                    steps.tool_started(text(action.get("tool_call_id")), "bash", action, span[1])
        elif record.get("role") == "exit":
            ending = text(extra.get("exit_status")) or ""
            self.summary.error = ending if _ENDING.fullmatch(ending) else None
            self.summary.answer = None if self.summary.error else ending or None
        elif "returncode" in extra:
            status: Status = "failed" if extra["returncode"] else "succeeded"
            steps.tool_ended(text(record.get("tool_call_id")), status, span[1])


class MiniSweAgent(Reader):
    name = "mini"
    programs = ("mini", "mini-swe-agent")
    markers = (b"mini-swe-agent",)
    transcript = Trajectory
    states_costs = True
    _previous_line = ""

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        return isinstance(item, str) and bool(_BANNER.match(item))

    def read_line(self, line: str, stream: Stream) -> None:
        summary = self.summary
        if stream != "stdout":
            return
        if banner := _BANNER.match(line):
            summary.version = banner[1]
        elif step := _STEP.match(line):
            summary.error, summary.cost_usd = None, float(step[1]) or None
            summary.steps.model_answered(None, None, Tokens(), just_now())
        elif self._previous_line == "Exit:" and _ENDING.fullmatch(line.strip()):
            summary.error = line.strip()
        self._previous_line = line.strip()
