"""No headline contradicts the figures beside it, whatever the history."""

import re
from datetime import timedelta
from random import Random

import pytest

from metrics.dashboards import rolling
from metrics.dashboards.reliability import Reliability
from metrics.statistics import Rate, last_change
from runs.days import today
from runs.selectors.selection import Selection
from runs.templatetags.formats import day, percent
from tests.support.pages import lister, runs_on, words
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
        ([(18, 1), (2, 0.1), (8, 1)], "Back to normal after a dip", None),
        ([(10, 0.6), (13, 1), (5, 0.65)], "Getting less reliable: 65% (65 of 100)", 5),
        ([(14, 0.7), (13, 1), (2, 0)], "Failing now: the last 40 runs all failed.", None),
    ],
    ids=["steady", "step down", "step up", "recovery", "relapse", "outage"],
)
def test_the_answer_tells_the_present_and_when_it_began(project, show, stretches, start, since):
    history(project, *stretches)
    answer = show(PAGE).answer
    assert answer.startswith(start)
    assert f"since {ago(since)}," in answer if since else not re.search(r"since \d", answer)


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


def test_the_managers_questions_are_answered_on_the_pages_and_in_the_weekly_report(project, show):
    monday = today() - timedelta(days=today().weekday() + 7)
    fixing = runs_on(monday, succeeded=19, failures=1, task="fix", cost_usd=1)
    for number, run in enumerate(fixing):
        run["finished_at"] = run["started_at"].replace("T12:00", f"T12:{number + 1:02}")
    reviews = runs_on(
        monday, succeeded=1, failures=3, error_class="auth", task="review", cost_usd=2
    )
    store(project, *fixing, *reviews)
    weekly = show(f"{PAGE}weekly/").text
    assert "review 25% 1 of 4 likely 4.6–69.9% – Bad credentials $8.00 fix 95%" in weekly
    for text in (show(PAGE).text, weekly):
        assert "Account 75% 3 failed runs Bad credentials 3 Agent 25% 1 failed run" in text
    for text in (show(f"{PAGE}costs/").text, weekly):
        assert all(figure in text for figure in ("$28.00", "$7.00", "$1.40"))
        median, slow = map(int, re.findall(r"(\d+) min \d+ s", text)[:2])
        assert (median in (9, 10), slow in (18, 19)) == (True, True)


def in_order(days_ago, outcomes, **fields):
    """Runs a second apart, with `x` for each that failed."""
    reports = runs_on(days_ago, failures=len(outcomes), **fields)
    passed = {"status": "succeeded", "attempts": None}
    return [r if mark == "x" else r | passed for r, mark in zip(reports, outcomes, strict=True)]


def test_failures_that_are_not_in_a_row_come_before_weeks_of_improvement(project, show, viewer):
    history(project, (10, 0.6), (14, 0.9), ending=2)
    store(project, *in_order(1, "....xxxx.xxxx", error_class="quota"))
    page = show(PAGE)
    assert page.answer == "Failing now: 8 of the last 9 runs failed."
    assert "The main cause is “Out of quota”." in page.text
    assert [len(lister(viewer)(url)) for _text, url in page.links[:2]] == [8, 9]


def test_the_last_7_runs_open_7(project, show):
    store(project, *in_order(1, "xxx" + "." * 20 + "x" * 7))
    assert show(dict(show(PAGE).links)["7"]).answer == "The last 7 finished runs."


def test_the_days_after_an_outage_are_no_improvement(project, show):
    history(project, (20, 0.96), ending=6, per_day=25)
    store(project, *runs_on(5, succeeded=5, failures=20, error_class="server_error"))
    history(project, (4, 0.96), per_day=25)
    assert show(PAGE).answer == (
        f"Back to normal after a dip ({ago(5)}): "
        "96% (96 of 100) of runs succeeded since, and 96% (480 of 500) before."
    )


def test_silence_is_told_though_it_began_before_the_range(project, show):
    history(project, (3, 1), ending=40)
    assert show(PAGE).answer == f"No run has come since {ago(40)}."


def test_a_project_whose_runs_are_all_cancelled_is_not_on_target(project, show):
    history(project, (3, 1), ending=15)
    store(project, *(runs_on(n, succeeded=1)[0] | {"status": "cancelled"} for n in range(1, 15)))
    assert show(PAGE).answer == f"No run has succeeded or failed since {ago(15)}."
    assert "On target" not in show("/").text


def test_the_overview_names_the_cause_behind_its_badge(project, show):
    store(project, *runs_on(3, failures=20, error_class="timeout"))
    store(project, *runs_on(1, succeeded=24, failures=6, error_class="auth"))
    assert "Top failure Bad credentials 6 of the latest runs" in show("/").text


@pytest.mark.parametrize("most_runs", [30_000, 100])
def test_the_rolling_chart_keeps_a_short_dip(project, show, monkeypatch, most_runs):
    monkeypatch.setattr(rolling, "MOST_ROLLING_RUNS", most_runs)
    store(project, *runs_on(9, succeeded=50), *in_order(5, "." * 500 + "x" * 30 + "." * 500))
    store(project, *runs_on(1, succeeded=50))
    [line] = show(PAGE).series("rolling").values()
    dip = show(line["customdata"][line["y"].index(0)])
    assert dip.answer.startswith(f"The 30 runs that finished up to {ago(5)}")


def test_the_markdown_keeps_its_table_and_links_each_family(project, viewer):
    monday = today() - timedelta(days=today().weekday() + 7)
    store(project, *runs_on(monday, failures=1, task="a|b"), *runs_on(monday, succeeded=1))
    markdown = viewer.get(f"{PAGE}weekly.md").content.decode()
    assert "| `a\\|b` |" in markdown
    assert re.search(r"- Agent: \[.*&family=agent\)", markdown)


@pytest.mark.parametrize("seed", range(25))
def test_no_headline_contradicts_the_figures_beneath_it(project, seed):
    rng, days_ago, reports = Random(seed), 29, []
    while days_ago > 0:
        rate, hard = rng.choice([0.1, 0.6, 0.9, 1, 1]), rng.choice([0, 0.1, 0.8])
        error_class = rng.choice(["sandbox", "quota"])
        for _ in range(min(days_ago, rng.choice([1, 3, 12]))):
            tasks = ["hard" if rng.random() < hard else "easy" for _ in range(rng.randint(2, 9))]
            marks = ["x."[rng.random() < rate / (1 + (task == "hard"))] for task in tasks]
            runs = in_order(days_ago, marks, error_class=error_class)
            reports += [run | {"task": task} for run, task in zip(runs, tasks, strict=True)]
            days_ago -= 1
    store(project, *reports)
    answer = words(str(Reliability(Selection(project)).headline.answer()))
    passed = [run["status"] == "succeeded" for run in reports]
    stated = [int(a) / int(b) for a, b in re.findall(r"\((\d+) of (\d+)\)", answer)]
    last_30 = sum(passed[-30:]) / 30
    if sum(passed[-9:]) <= 1:
        assert answer.startswith("Failing now")
    if found := re.match(r"Failing now: (\d+ of )?the last (\d+)", answer):
        runs = int(found[2])
        assert passed[-runs:].count(False) == int((found[1] or found[2]).split()[0]) >= 0.75 * runs
    elif answer.startswith("Getting more"):
        assert min(stated[0], last_30) >= stated[1]
    elif answer.startswith("Getting less"):
        assert max(stated[0], last_30) <= stated[1]
    elif answer.startswith(("Better now", "Worse now")):
        before = float(re.search(r"from ([\d.]+)%", answer)[1]) / 100
        assert stated == [last_30]
        assert (last_30 > before) == answer.startswith("Better")
    elif answer.startswith("No clear change"):
        assert stated == [sum(passed) / len(passed)]
    else:
        assert round(stated[0], 9) in {
            round(sum(passed[-n:]) / n, 9) for n in range(1, len(passed) + 1)
        }


def test_one_failed_run_is_not_clearly_below_the_target(project, show):
    store(project, *runs_on(1, failures=1))
    assert "though that may be chance" in show("/projects/demo/").text

    store(project, *runs_on(1, failures=2))
    assert "clearly below the target" in show("/projects/demo/").text
