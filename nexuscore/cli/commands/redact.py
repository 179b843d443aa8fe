"""`nexus redact`: a filter that removes secrets from any text."""

import codecs
import sys
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, cast

import typer

from nexuscore.redaction import StreamRedactor, environment_secrets

_READ_BYTES = 256 * 1024


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Files to read; they are not changed. Without any, or for -, standard input.",
            metavar="[FILE]...",
            exists=True,
            dir_okay=False,
            allow_dash=True,
        ),
    ] = None,
) -> None:
    """Print text with its secrets replaced by markers.

    The values of secret-looking environment variables are removed too.
    """
    known_secrets = environment_secrets()
    for path in files or [Path("-")]:
        if path == Path("-"):
            _filter(cast(BufferedIOBase, sys.stdin.buffer), "standard input", known_secrets)
        else:
            with path.open("rb") as file:
                _filter(file, str(path), known_secrets)


def _filter(source: BufferedIOBase, name: str, known_secrets: tuple[str, ...]) -> None:
    data = source.read1(_READ_BYTES)
    # No rule can read UTF-16, so its secrets would pass through untouched.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        typer.echo(f"nexus redact: {name} is UTF-16. Convert it to UTF-8 first.", err=True)
        raise typer.Exit(2)
    # Bytes that are not UTF-8 come out as they went in.
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    redactor = StreamRedactor(known_secrets)
    while data:
        _write(redactor.feed(decoder.decode(data)))
        data = source.read1(_READ_BYTES)
    _write(redactor.feed(decoder.decode(b"", final=True)) + redactor.finish())


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()
