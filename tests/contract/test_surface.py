"""A program written against a release keeps working in every later one."""

import tomllib
from ast import literal_eval
from pathlib import Path

import pytest

from tests.contract.promises import SURFACES, recorded

ROOT = Path(__file__).parents[2]


def needs_less(promise, today):
    """To make an argument optional breaks no caller."""
    subject, words, needed = promise.partition(" needs only ")
    now = [each.partition(words)[2] for each in today if words and each.startswith(subject + words)]
    return any(set(literal_eval(each)) <= set(literal_eval(needed)) for each in now)


@pytest.mark.parametrize("surface", SURFACES)
def test_every_promise_is_kept(surface):
    today = set(SURFACES[surface]())
    gone = recorded(surface) - today
    assert sorted(promise for promise in gone if not needs_less(promise, today)) == []


@pytest.mark.parametrize("surface", SURFACES)
def test_every_new_promise_is_recorded(surface):
    new = sorted(set(SURFACES[surface]()) - recorded(surface))
    assert new == [], "If these are meant to last, run: python -m tests.contract.promises"


def test_the_server_brings_all_that_the_runner_needs():
    server, runner = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "nexuscore")
    )
    assert set(runner["dependencies"]) <= set(server["dependencies"])
    assert runner["optional-dependencies"].items() <= server["optional-dependencies"].items()
