"""`nexus redact`: a filter that removes secrets from any text."""

import codecs
import sys
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, cast

import typer

from nexuscore.redaction import ByteRedactor, Redactor

_READ_BYTES = 256 * 1024


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Files to read; they are not changed. Without any, or for -, standard input.",
            metavar="FILE",
            exists=True,
            dir_okay=False,
            allow_dash=True,
        ),
    ] = None,
) -> None:
    """Print text with its secrets replaced by markers.

    The values of secret-looking environment variables are removed too.
    """
    redactor = Redactor.from_environment()
    for path in files or [Path("-")]:
        if path == Path("-"):
            _filter(cast(BufferedIOBase, sys.stdin.buffer), "standard input", redactor)
        else:
            with path.open("rb") as file:
                _filter(file, str(path), redactor)


def _filter(source: BufferedIOBase, name: str, redactor: Redactor) -> None:
    data = source.read1(_READ_BYTES)
    # No rule can read UTF-16, so its secrets would pass through untouched.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        typer.echo(f"nexus redact: {name} is UTF-16. Convert it to UTF-8 first.", err=True)
        raise typer.Exit(2)
    stream = ByteRedactor(redactor)
    while data:
        _write(stream.feed(data))
        data = source.read1(_READ_BYTES)
    _write(stream.finish())


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
