"""Follow every session that a command or one of its descendants starts."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from nexuscore.agents.listener import Listener, Output, agent_of
from nexuscore.agents.program import flag_value
from nexuscore.agents.reader import Reader
from nexuscore.agents.session import combined, joined, with_outcome
from nexuscore.agents.summary import AgentSummary
from nexuscore.agents.transcript import Launch, Transcript
from nexuscore.lazy import regex

if TYPE_CHECKING:
    from nexuscore.process.descendants import Descendants, Program

logger = logging.getLogger("nexuscore.agents")

_SESSION_ID = regex(r"(?=.*\d)\w[\w-]{7,}")
_PROMPT_CHARS = 500
_ASKING_SHARE_OF_AGE, _SLOWEST_ASKING_S = 0.02, 2
_LOOKING_SHARE_OF_AGE = 0.1
_ONLY_ASKS = frozenset({"--version", "--help", "-h"})
_MARKS = ("NEXUS_RUN_ID", "NEXUS_ATTEMPT")

T = TypeVar("T")
Rivals = Callable[[], Iterable[Sequence[str]]]


class AgentProcess:
    """One start of an agent, and the transcripts that are known to be its own."""

    def __init__(self, agent: type[Reader], launch: Launch, session_id: str | None = None) -> None:
        self.agent, self.launch = agent, launch
        self.transcripts: list[Transcript] = []
        self.ended_at = math.inf
        self.is_ambiguous = False
        """A session with its prompt was begun, but may be someone else's."""
        self.is_launched = False
        """A process of the same agent has started it, as a launcher does."""
        named = flag_value(launch.argv, *agent.session_flags) or ""
        is_own = _SESSION_ID.fullmatch(named) and "--fork" not in " ".join(launch.argv)
        self.session_ids = [session_id] if session_id else [named] if is_own else []
        self._ask_at = self._look_at = 0.0
        self._candidates: dict[object, Transcript] = {}
        self._rivals: set[Sequence[str]] = set()

    @property
    def leaves_no_transcript(self) -> bool:
        """Whether it runs a session of which only its output can tell."""
        argv = self.launch.argv
        keeps_one = self.agent.transcript and self.agent.keeps_session(argv)
        return not (keeps_one or self.is_launched) and _ONLY_ASKS.isdisjoint(argv)

    def note_session(self) -> None:
        """Ask which session it is running. Once it has exited, nothing tells."""
        if (now := time.time()) < self._ask_at:
            return
        # It settles on one early, and asking can mean listing all its sessions.
        self._ask_at = now + min((now - self.launch.at) * _ASKING_SHARE_OF_AGE, _SLOWEST_ASKING_S)
        if self.agent.transcript and (found := self.agent.transcript.session_of(self.launch)):
            self.session_ids += [found] * (found not in self.session_ids)

    def read(self, rivals: Rivals) -> None:
        if not (kind := self.agent.transcript) or not self.agent.keeps_session(self.launch.argv):
            return
        if self.session_ids:
            found = (self._with_id(kind, session_id) for session_id in self.session_ids)
            self.transcripts = list(filter(None, found))
        else:
            self.transcripts = self._deduced(kind, rivals)

    def _with_id(self, kind: type[Transcript], session_id: str) -> Transcript | None:
        known = [each for each in self.transcripts if each.summary.session_id == session_id]
        found = self._refreshed(known or kind.candidates(self.launch, session_id))
        return next((each for each in found if each.summary.session_id == session_id), None)

    def _refreshed(self, listed: Iterable[Transcript]) -> list[Transcript]:
        found = [self._candidates.setdefault(each.key, each) for each in listed]
        for each in found:
            each.refresh()
        return found

    def _deduced(self, kind: type[Transcript], rivals: Rivals) -> list[Transcript]:
        """The one that it alone can have written, given who else runs this agent."""
        known, launch, now = len(self._candidates), self.launch, time.time()
        found = self._refreshed(kind.candidates(launch, None))
        # A rival may write its transcript only as it exits, so it is looked for beforehand too.
        if len(self._candidates) > known or (not self.transcripts and now >= self._look_at):
            self._look_at = now + (now - launch.at) * _LOOKING_SHARE_OF_AGE
            self._rivals.update(rivals())
        found = [each for each in found if each.prompt and each.cwd in (None, str(launch.cwd))]
        begun = (each for each in found if (each.first_at or math.inf) >= launch.at)
        if ours := [each for each in begun if _has_prompt(launch.argv, each)]:
            is_shared = any(_is_title(argv) or _has_prompt(argv, ours[0]) for argv in self._rivals)
            self.is_ambiguous = len(ours) > 1 or is_shared
            return [] if self.is_ambiguous else ours
        # Its prompt came on standard input, or it continues an older session.
        active = [each for each in found if (each.last_at or math.inf) >= launch.at]
        is_alone = len(active) == 1 and not (self._rivals or kind.names_its_process)
        return active if is_alone and launch.pid else []


def _is_title(argv: Sequence[str]) -> bool:
    """Some agents write their name over their arguments."""
    return len(" ".join(argv).split()) == 1


def _has_prompt(argv: Sequence[str], transcript: Transcript) -> bool:
    prompt = " ".join((transcript.prompt or "").replace('\\"', '"').split())
    words = (word.partition("=")[2] if word[:2] == "--" else word for word in argv)
    starts = (" ".join(word.split())[:_PROMPT_CHARS] for word in words)
    return any(start == prompt or (" " in start and start in prompt) for start in starts)


@dataclass
class _Session:
    agent: type[Reader]
    since: float
    ended_at: float = math.inf
    transcript: Transcript | None = None
    output: Output | None = None
    has_failed_before: bool = False

    @property
    def last_at(self) -> float:
        if not self.transcript:
            return self.output.at if self.output else 0
        steps = self.transcript.summary.steps
        return max(self.transcript.last_at or 0, *(step.at for step in steps), 0)


class Sessions:
    """Those of one attempt. Make it before the command starts."""

    def __init__(self, listener: Listener, launch: Launch) -> None:
        self._listener, self._launch = listener, launch
        self._descendants: Descendants | None = None
        self._scanned_at = launch.at
        self._processes: list[AgentProcess] = []
        self._running: dict[int, AgentProcess] = {}
        self._by_output: dict[tuple[str, str | None], AgentProcess] = {}
        self._exit_code: int | None = None
        self.has_transcript = False
        self.working: AgentSummary | None = None
        """At the last `summary`, the sessions that had not ended."""

    @property
    def is_script(self) -> bool:
        """Whether the command is no agent itself, and has started one."""
        return bool(self._processes) and not self._listener.is_an_agent

    def agent_pids(self, *, with_children: bool) -> set[int]:
        return self._below(self._running) if with_children else set(self._running)

    def _below(self, pids: Iterable[int]) -> set[int]:
        return self._descendants.below(pids) if self._descendants else set(pids)

    def watch(self, pid: int) -> None:
        """Look at the processes of the command `pid`. An agent may last well under a second."""
        if self._listener.is_listening:
            _try(lambda: self._scan(pid))

    def _scan(self, pid: int) -> None:
        # Imported here, since a command that ends at once never needs it.
        from nexuscore.process.descendants import Descendants

        env = self._launch.env
        marks = {name: env[name] for name in _MARKS if name in env}
        self._descendants = self._descendants or Descendants(pid, marks)
        since, self._scanned_at = self._scanned_at, time.time()
        begun = self._descendants.scan()
        for gone in self._running.keys() - self._descendants.programs.keys():
            self._ended(gone)
        for program in begun:
            self._began(program, since)
        for each in self._running.values():
            each.note_session()

    def _began(self, program: "Program", since: float) -> None:
        agent, known = agent_of(program.argv, program.executable), self._running.get(program.pid)
        if known and known.agent is not agent:
            self._ended(program.pid)
        if not agent:
            return
        env, cwd = program.environment() or self._launch.env, program.folder() or self._launch.cwd
        if known and known.agent is agent:
            # A launcher has become the agent, or the agent has put its title over its arguments.
            known.launch = replace(known.launch, env=env, cwd=cwd)
        else:
            since = self._after_the_previous(agent, since)
            is_hidden = self._listener.agent is agent and _is_title(program.argv)
            argv = self._launch.argv if is_hidden and self._listener.is_an_agent else program.argv
            process = AgentProcess(agent, Launch(argv, env, cwd, since, program.pid))
            alike = (pid for pid, each in self._running.items() if each.agent is agent)
            process.is_launched = program.pid in self._below(alike)
            self._processes.append(process)
            self._running[program.pid] = process

    def _after_the_previous(self, agent: type[Reader], since: float) -> float:
        """A script's previous line can have ended after the last scan. Its session is not ours."""
        if not agent.transcript or agent.transcript.names_its_process:
            return since
        ended = (each for each in self._processes if since <= each.ended_at < math.inf)
        times = (t.last_at or 0 for each in ended if each.agent is agent for t in each.transcripts)
        return max(since, math.nextafter(max(times, default=0), math.inf))

    def _ended(self, pid: int) -> None:
        """Whatever is added to its session after this is someone else's work."""
        process = self._running.pop(pid)
        process.ended_at = time.time()
        self._read(process)

    def _read(self, process: AgentProcess) -> None:
        _try(lambda: process.read(lambda: self._rivals(process)))

    def _rivals(self, process: AgentProcess) -> list[Sequence[str]]:
        """The commands of others who run the same agent in the same folder."""
        outsiders = self._descendants.outsiders() if self._descendants else ()
        same = (each for each in outsiders if agent_of(each.argv, each.executable) is process.agent)
        return [each.argv for each in same if each.folder() == process.launch.cwd]

    def finish(self, exit_code: int) -> AgentSummary | None:
        self._exit_code = exit_code
        return self.summary()

    def summary(self) -> AgentSummary | None:
        """All that is known by now, added up."""
        return _try(self._summary)

    def _summary(self) -> AgentSummary | None:
        outputs = self._listener.outputs()
        for process in self._running.values():
            self._read(process)
        sessions = self._with_outputs(self._found(outputs), outputs)
        self.has_transcript = bool(sessions) and all(each.transcript for each in sessions)
        # The command's own session has the last word, whatever its tools have started.
        own = outputs[0] if self._listener.is_an_agent else None
        sessions.sort(key=lambda each: (bool(own) and each.output is own, each.last_at))
        summaries = [(each, self._summary_of(each)) for each in sessions]
        working = [summary for each, summary in summaries if self._is_working(each)]
        whole = combined([summary for _, summary in summaries])
        self.working = whole if len(working) == len(summaries) else combined(working)
        if self._running and not self.working:
            self.working = AgentSummary()
        if whole and self._lacks_session(sessions, outputs):
            return replace(whole, lacks_session=True)
        return whole

    def _lacks_session(self, sessions: Sequence[_Session], outputs: Sequence[Output]) -> bool:
        named = {output.agent for output in outputs if output.summary.session_id}
        if any(each.is_ambiguous and each.agent not in named for each in self._processes):
            return True
        # Until the command ends, the output may yet tell.
        if self._exit_code is None:
            return False
        started = Counter(each.agent for each in self._processes if each.leaves_no_transcript)
        printed = (each.output for each in sessions if each.output and not each.transcript)
        return bool(started - Counter(each.agent for each in printed if _tells_usage(each.summary)))

    def _is_working(self, session: _Session) -> bool:
        if not self.is_script:
            return session.ended_at == math.inf or bool(session.output)
        is_running = any(each.agent is session.agent for each in self._running.values())
        return is_running and session.ended_at == math.inf

    def _found(self, outputs: Sequence[Output]) -> list[_Session]:
        """A session that several processes have run, as by resuming it, is one session."""
        sessions: dict[object, _Session] = {}
        for process in sorted(self._with_unseen(outputs), key=lambda each: each.ended_at):
            for each in process.transcripts:
                key = process.agent, each.summary.session_id or (each.path, each.first_at)
                session = _Session(process.agent, process.launch.at, process.ended_at, each)
                if (earlier := sessions.get(key)) and earlier.transcript:
                    session.since = min(session.since, earlier.since)
                    has_failed = bool(earlier.transcript.summary.error)
                    session.has_failed_before = earlier.has_failed_before or has_failed
                sessions[key] = session
        return sorted(sessions.values(), key=lambda each: each.since)

    def _with_unseen(self, outputs: Sequence[Output]) -> list[AgentProcess]:
        """With the agents that only the output tells of, such as one in a container."""
        processes = list(self._processes)
        found = {t.summary.session_id for each in processes for t in each.transcripts} - {None}
        for output in outputs:
            told = output.summary.session_id or ""
            session_id = told if _SESSION_ID.fullmatch(told) else None
            seen = [each for each in self._processes if each.agent is output.agent]
            if session_id in found or (seen and not session_id):
                continue
            if is_new := (key := (output.agent.name, session_id)) not in self._by_output:
                place = seen[-1].launch if seen else self._launch
                launch = replace(self._launch, env=place.env, cwd=place.cwd)
                self._by_output[key] = AgentProcess(output.agent, launch, session_id)
            if is_new or output is outputs[-1] or self._exit_code is not None:
                self._read(self._by_output[key])
            processes.append(self._by_output[key])
        return processes

    def _with_outputs(self, sessions: list[_Session], outputs: Sequence[Output]) -> list[_Session]:
        """Output that names no session is that of the agent's latest."""
        by_id = {s.transcript.summary.session_id: s for s in sessions if s.transcript}
        for output in sorted(outputs, key=lambda each: not each.summary.session_id):
            same = [each for each in sessions if each.agent is output.agent]
            if session_id := output.summary.session_id:
                match = [by_id[session_id]] if session_id in by_id else []
            else:
                match = [each for each in same if each.since <= output.at][-1:] or same[:1]
            if match and (session_id or not match[0].output):
                match[0].output = output
            elif not match or output.summary.turns:
                sessions.append(_Session(output.agent, self._launch.at, output=output))
        return [each for each in sessions if each.output or each.last_at >= each.since]

    def _summary_of(self, session: _Session) -> AgentSummary:
        output, transcript = session.output, session.transcript
        told = output.summary if output else AgentSummary(agent=session.agent.name)
        is_command = bool(output) and not self.is_script
        if transcript and not is_command and _has_gone_on(transcript, told):
            told = AgentSummary(agent=session.agent.name)
        summary = joined(told, transcript, since=session.since)
        summary.agent = session.agent.name if transcript else summary.agent
        summary.has_failed_before = session.has_failed_before and self.is_script
        has_ended = self._exit_code is not None
        # Where the command is the agent, its exit code and its last words tell of a failure.
        if has_ended and not (is_command and self._exit_code) and told.answer is None:
            return with_outcome(summary, transcript, is_command=is_command)
        return summary


def _tells_usage(output: AgentSummary) -> bool:
    has_figures = output.tokens or output.steps.tokens_by_model() or output.cost_usd is not None
    return bool(has_figures or output.error)


def _has_gone_on(transcript: Transcript, output: AgentSummary) -> bool:
    """Whether a script has resumed the session after it printed these totals."""
    told = sum(tokens.input or 0 for tokens in output.tokens.values())
    own = (step for step in transcript.summary.steps if not step.session_id)
    is_final = output.answer is not None and bool(output.tokens)
    return is_final and sum(step.tokens.input or 0 for step in own) > told


def _try(read: Callable[[], T]) -> T | None:
    """A transcript in a new format costs the steps, and never the run."""
    try:
        return read()
    except Exception as error:
        logger.debug("Nexus could not follow a session: %s", type(error).__name__)
        return None
