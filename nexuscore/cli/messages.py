"""Nexus's own messages. They go to stderr, so that stdout stays the command's."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from nexuscore.process.echo import STDERR
from nexuscore.process.signals import Signals
from nexuscore.redaction import Redactor
from nexuscore.system import UnsupportedSystemError

BAD_USAGE = 2


def say(line: str, signals: Signals | None = None) -> None:
    """With `signals`, a stuck reader of stderr cannot keep Nexus from stopping."""
    line = Redactor.from_environment()(line)
    STDERR.write_line(f"nexus: {line}", signals)


@contextmanager
def logging_retries(signals: Signals) -> Iterator[None]:
    """Say what the retry loop logs about model calls."""

    class Saying(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage(), signals)

    logger, handler = logging.getLogger("nexuscore.retry"), Saying()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def usage_errors() -> Iterator[None]:
    """Turn a bad value, or a missing SDK, into a message and the exit code of a usage error."""
    try:
        yield
    except (ValueError, ImportError, UnsupportedSystemError) as error:
        for line in str(error).split("\n"):
            say(line)
        raise typer.Exit(BAD_USAGE) from None
