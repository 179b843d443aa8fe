"""No headline contradicts the figures beside it, whatever the history."""

import re
from datetime import timedelta
from random import Random

import pytest

from metrics.statistics import Rate, last_change
from runs.days import today
from runs.templatetags.formats import day, percent
from tests.support.pages import runs_on
from tests.support.reports import store

PAGE = "/projects/demo/"


def history(project, *stretches, seed=0, ending=1, per_day=20):
    """Stretches of days, each with its success rate, with the failures spread at random."""
    rng, ago = Random(seed), ending + sum(days for days, *_ in stretches)
    for days, rate, *version in stretches:
        for _ in range(days):
            ago, failures = ago - 1, round(per_day * (1 - rate))
            runs = runs_on(ago, succeeded=per_day - failures, failures=failures)
            starts = rng.sample([run["started_at"] for run in runs], len(runs))
            more = {"agent_version": "".join(version) or None}
            store(
                project,
                *(r | more | {"started_at": at} for r, at in zip(runs, starts, strict=True)),
            )


def ago(days):
    return day(today() - timedelta(days=days))


@pytest.mark.parametrize(
    ("stretches", "start", "since"),
    [
        ([(28, 0.9)], "No clear change: 90% (504 of 560)", None),
        ([(22, 0.95), (6, 0.6)], "Getting less reliable: 60% (72 of 120)", 6),
        ([(5, 0.6), (23, 0.95)], "Getting more reliable: 95% (437 of 460)", 23),
        ([(18, 1), (2, 0.1), (8, 1)], "Getting more reliable: 100% (160 of 160)", 8),
        ([(10, 0.6), (13, 1), (5, 0.65)], "Getting less reliable: 65% (65 of 100)", 5),
        ([(14, 0.7), (13, 1), (2, 0)], "Failing now: the last 40 runs all failed.", None),
    ],
    ids=["steady", "step down", "step up", "recovery", "relapse", "outage"],
)
def test_the_answer_tells_the_present_and_when_it_began(project, show, stretches, start, since):
    history(project, *stretches)
    answer = show(PAGE).answer
    assert answer.startswith(start)
    assert f"since {ago(since)}," in answer if since else "since" not in answer


def test_what_changed_at_that_time_is_named(project, show):
    history(project, (20, 0.95, "1.0"), (6, 0.6, "2.0"))
    expected = "Version 2.0 took over at that time. Most of the difference is in “Tests failed”"
    assert expected in show(PAGE).text


def test_a_change_within_the_last_day_is_not_hidden_by_that_days_rate(project, show):
    history(project, (1, 1), per_day=400, ending=2)
    store(project, *runs_on(1, succeeded=400))
    history(project, (1, 0.5), per_day=30, ending=0)
    assert "50% (15 of 30)" in show(PAGE).answer


def test_a_sparse_history_claims_no_trend_and_is_not_silent(project, show):
    for days_ago in (28, 19, 10):
        store(project, *runs_on(days_ago, succeeded=1))
    assert show(PAGE).answer.endswith("That is too few runs to show a trend.")
    assert show("/").answer.startswith("Nothing needs attention")


def test_a_silent_project_is_not_on_target(project, show):
    history(project, (5, 1), ending=60)
    assert show(PAGE, days=90).answer == f"No run has come since {ago(60)}."
    page = show("/")
    assert page.answer == f"demo needs attention: no run has come since {ago(60)}."
    assert "On target" not in page.text


def test_a_bad_week_is_not_hidden_by_the_last_30_runs(project, show):
    store(project, *runs_on(3, succeeded=17, failures=53), *runs_on(1, succeeded=30))
    page = show("/")
    assert (
        page.answer == "demo had a bad week: 47% (47 of 100) of runs succeeded in the last 7 days."
    )
    assert "On target" not in page.text


def test_chance_is_seldom_taken_for_a_change():
    rng = Random(1)

    def month():
        return [Rate(sum(rng.random() < 0.85 for _ in range(20)), 20) for _ in range(30)]

    assert sum(last_change(month()) is not None for _ in range(200)) <= 10


@pytest.mark.parametrize(
    ("share", "text"), [(1799 / 2000, "89.9%"), (0.9946, "99.4%"), (0.57, "57%"), (2 / 3, "66.7%")]
)
def test_a_rate_is_never_rounded_up_to_a_target(share, text):
    assert percent(share) == text


def test_the_managers_questions_are_answered_on_the_page_and_in_the_weekly_report(project, show):
    monday = today() - timedelta(days=today().weekday() + 7)
    fixing = runs_on(monday, succeeded=19, failures=1, task="fix", cost_usd=1)
    for number, run in enumerate(fixing):
        run["finished_at"] = run["started_at"].replace("T12:00", f"T12:{number + 1:02}")
    reviews = runs_on(
        monday, succeeded=1, failures=3, error_class="auth", task="review", cost_usd=2
    )
    store(project, *fixing, *reviews)
    for path in (PAGE, f"{PAGE}weekly/"):
        text = show(path).text
        assert "Account 75% 3 failed runs Bad credentials 3 Agent 25% 1 failed run" in text
        assert "review 25% 1 of 4 likely 4.6–69.9% – Bad credentials $8.00 fix 95%" in text
        assert all(figure in text for figure in ("$28.00", "$7.00", "$1.40"))
        median, slow = map(int, re.findall(r"(\d+) min \d+ s", text)[:2])
        assert (median in (9, 10), slow in (18, 19)) == (True, True)
