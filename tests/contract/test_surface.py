"""A program written against a release keeps working in every later one."""

import tomllib
from pathlib import Path

import pytest

from tests.contract.promises import SURFACES, recorded

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("surface", SURFACES)
def test_every_promise_is_kept(surface):
    assert sorted(recorded(surface) - set(SURFACES[surface]())) == []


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
