import re
import shlex

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from nexuscore.cli.help import EXAMPLES
from nexuscore.cli.main import app


def help_of(*words):
    return CliRunner().invoke(app(), [*words, "--help"], prog_name="nexus").output


def test_every_command_has_an_example_and_the_everyday_ones_come_first():
    listed = [line.split()[0] for line in help_of().partition("Commands:\n")[2].splitlines()]
    assert listed == list(EXAMPLES)


def test_no_summary_is_cut_short_in_80_columns():
    shown = CliRunner().invoke(app(), ["--help"], terminal_width=78).output
    summaries = shown.partition("Commands:\n")[2].splitlines()
    assert [line.endswith("...") for line in summaries] == [False] * len(EXAMPLES)


@pytest.mark.parametrize(("name", "example"), EXAMPLES.items())
def test_an_example_is_shown_and_is_a_valid_command(name, example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in ("build.log", "nightly.toml", "execution.json"):
        (tmp_path / file).touch()
    with get_command(app()).commands[name].make_context(name, shlex.split(example)[2:]):
        shown = help_of(name)
    assert example in shown
    assert "<bool>" not in shown


def test_the_common_options_of_run_stand_above_the_rest():
    common = help_of("run").partition("Common options:\n")[2].partition("\n\n")[0]
    assert ("--verify " in common, "--task " in common, "--grace" in common) == (True, True, False)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("run", "COMMAND..."), ("import", "[FILE]..."), ("explain", "[FILE]"), ("report", "PATH...")],
)
def test_arguments_and_choices_are_written_plainly(name, arguments):
    shown = help_of(name)
    assert shown.startswith(f"Usage: nexus {name} [OPTIONS] {arguments}\n")
    assert f"Arguments:\n  {arguments}  " in shown
    assert not re.search(r"[<\[]\w+\|", shown)
