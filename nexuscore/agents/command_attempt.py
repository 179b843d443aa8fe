"""Runs a command once, and finds out whether it failed and why."""

import json
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from nexuscore.agents.command_logs import stored_logs
from nexuscore.agents.command_stage import Stage
from nexuscore.agents.readers.listener import AUTO, NONE, Listener
from nexuscore.agents.readers.reader import Account
from nexuscore.core.diagnosis import Diagnosis, Rule, diagnose
from nexuscore.core.diagnosis.result import MAX_CAUSE_CHARS
from nexuscore.core.policy import Failure
from nexuscore.core.retry_loop import Verdict
from nexuscore.core.taxonomy import UNEXPECTED, Stream
from nexuscore.evidence.capture import Capture
from nexuscore.evidence.captured import Captured
from nexuscore.evidence.echo import STDERR, STDOUT, ByteRedactor
from nexuscore.evidence.process import SIGNALLED, Command, Exit, run_process
from nexuscore.evidence.pump import Outlet, Sink
from nexuscore.evidence.redaction import redact_sensitive_text
from nexuscore.evidence.signals import Signals
from nexuscore.evidence.spool import Spool
from nexuscore.reporting.wire import Log

MAX_JSON_BYTES = 16 * 1024 * 1024

_QUOTED_CHARS = 120


@dataclass(frozen=True)
class Attempted:
    """One run of a command. All text in it but the `account` is redacted."""

    exit: Exit
    duration_s: float
    stdout: Captured
    stderr: Captured
    logs: list[Log]
    """Both streams, cut to size. The line number in the verdict refers to these."""
    verdict: Verdict
    agent: str | None = None
    account: Account | None = None


@dataclass(frozen=True)
class Attempter:
    """Makes the attempts of one stage."""

    stage: Stage
    signals: Signals
    rules: Sequence[Rule] = ()
    known_secrets: Sequence[str] = ()

    def attempt(self, command: Command, spool: Spool) -> Attempted:
        """Run `command`. If the stage needs its whole stdout, that is left in `spool`."""
        stage = self.stage
        # A test suite's output may well quote an agent's.
        deaf = stage.agent == AUTO and stage.kind not in ("agent", "llm")
        listener = Listener(command.argv, NONE if deaf else stage.agent)
        out, err = Capture(rules=self.rules), Capture(rules=self.rules)
        spooling = [spool.append] if stage.expect_json or stage.save_stdout_to else []
        began = time.monotonic()
        exit = run_process(
            command,
            stdin=stage.stdin,
            stdout=Outlet(
                [out.feed, partial(listener.feed, "stdout"), *spooling],
                None if stage.expect_json else self.echo("stdout"),
            ),
            stderr=Outlet([err.feed, partial(listener.feed, "stderr")], self.echo("stderr")),
            signals=self.signals,
        )
        duration_s = time.monotonic() - began
        stdout, stderr = out.finish(self.known_secrets), err.finish(self.known_secrets)
        reader = listener.finish()
        agent, account = (reader.name, reader.account) if reader else (None, None)
        attempted = Attempted(exit, duration_s, stdout, stderr, [], None, agent, account)
        return self._with_verdict(attempted, command, spool)

    def echo(self, stream: Stream, signals: Signals | None = None) -> Sink | None:
        """What passes a stream on to ours. It must be given `b""` at the end."""
        ours = STDOUT if stream == "stdout" else STDERR
        if self.stage.echo != "redacted":
            return partial(ours.write, signals=signals) if self.stage.echo == "raw" else None
        redactor = ByteRedactor(self.known_secrets)
        return lambda data: ours.write(redactor.feed(data) if data else redactor.finish(), signals)

    def _with_verdict(self, attempted: Attempted, command: Command, spool: Spool) -> Attempted:
        exit = attempted.exit
        reader_left = isinstance(exit.echo_error, BrokenPipeError)
        cancelled = self.signals.stop == signal.SIGINT or (
            reader_left and exit.code == SIGNALLED + signal.SIGPIPE
        )
        diagnosis = None if cancelled else self._diagnose(attempted, command, spool)
        logs, diagnosis = stored_logs(attempted.stdout, attempted.stderr, diagnosis)
        if diagnosis is None:
            return replace(attempted, logs=logs, verdict="cancelled" if cancelled else None)
        futile = exit.echo_error is not None or not self.stage.stdin.repeatable
        failure = Failure(diagnosis, exit.timed_out and not futile, False if futile else None)
        return replace(attempted, logs=logs, verdict=failure)

    def _diagnose(self, attempted: Attempted, command: Command, spool: Spool) -> Diagnosis | None:
        stage, exit = self.stage, attempted.exit
        if stage.review and (found := stage.review(exit, attempted.stdout, attempted.stderr)):
            return found
        if found := self._ended_by_us(exit, command):
            return found
        error = attempted.account and attempted.account.error
        if exit.code or error:
            return diagnose(
                stdout=attempted.stdout.text,
                stderr=attempted.stderr.text,
                exit_code=exit.code,
                kind=stage.kind,
                message=self._redact(error or ""),
                rules=self.rules,
            )
        if not spool.complete:
            return self._own(UNEXPECTED, "There was no room to hold the output", "disk_full")
        return self._check_json(attempted, spool) if stage.expect_json else None

    def _ended_by_us(self, exit: Exit, command: Command) -> Diagnosis | None:
        if exit.timed_out:
            error_class = "sandbox" if self.stage.kind == "sandbox" else "timeout"
            return self._own(error_class, f"Timed out after {command.timeout_s:g} s", "timeout")
        if stop := self.signals.stop:
            return self._own(UNEXPECTED, f"Stopped by {stop.name}", "signal")
        if exit.start_error:
            return self._own(UNEXPECTED, exit.start_error, "not_started")
        error = exit.echo_error
        if error and (exit.code or not isinstance(error, BrokenPipeError)):
            return self._own(UNEXPECTED, f"Could not write the output: {error.strerror}", "output")
        return None

    def _check_json(self, attempted: Attempted, spool: Spool) -> Diagnosis | None:
        answer = attempted.account.answer if attempted.account else None
        if answer is None and spool.size > MAX_JSON_BYTES:
            cause = f"The output is over {MAX_JSON_BYTES >> 20} MiB, too long to check as JSON"
            return self._own("invalid_output", cause, "expect_json")
        what = "output" if answer is None else "answer"
        if answer is None:
            answer = b"".join(spool.chunks()).decode("utf-8-sig", errors="replace")
        try:
            json.loads(answer, parse_constant=_refuse_constant, parse_int=str)
        except (ValueError, RecursionError) as error:
            said = attempted.stdout.text if what == "output" else self._redact(answer)
            start = " ".join(said.strip()[:_QUOTED_CHARS].split())
            cause = f"The {what} is not valid JSON ({error}): {start}"
            cause = cause if start else f"The {what} is empty, where JSON was expected"
            found = self._own("invalid_output", cause, "expect_json")
            if what == "output" and start and not attempted.stdout.has_gaps:
                line = min(getattr(error, "lineno", 1), said.rstrip().count("\n") + 1)
                return replace(found, stream="stdout", line=line)
            return found
        return None

    def _own(self, error_class: str, cause: str, rule: str) -> Diagnosis:
        return Diagnosis(error_class, self._redact(cause)[:MAX_CAUSE_CHARS], f"runner.{rule}")

    def _redact(self, text: str) -> str:
        return redact_sensitive_text(text, known_secrets=self.known_secrets)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")
