"""Runs a command once, and finds out whether it failed and why."""

import errno
import os
import shlex
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from nexuscore.agents.following import Sessions
from nexuscore.agents.listener import AUTO, NONE, Listener
from nexuscore.agents.program import program_index
from nexuscore.agents.report import usage_fields, within_step_limit
from nexuscore.agents.steps import just_now
from nexuscore.agents.summary import NO_WORK, AgentSummary
from nexuscore.agents.transcript import Launch
from nexuscore.core.retry.policy import Failure
from nexuscore.diagnosis import Diagnosis, Rule, diagnose
from nexuscore.diagnosis.result import LIKELY, MAX_CAUSE_CHARS, UNRECOGNISED
from nexuscore.diagnosis.rule import REFUSALS
from nexuscore.evidence.capture import Capture
from nexuscore.files import write_private
from nexuscore.process.echo import STDERR, STDOUT, Echo
from nexuscore.process.pump import Outlet, Sink
from nexuscore.process.run import SIGNALLED, Command, Exit, run_process
from nexuscore.process.signals import Signals
from nexuscore.process.stdin import Spool, Stdin
from nexuscore.redaction import Redactor
from nexuscore.reporting.logs import cut_streams
from nexuscore.supervisor.monitor import COST_RULES, Monitor, at_timeout
from nexuscore.supervisor.output import (
    check_answer,
    check_output,
    has_retried_itself,
    was_killed_inside,
    without_inner_remarks,
)
from nexuscore.supervisor.result import AttemptResult, Start
from nexuscore.supervisor.stage import Stage, resumed
from nexuscore.taxonomy import ERROR_CLASSES, UNEXPECTED


@dataclass(frozen=True)
class AttemptRunner:
    """Makes the attempts of one stage."""

    stage: Stage
    signals: Signals
    rules: Sequence[Rule] = ()
    redact: Redactor = Redactor()

    def attempt(
        self,
        command: Command,
        start: Start = Start(),
        spent_usd: float = 0,
        report: Callable[[dict[str, Any]], object] = lambda usage: None,
    ) -> AttemptResult:
        """`report` gets an agent's progress. `spent_usd` counts towards the stage's cost limit."""
        with Spool() as spool:
            result = self._with_verdict(self._run(command, start, spool, spent_usd, report), spool)
        if result.summary and result.status == "succeeded":
            result.summary.steps.note_answer(result.summary.model or self.stage.model)
        usage = self._usage(result.summary) if result.summary else {}
        return replace(result, usage=usage, was_stopped=bool(self.signals.stop))

    def _usage(self, summary: AgentSummary) -> dict[str, Any]:
        return within_step_limit(usage_fields(summary, self.redact, self.stage.model))

    def _progress(self, summary: AgentSummary) -> dict[str, Any]:
        """It names the agent too, in case the runner is killed before it can say so of the run."""
        facts = {"agent": summary.agent, "agent_version": summary.version}
        return self._usage(replace(summary, facts=summary.facts | facts))

    def _run(
        self,
        given: Command,
        start: Start,
        spool: Spool,
        spent_usd: float,
        report: Callable[[dict[str, Any]], object],
    ) -> AttemptResult:
        """If the stage needs the whole of stdout, that is left in `spool`."""
        stage, options = self.stage, self.stage.options
        command = (start.resumption and resumed(given, start.resumption)) or given
        # A test suite's output may well quote an agent's.
        deaf = stage.agent == AUTO and options.kind not in ("agent", "llm")
        listener = Listener(command.argv, NONE if deaf else stage.agent)
        out, err = Capture(rules=self.rules), Capture(rules=self.rules)
        spooling = [spool.append] if options.expect_json or stage.save_stdout_to else []
        sessions = Sessions(listener, _launch(command))
        monitor = Monitor(stage, sessions, spent_usd, lambda told: report(self._progress(told)))
        watching_out: list[Sink] = [out.feed, partial(listener.feed, "stdout"), monitor.saw_output]
        watching_err: list[Sink] = [err.feed, partial(listener.feed, "stderr"), monitor.saw_output]
        watching_out += spooling
        echo_out, echo_err = self._echoes(listener, is_check=start.is_check)
        began = time.monotonic()
        exit = run_process(
            command,
            stdin=Stdin() if start.resumption else stage.stdin,
            must_end=monitor.must_end,
            stdout=echo_out.outlet(watching_out) if echo_out else Outlet(watching_out),
            stderr=echo_err.outlet(watching_err) if echo_err else Outlet(watching_err),
            signals=self.signals,
        )
        duration_s = time.monotonic() - began
        listener.finish()
        if monitor.ending and monitor.ending.error_class != "timeout":
            exit = replace(exit, code=1)
        ending, working = monitor.ending, sessions.working
        summary = sessions.finish(exit.code)
        if exit.timed_out and not ending:
            ending = at_timeout(working if sessions.is_script else summary, command.timeout_s or 0)
        return AttemptResult(
            given,
            start,
            exit,
            duration_s,
            out.finish(self.redact),
            err.finish(self.redact),
            agent=summary.agent if summary else None,
            summary=summary,
            has_transcript=sessions.has_transcript,
            is_script=sessions.is_script,
            shows_agent_output=listener.agent is not None,
            echo=echo_out,
            ended_for=ending,
        )

    def _echoes(self, listener: Listener, *, is_check: bool) -> tuple[Echo | None, Echo | None]:
        stage, expect_json = self.stage, self.stage.options.expect_json
        if stage.echo == "none":
            return None, None
        redact = self.redact if stage.echo == "redacted" else None
        # Our stdout is the command's alone, so a check's goes to stderr.
        stdout = Echo(STDERR if is_check else STDOUT, redact, hold_all=expect_json)
        if stage.may_try_again and not expect_json:
            hold_all = listener.expects_one_document
            stdout = Echo(STDOUT, redact, hold=listener.is_document, hold_all=hold_all)
        return stdout, Echo(STDERR, redact)

    def _with_verdict(self, result: AttemptResult, spool: Spool) -> AttemptResult:
        exit = result.exit
        diagnosis = self.stage.review(result, self._diagnose(result, spool))
        diagnosis = diagnosis or self._release(result, spool)
        if diagnosis and result.echo and self.stage.options.expect_json:
            result.echo.discard()
        reader_left = isinstance(exit.echo_error, BrokenPipeError)
        cancelled = self.signals.stop == signal.SIGINT or (
            reader_left and exit.code == SIGNALLED + signal.SIGPIPE
        )
        diagnosis = None if cancelled else diagnosis
        logs, diagnosis = cut_streams({"stdout": result.stdout, "stderr": result.stderr}, diagnosis)
        if diagnosis is None:
            return replace(result, logs=logs, verdict="cancelled" if cancelled else None)
        killed = exit.timed_out or was_killed_inside(result.stderr.text)
        if result.summary and result.is_agents_outcome and not exit.timed_out:
            diagnosis = _with_last_call(result.summary, diagnosis)
        diagnosis = self.stage.policy.classes.corrected(diagnosis)
        failure = Failure(diagnosis, killed, obstacle=self._obstacle(result, diagnosis))
        return replace(result, logs=logs, verdict=failure)

    def _obstacle(self, result: AttemptResult, diagnosis: Diagnosis) -> str | None:
        if result.ended_for and result.ended_for.rule in COST_RULES:
            return "it was stopped for its cost"
        if result.exit.timed_out and diagnosis.error_class in (*REFUSALS, "setup"):
            return "it was stuck on an error that retrying cannot help"
        if result.exit.echo_error:
            return "its output could not be passed on"
        if not self.stage.stdin.repeatable:
            return "there was no room to keep its input"
        return "it has made retries of its own" if has_retried_itself(result.stderr.text) else None

    def _diagnose(self, result: AttemptResult, spool: Spool) -> Diagnosis | None:
        options, exit = self.stage.options, result.exit
        if found := self._ended_by_us(result):
            return found
        error = result.summary and result.summary.error
        if exit.code or error:
            agent = result.agent if result.is_agents_outcome else None
            read = partial(
                diagnose,
                stdout=result.stdout.text,
                stderr=without_inner_remarks(result.stderr.text),
                exit_code=exit.code,
                kind=options.kind,
                rules=self.rules,
                command=agent or " ".join(result.command.argv[:3]),
            )
            found = read(message=self.redact(error or ""))
            last_call = result.summary.steps.last_error() if result.summary and agent else None
            if found.rule in (UNRECOGNISED, LIKELY) and last_call and not last_call.will_retry:
                # The transcript can have the status that the output leaves out.
                found = read(message=self.redact(last_call.error or ""))
            return found
        if not spool.complete:
            return self._own("resources", "There was no room to hold the output", "disk_full")
        if result.summary and result.summary.has_done_nothing:
            return self._own("not_done", NO_WORK, "no_work")
        return self._check_json(result, spool) if options.expect_json else None

    def _ended_by_us(self, result: AttemptResult) -> Diagnosis | None:
        exit = result.exit
        if exit.timed_out and (found := result.ended_for):
            error_class = "sandbox" if self.stage.options.kind == "sandbox" else found.error_class
            return self._own(error_class, found.cause, found.rule.removeprefix("runner."))
        if stopped := self._stopped(exit):
            return stopped
        if exit.start_error:
            return self._own("setup", exit.start_error, "not_started")
        error = exit.echo_error
        if error and (exit.code or not isinstance(error, BrokenPipeError)):
            return self._not_written(error)
        return None

    def _check_json(self, result: AttemptResult, spool: Spool) -> Diagnosis | None:
        answer = result.summary.answer if result.summary and result.shows_agent_output else None
        if answer is not None:
            return check_answer(answer, self.redact(answer))
        return check_output(spool, result.stdout)

    def _release(self, result: AttemptResult, spool: Spool) -> Diagnosis | None:
        """Hand over the accepted attempt's stdout. A diagnosis says why that failed."""
        try:
            if path := self.stage.save_stdout_to:
                write_private(path, spool.chunks())
            # With checks to come, a further round may yet replace the output.
            if result.echo and not self.stage.options.has_checks:
                with suppress(BrokenPipeError):
                    result.echo.release(self.signals)
        except OSError as error:
            return self._not_written(error)
        return self._stopped(result.exit)

    def _stopped(self, exit: Exit) -> Diagnosis | None:
        """A command can outlive SIGHUP or SIGQUIT and succeed. After SIGTERM it only tidies up."""
        stop = self.signals.stop
        if stop and (exit.code or stop in (signal.SIGINT, signal.SIGTERM)):
            return self._own(UNEXPECTED, f"Stopped by {stop.name}", "signal")
        return None

    def _not_written(self, error: OSError) -> Diagnosis:
        error_class = "resources" if error.errno in (errno.ENOSPC, errno.EDQUOT) else UNEXPECTED
        return self._own(error_class, f"Could not write the output: {error.strerror}", "output")

    def _own(self, error_class: str, cause: str, rule: str) -> Diagnosis:
        return Diagnosis(error_class, self.redact(cause)[:MAX_CAUSE_CHARS], f"runner.{rule}")


def shown_command(command: Command, redact: Redactor) -> str:
    """Each word is redacted before it is quoted, which could disguise a secret, and after."""
    words = (os.fsencode(word).decode(errors="replace") for word in command.argv)
    return redact(shlex.join(map(redact, words)))


def _launch(command: Command) -> Launch:
    """With the variables that an `env` before the program sets."""
    prefix = command.argv[: program_index(command.argv)]
    assigned = dict(word.split("=", 1) for word in prefix if "=" in word)
    env = {**(os.environ if command.env is None else command.env), **assigned}
    cwd = Path(command.cwd or ".")
    with suppress(OSError):  # The folder may have been removed.
        cwd = cwd.resolve()
    return Launch(command.argv, env, cwd, time.time())


def _with_last_call(summary: AgentSummary, diagnosis: Diagnosis) -> Diagnosis:
    """Note the model call that an agent gave up on, and when its limit resets."""
    family, last = ERROR_CLASSES[diagnosis.error_class].family, summary.steps.last_error()
    is_providers = family == "provider" or diagnosis.error_class in REFUSALS
    if is_providers and summary.session_id and not (last and not last.will_retry):
        summary.steps.model_failed(
            summary.model, diagnosis.cause, just_now(), error_class=diagnosis.error_class
        )
    if summary.resets_at and diagnosis.error_class == "quota":
        return replace(diagnosis, retry_after_s=max(summary.resets_at - time.time(), 0))
    return diagnosis
