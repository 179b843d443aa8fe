from collections import Counter
from datetime import timedelta
from random import Random

import numpy as np
import pytest
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.contingency_tables import StratifiedTable

from metrics.statistics import Rate, within_tasks
from metrics.tasks.results import judge
from runs.days import today
from runs.templatetags.formats import day
from tests.support.pages import runs_on
from tests.support.reports import store
from tests.support.simulations import random_mix, random_side

PAGE, API = "/projects/demo/", "/api/v1/metrics/compare"
RATES = [0, 0, 0.2, 0.4, 0.6, 0.8, 0.8, 0.9] * 5


def changed_mix(project, before=5, after=2, hard=88):
    """2.0 is better at both tasks, and worse overall."""
    for ago, version, task, succeeded, runs in (
        (before, "1.0", "easy", 171, 180),
        (before, "1.0", "hard", 8, 20),
        (after, "2.0", "hard", hard, 160),
        (after, "2.0", "easy", 40, 40),
    ):
        fields = {"task": task, "agent_version": version}
        reports = runs_on(ago, succeeded=succeeded, failures=runs - succeeded, **fields)
        starts = Random(0).sample([run["started_at"] for run in reports], runs)
        store(project, *(r | {"started_at": at} for r, at in zip(reports, starts, strict=True)))


@pytest.mark.parametrize("seed", range(5))
def test_the_difference_and_its_test_agree_with_statsmodels(seed):
    rng = Random(seed)

    def drawn(rate):
        runs = rng.randint(5, 90)
        return Rate(sum(rng.random() < rate for _ in range(runs)), runs)

    pairs = [(drawn(task / 10 + 0.2), drawn(task / 10 + 0.1)) for task in range(8)]
    found = within_tasks(pairs)
    tables = [[[rate.count, rate.of - rate.count] for rate in pair] for pair in pairs]
    test = StratifiedTable(tables).test_null_odds(correction=True)
    assert found.p_value == pytest.approx(test.pvalue)
    # A regression with a term for each task has the Mantel-Haenszel weights.
    runs = [
        (run < rate.count, side == 0, *(task == each for each in range(8)))
        for task, pair in enumerate(pairs)
        for side, rate in enumerate(pair)
        for run in range(rate.of)
    ]
    table = np.array(runs, dtype=float)
    fit = OLS(table[:, 0], table[:, 1:]).fit(cov_type="HC0")
    assert found.value == pytest.approx(fit.params[0])
    assert found.interval == pytest.approx(tuple(fit.conf_int()[0]), abs=0.005)


def test_small_counts_are_tested_exactly():
    # Each task's one success falls to the first side with a chance of a half.
    assert within_tasks([(Rate(1, 1), Rate(0, 1))] * 5).p_value == pytest.approx(2 / 32)
    assert within_tasks([(Rate(3, 3), Rate(3, 3))] * 2).interval.high > 0.2


@pytest.mark.parametrize(("outage", "most"), [(0, 0.07), (0.9, 0.1)])
def test_an_agent_is_seldom_found_to_differ_from_itself(outage, most):
    rng = Random(1)
    verdicts = Counter(
        judge(
            random_side(rng, RATES, mix=random_mix(rng, RATES), later=True, outage=outage),
            random_side(rng, RATES, mix=random_mix(rng, RATES)),
        ).verdict
        for _ in range(100)
    )
    assert verdicts["better"] + verdicts["worse"] <= most * 100
    assert bool(verdicts["outage"]) == bool(outage)


def test_a_real_gap_is_found():
    rng, better = Random(2), [rate + 0.1 for rate in RATES]
    found = [judge(random_side(rng, better), random_side(rng, RATES)).verdict for _ in range(50)]
    assert found.count("better") >= 40


def test_a_change_of_mix_convicts_no_version(project, api, show):
    changed_mix(project)
    [value] = api.get(API, by="agent_version", baseline="1.0").json()["values"]
    assert value["difference"] == pytest.approx(0.085, abs=0.001)
    assert value | {"difference": 0, "interval": 0} == {
        "value": "2.0",
        "counted": 200,
        "succeeded": 128,
        "shared_tasks": 2,
        "difference": 0,
        "interval": 0,
        "verdict": "unclear",
        "outage": None,
        "changes": None,
    }
    page = show(f"{PAGE}compare/")
    assert page.answer == "On the same tasks, there is no clear difference between 2.0 and 1.0."
    assert "hard was 80% of the runs, against 10%." in page.text
    assert "hard 2.0 55% 88 of 160" in page.text
    on = today() - timedelta(days=3)
    assert "no clear difference" in show(f"{PAGE}compare/", by="date", on=on).answer
    assert api.get(API, by="date", on=on).json()["values"][0]["verdict"] == "unclear"
    reliability = show(PAGE)
    assert reliability.answer.startswith("The mix of tasks has changed")
    assert "Version 2.0" not in reliability.text


def test_the_weekly_report_judges_within_tasks(project, show):
    monday = today() - timedelta(days=today().weekday() + 7)
    changed_mix(project, before=monday - timedelta(days=3), after=monday, hard=110)
    assert "another mix of tasks. On the same tasks, runs do better" in show(f"{PAGE}weekly/").text


def test_a_fall_that_an_easier_mix_hides_is_found(project, show):
    for ago in range(12, 0, -1):
        easy, hard, solved = (10, 10, 8) if ago > 5 else (18, 2, 0)
        store(
            project,
            *runs_on(ago, succeeded=solved, failures=hard - solved, task="hard"),
            *runs_on(ago, succeeded=easy, task="easy"),
        )
    assert "On the same tasks, runs do worse" in show(PAGE).text


def test_no_task_in_common_gives_no_verdict(project, api, show):
    store(project, *runs_on(3, succeeded=30, model="a", task="x"))
    store(project, *runs_on(2, failures=20, model="b", task="y"))
    [value] = api.get(API, by="model").json()["values"]
    assert (value["verdict"], value["difference"]) == ("different_tasks", None)
    assert show(f"{PAGE}compare/").answer == "No verdict: b and a have no task in common."


@pytest.mark.parametrize(
    ("error_class", "failures", "verdict"),
    [
        ("server_error", [0, 0, 18, 0, 0, 0], "outage"),
        ("quota", [0, 6, 20, 4, 0, 0], "outage"),
        ("server_error", [4, 5, 4, 3, 5, 4], "worse"),
        ("sandbox", [0, 0, 18, 0, 0, 0], "worse"),
    ],
)
def test_one_spell_of_outside_failures_is_an_outage(
    project, api, show, error_class, failures, verdict
):
    store(project, *runs_on(9, succeeded=120, agent_version="1.0"))
    for ago, count in zip(range(6, 0, -1), failures, strict=True):
        fields = {"error_class": error_class, "agent_version": "2.0"}
        store(project, *runs_on(ago, succeeded=20 - count, failures=count, **fields))
    assert api.get(API).json()["values"][0]["verdict"] == verdict
    assert ("Version 2.0 succeeded" in show(PAGE).text) == (verdict == "worse")
    if failures[1] == 0 and verdict == "outage":
        when = day(today() - timedelta(days=4))
        assert show(f"{PAGE}compare/").answer.endswith(f"comes from an outage ({when}).")


def test_versions_are_compared_only_within_an_agent(project, api, show):
    store(project, *runs_on(5, succeeded=60, agent="claude", agent_version="2.1.0"))
    store(project, *runs_on(3, failures=20, agent="codex", agent_version="0.17.0"))
    assert api.get(API, by="agent_version").json()["values"] == []
    assert "only within one agent" in show(f"{PAGE}compare/", by="agent_version").answer
    assert "Version 0.17.0 succeeded" not in show(PAGE).text
    store(project, *runs_on(1, succeeded=20, agent="codex", agent_version="0.18.0"))
    assert show(f"{PAGE}compare/").answer.startswith("0.18.0 does better than 0.17.0")
    assert api.client.get(API, {"by": "model", "baseline": "nobody"}).status_code in (400, 422)
