"""Whatever the manual links to or names exists, and it names what programs are written against."""

import re
from functools import cache
from urllib.parse import urlsplit

import pytest
from django.core.management import get_commands, load_command_class
from typer.testing import CliRunner

import nexuscore
from nexuscore.cli.help import EXAMPLES
from nexuscore.cli.main import app
from nexuscore.reporting.wire import OUTCOME_OF_STATUS
from nexuscore.supervisor.options import StageOptions
from nexuscore.taxonomy import FAILURE_CLASSES
from tests.support.manual import PAGES, ROOT, tokens

_FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
_VARIABLE = re.compile(r"\bNEXUS_[A-Z_]*[A-Z]\b")
# Up to the wrapped command, a pipe, a comment or the line's end.
_COMMAND = re.compile(r"(?<![\w.-])(nexus|nexusweb) ([a-z]+)(.*?)(?= -- | \| | #|$)", re.MULTILINE)


def anchors(page):
    found = tokens(page)
    titles = [found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    return [
        t.attrs.get("href") or t.attrs["src"] for t in tokens(page) if {"href", "src"} & {*t.attrs}
    ]


def code(page):
    kinds = ("code_inline", "fence")
    return [token.content.replace("\\\n", "") for token in tokens(page) if token.type in kinds]


def names_in_the_manual():
    return {word for page in PAGES for text in code(page) for word in re.findall(r"\w+", text)}


@cache
def flags_of(program, command):
    if program == "nexusweb":
        parser = load_command_class(get_commands()[command], command).create_parser(
            program, command
        )
        return set(_FLAG.findall(parser.format_help()))
    shown = CliRunner().invoke(app([command]), [command, "--help"])
    assert shown.exit_code == 0, f"There is no `nexus {command}`"
    return set(re.findall(r"^  (--[a-z-]+)", shown.output, re.MULTILINE))


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"])
def test_every_relative_link_and_anchor_resolves(page):
    for link in map(urlsplit, links(page)):
        if not link.scheme:
            target = ((ROOT / page).parent / link.path).resolve() if link.path else ROOT / page
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in anchors(target), link.geturl()


def test_every_page_is_one_link_from_the_readme():
    assert set(PAGES) - set(links("README.md")) == {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_flag_exists(page):
    commands = [
        *(("nexus", name) for name in EXAMPLES),
        ("nexusweb", "policy"),
        ("nexusweb", "serve"),
    ]
    any_flag = set().union(*(flags_of(*command) for command in commands))
    for text in code(page):
        if text.startswith("--"):
            assert set(_FLAG.findall(text)) <= any_flag, text
        for program, command, rest in _COMMAND.findall(text):
            assert set(_FLAG.findall(rest)) <= flags_of(program, command), text


def test_every_variable_is_read_by_the_source():
    source = "".join(path.read_text() for path in ROOT.glob("nexus[cw]*/**/*.py"))
    named = {name for name in names_in_the_manual() if _VARIABLE.fullmatch(name)}
    # The reader of the GitLab example sets this one, for the example alone.
    assert named - set(_VARIABLE.findall(source)) == {"NEXUS_SOURCE"}


def test_the_manual_names_every_class_pipeline_key_and_python_name():
    results = {"Diagnosis", "HealResult", "Run", "SandboxResult"}
    wanted = {*FAILURE_CLASSES, *StageOptions.model_fields, *nexuscore.__all__} - results
    assert wanted - names_in_the_manual() == set()


def test_the_api_describes_itself(site):
    guide = site.get("/api/v1/openapi.json", "none").json()["info"]["description"]
    rows = dict(re.findall(r"^\| (\w+) \| (`.*`) \|$", guide, re.MULTILINE))
    assert all(f"`{status}`" in rows[outcome] for status, outcome in OUTCOME_OF_STATUS.items())
