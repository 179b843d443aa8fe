from datetime import datetime, timedelta

import pytest

from tests.support.pages import Shown, runs_on
from tests.support.reports import failed, store, succeeded

TOOLS = "/projects/demo/tools/"
OUT_OF_TIME = "Timed out after 600 s, while still working"


def lasting(seconds, run):
    end = datetime.fromisoformat(run["started_at"]) + timedelta(seconds=seconds)
    return run | {"finished_at": end.isoformat()}


@pytest.mark.parametrize(
    ("cause", "took_s", "turns", "advice"),
    [
        (OUT_OF_TIME, 30, 20, "Keep the time limit"),
        (OUT_OF_TIME, 590, 2, "Raise the time limit"),
        ("Reached max turns (20)", 30, 19, "Raise the limit on turns"),
        ("Reached max turns (20)", 590, 2, "Keep the limit on turns"),
        ("Exceeded USD budget (5)", 590, 20, "do not show that turns or time ran out"),
    ],
)
def test_a_limit_is_judged_in_its_own_unit(project, viewer, cause, took_s, turns, advice):
    done = runs_on(1, succeeded=12, attempts=[succeeded(turns=turns)])
    stopped = runs_on(1, failures=2, attempts=[failed("agent_limit", cause, turns=20)])
    store(project, *(lasting(took_s, run) for run in done), *(lasting(600, run) for run in stopped))
    assert advice in Shown(viewer, TOOLS).text


def test_every_tool_is_on_some_page(project, viewer):
    steps = [{"type": "tool", "name": f"tool-{n:02}", "status": "succeeded"} for n in range(30)]
    store(project, *runs_on(1, succeeded=1, attempts=[succeeded(steps=steps)]))
    first, second = (Shown(viewer, TOOLS, page=page).text for page in (1, 2))
    assert ("Page 1 of 2" in first, first.count("tool-"), second.count("tool-")) == (True, 25, 5)
