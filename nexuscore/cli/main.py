"""The entry point, which imports only the subcommand that it is about to run."""

import gc
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from nexuscore import __version__
from nexuscore.cli import commands
from nexuscore.cli.help import Command, Commands


def main() -> None:
    # Importing makes many objects and no garbage.
    gc.disable()
    nexus = app(sys.argv[1:2])
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    nexus(prog_name="nexus")


def app(wanted: Sequence[str] = ()) -> typer.Typer:
    """With the wanted subcommands, or with all if none of those exists."""
    # A trailing underscore lets a module stand for a keyword, such as `import`.
    modules = {m.name.rstrip("_"): m.name for m in pkgutil.iter_modules(commands.__path__)}
    asked = [name for name in wanted if name in modules]
    # Plain tracebacks: Typer's own can print local variables, and so secrets.
    nexus = typer.Typer(
        cls=Commands,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 120},
    )
    nexus.callback()(_nexus)
    for name in asked or modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        settings = getattr(module, "CONTEXT_SETTINGS", None)
        nexus.command(name, cls=Command, context_settings=settings)(module.command)
    return nexus


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"nexus {__version__}")
        raise typer.Exit


def _nexus(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run, retry and diagnose AI-agent work, and report it to a Nexus server."""
