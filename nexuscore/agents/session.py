"""Follow one attempt's session: find its transcript, and join that with its output."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from nexuscore.agents.listener import Listener
from nexuscore.agents.program import flag_value
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Steps
from nexuscore.agents.summary import AgentSummary
from nexuscore.agents.transcript import Launch, Transcript

logger = logging.getLogger("nexuscore.agents")

_SESSION_ID = re.compile(r"(?=.*\d)\w[\w-]{7,}")
_PROMPT_CHARS = 500


class Session:
    """Make one before the command starts."""

    def __init__(self, listener: Listener, launch: Launch) -> None:
        self._listener, self._launch = listener, launch
        self._id: str | None = None
        self._candidates: dict[object, Transcript] = {}
        self._older: set[object] = set()
        self.transcript: Transcript | None = None
        if (agent := listener.agent) and agent.transcript:
            self._try(lambda: self._older.update(t.key for t in self._list(agent)))
            named = flag_value(launch.argv, *agent.session_flags) or ""
            is_own = _SESSION_ID.fullmatch(named) and "--fork" not in " ".join(launch.argv)
            self._id = named if is_own else None

    def summary(self, pids: Callable[[], Iterable[int]] = tuple) -> AgentSummary | None:
        """All that is known by now. `pids` lists the command's processes."""
        output, agent = self._listener.summary(), self._listener.agent
        if not (output and agent):
            return None
        if output.session_id and _SESSION_ID.fullmatch(output.session_id):
            self._id = output.session_id
        if agent.keeps_session(self._launch.argv):
            self._try(lambda: self._follow(agent, pids))
        return joined(output, self.transcript, since=self._launch.at)

    def _try(self, read: Callable[[], object]) -> None:
        """A transcript in a new format costs the steps, and never the run."""
        try:
            read()
        except Exception as error:
            logger.debug("Nexus could not read a transcript: %s", type(error).__name__)

    def _list(self, agent: type[Reader]) -> Iterable[Transcript]:
        return agent.transcript.candidates(self._launch, self._id) if agent.transcript else ()

    def _follow(self, agent: type[Reader], pids: Callable[[], Iterable[int]]) -> None:
        if self._id and self.transcript and self.transcript.summary.session_id == self._id:
            self.transcript.refresh()
            return
        if not self._id and agent.transcript:
            self._id = agent.transcript.session_of(self._launch, pids)
        listed = (each for each in self._list(agent) if self._id or each.key not in self._older)
        found = [self._candidates.setdefault(each.key, each) for each in listed]
        for each in found:
            each.refresh()
        ours = [each for each in found if self._is_ours(each)]
        self.transcript = ours[0] if len(ours) == 1 else None

    def _is_ours(self, transcript: Transcript) -> bool:
        """Without an id, it must be in our folder, and begin with a prompt that we passed."""
        if self._id:
            return transcript.summary.session_id == self._id
        if not transcript.prompt or transcript.cwd not in (None, str(self._launch.cwd)):
            return False
        prompt = " ".join(transcript.prompt.replace('\\"', '"').split())
        words = (word.partition("=")[2] if word[:2] == "--" else word for word in self._launch.argv)
        starts = (" ".join(word.split())[:_PROMPT_CHARS] for word in words)
        return any(start == prompt or (" " in start and start in prompt) for start in starts)


def joined(output: AgentSummary, transcript: Transcript | None, *, since: float) -> AgentSummary:
    """The output knows best how it ended, and the transcript what happened on the way."""
    if not transcript:
        return with_totals(output)
    record = transcript.summary
    own = [step for step in record.steps if not 0 < step.at < since]
    if not transcript.shows_retries:
        own += [step for step in output.steps if step.will_retry]
    summary = replace(
        output,
        version=output.version or record.version,
        model=record.model if "/" in (output.model or "/") and record.model else output.model,
        session_id=output.session_id or record.session_id,
        answer=record.answer if output.answer is None and own else output.answer,
        is_unfinished=output.is_unfinished or record.is_unfinished,
        is_rewound=record.is_rewound,
        pull_request=record.pull_request,
        steps=Steps(own) if own else output.steps,
    )
    if transcript.shows_retries and own:
        summary.internal_retries = sum(step.will_retry for step in own)
    if any(0 < step.at < since for step in record.steps):
        # After a resume, an agent's totals include the earlier turns.
        summary.tokens, summary.cost_usd, summary.turns = {}, None, None
    elif any(step.session_id for step in own):
        # Its totals leave out the subagents that are sessions of their own.
        summary.tokens = {}
    return with_totals(summary)


def with_totals(summary: AgentSummary) -> AgentSummary:
    """With its steps in order, and what the agent did not add up itself taken from them."""
    steps = Steps(sorted(summary.steps, key=lambda s: (s.at, s.at and s.type == "tool")))
    calls = [step for step in steps.of_type("model") if step.status == "succeeded"]
    summary = replace(summary, steps=steps)
    if not any(tokens.input for tokens in summary.tokens.values()) and steps.tokens_by_model():
        summary.tokens, summary.cost_usd = steps.tokens_by_model(), summary.cost_usd or None
    if calls:
        # An agent's own count can be of something else, such as its tools' results.
        summary.turns = len(calls)
    denied = [step.name or "a tool" for step in steps if step.status == "denied"]
    summary.denied_tools = list(dict.fromkeys([*summary.denied_tools, *denied]))
    return summary
