"""Partial costs, runs that rates leave out, and the day on which a cost counts."""

import csv

import pytest
from django.utils import timezone

from metrics.dashboards.figures import Figures
from metrics.policy.selectors import Policies
from metrics.rollups.update import fold
from runs.days import ONE_DAY, start_of, today
from runs.prices.services import set_price
from runs.selectors.selection import Selection
from runs.templatetags.formats import cost
from tests.support.members import viewer
from tests.support.pages import Shown
from tests.support.reports import failed, report, store, succeeded
from tests.support.sessions import CALL_USD, calls, telemetry

__all__ = ["viewer"]

PERSON = {"labels": {"interactive": "true"}, "cost_usd": 1}


def test_a_cost_that_lacks_an_attempt_is_a_lower_bound(api):
    unpriced = failed(model="home-made", input_tokens=900_000)
    run = api.send(report(attempts=[unpriced, succeeded(cost_usd=0.01)]))
    figures = Figures.of(Selection(api.project))
    assert (run["cost_usd"], run["cost_partial"], api.summary()["cost_partial"]) == (
        0.01,
        True,
        True,
    )
    assert {cost(figures.spent), cost(figures.spent_per_success), figures.cost.text} == {
        "at least $0.0100"
    }


def test_a_projects_price_completes_a_partial_cost(api):
    call = {"type": "model", "status": "succeeded", "input_tokens": 10**6}
    steps = [call | {"name": "known", "cost_usd": 1}, call | {"name": "home-made"}]
    assert api.send(report(attempts=[succeeded(steps=steps)]))["cost_partial"]
    set_price(api.project, "home-made", actor="test", input_usd=2, output_usd=2)
    run = api.run()
    assert (run["cost_usd"], run["cost_partial"], api.summary()["cost_partial"]) == (
        3,
        False,
        False,
    )


@pytest.mark.parametrize("is_folded", [False, True])
def test_rates_leave_out_sessions_and_evidence_unless_there_is_nothing_else(api, is_folded):
    def rates(**filters):
        if is_folded:
            fold(api.project)
        summary = api.summary(**filters)
        shown = Figures.of(Selection(api.project, where=filters)).success.rate
        assert (shown.value, summary["first_try_rate"]) == (summary["recent"]["rate"],) * 2
        assert len(api.run_ids(outcome="counted", **filters)) == summary["recent"]["counted"]
        return summary["recent"]["counted"], summary["recent"]["rate"]

    api.batch([report(f"chat-{n}", **PERSON) for n in range(3)])
    assert rates() == (3, 1)
    api.send(
        report("night", "failed"), report("found", "failed", imported=True, failures_only=True)
    )
    assert (rates(), rates(**{"label.interactive": "true"})) == ((1, 0), (3, 1))
    summary = api.summary()
    assert (summary["runs"]["succeeded"], summary["cost_usd"]["total"]) == (3, 3)
    api.send(report("found", "failed", attempts=[failed()]))
    assert rates() == (2, 0)


def test_a_cost_counts_towards_the_budget_of_the_day_that_it_was_spent(api):
    midnight = start_of(today())
    made = calls(2, start=midnight - ONE_DAY) + calls(3, name="b", start=midnight, every_s=1)
    api.post(telemetry("session-1", made), "/v1/logs")
    api.send(report(started_at=str(midnight - ONE_DAY), finished_at=str(midnight), cost_usd=50))
    spent_usd = Policies(api.project, timezone.now()).spend.nano_usd / 1e9
    assert spent_usd == pytest.approx(50 + 3 * CALL_USD)


def test_retries_of_no_known_class_are_in_the_classes_too(api):
    api.send(report(attempts=[succeeded(internal_retries=2)]))
    assert api.summary()["internal_retries"]["by_class"] == {"unknown": 2}


def test_a_run_whose_runner_was_killed_has_its_agent_and_its_cost(api):
    told = {"status": "running", "cost_usd": 2, "details": {"agent": "codex", "agent_version": "1"}}
    run = api.send(report(status="lost", attempts=[told]))
    assert (run["agent"], run["agent_version"], run["cost_usd"]) == ("codex", "1", 2)


def test_a_partial_cost_is_marked_on_retries_in_charts_and_in_the_export(project, viewer):
    attempts = [failed("timeout", cost_usd=1), succeeded(cost_usd=2, cost_partial=True)]
    store(project, report(attempts=attempts))

    assert "Cost of retries at least $2.00" in Shown(viewer, "/projects/demo/retries/").text
    page = Shown(viewer, "/projects/demo/costs/")
    for chart in ("spending", "cost"):
        [trace] = page.series(chart).values()
        assert "at least $3.00" in trace["hovertext"][-1]
    export = b"".join(viewer.get("/projects/demo/runs/export.csv").streaming_content)
    [row] = csv.DictReader(export.decode("utf-8-sig").splitlines())
    assert (row["cost_usd"], row["cost_partial"]) == ("3.0", "true")


@pytest.mark.parametrize("days_ago", [0, 1])
def test_a_budget_that_a_partial_cost_has_spent_says_at_least(api, days_ago):
    midnight = start_of(today())
    times = {"started_at": str(midnight - days_ago * ONE_DAY), "finished_at": str(midnight)}
    api.send(report(cost_usd=5, cost_partial=True, **times))
    api.project.policies.create(task=None, daily_budget_usd=1)
    assert "at least $5" in Policies(api.project, timezone.now()).over_budget.reason
