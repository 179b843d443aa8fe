from datetime import UTC, date, datetime

from django.urls import reverse
from markdown_it import MarkdownIt

from metrics.dashboards.weekly_markdown import weekly_markdown
from tests.support.pages import runs_on, words
from tests.support.reports import failed, report, store, succeeded

BEFORE, MONDAY, SUNDAY = date(2026, 2, 25), date(2026, 3, 2), date(2026, 3, 8)
NOW = datetime(2026, 3, 11, tzinfo=UTC)


def rendered(project):
    text = weekly_markdown(project, link=lambda path: f"https://nexus.test{path}", now=NOW)
    return MarkdownIt().render(text)


def section(project, title):
    return words(rendered(project).split(f"<h2>{title}</h2>")[1].split("<h2>")[0])


def test_the_last_complete_week_is_held_against_its_target_and_the_week_before(project):
    store(project, *runs_on(BEFORE, succeeded=40), *runs_on(date(2026, 3, 9), failures=7))
    store(project, *runs_on(MONDAY, succeeded=20), *runs_on(SUNDAY, failures=20))
    assert (
        "50% (20 of 40) of runs succeeded, below the target of 90%. "
        "That is a clear fall (−50 points) from 100% (40 of 40) the week before."
    ) in words(rendered(project))


def test_a_week_in_which_the_clocks_change_ends_at_local_midnight(project, settings):
    settings.TIME_ZONE = "America/New_York"
    store(project, report("in", started_at="2026-03-09T03:59:59Z"))
    store(project, report("out", "failed", started_at="2026-03-09T04:00:00Z"))
    assert "100% (1 of 1)" in words(rendered(project))


def test_failures_are_new_regressed_or_known_or_ignored(project, engineer):
    for message in ("old", "back", "mended later"):
        store(project, *runs_on(BEFORE, failures=1, message=message))
    for message in ("old", "back", "fresh", "noise", "mended later"):
        store(project, *runs_on(MONDAY, failures=2, message=message))
    store(project, *runs_on(date(2026, 3, 10), failures=1, message="mended later"))
    for pattern, state, day in [
        ("back", "resolved", 1),
        ("mended later", "resolved", 5),
        ("noise", "ignored", 1),
    ]:
        project.groups.filter(pattern=pattern).update(
            state=state, state_changed_at=NOW.replace(day=day)
        )
    assert section(project, "New failures") == "Tests failed fresh: 2 failed runs"
    back = project.groups.get(pattern="back").key
    engineer.post(reverse("failure-state", args=["demo", back]), {"state": "resolved"})
    assert project.groups.get(key=back).state_changed_at > NOW
    assert (
        section(project, "Resolved failures that came back") == "Tests failed back: 2 failed runs"
    )
    assert all(name in section(project, "Known failures") for name in ("old", "mended later"))
    assert section(project, "Ignored failures") == "Tests failed noise: 2 failed runs"
    assert "Mon 2 Mar: " in section(project, "Day by day")


def test_retries_are_credited_only_with_runs_that_then_succeeded(project):
    limited = failed("rate_limit")
    store(project, *runs_on(MONDAY, succeeded=2, attempts=[limited, succeeded()]))
    store(project, *runs_on(MONDAY, failures=1, attempts=[limited, limited]))
    store(project, *runs_on(MONDAY, succeeded=1))
    assert section(project, "What retries saved") == (
        "Retries saved 2 of the 3 runs that were retried. "
        "Without them the success rate would have been 25%."
    )


def test_unknown_cost_is_never_zero(project):
    store(project, *runs_on(MONDAY, succeeded=2))
    assert section(project, "Cost and time").startswith("No run states its cost.")
    store(project, *runs_on(MONDAY, succeeded=1, failures=1, cost_usd=1.5))
    assert section(project, "Cost and time").startswith(
        "Runs cost $3.00 in all. With the failures counted in, a success cost $3.00. "
        "Failed runs took $1.50 of the total. The cost of 2 runs is unknown, and left out."
    )


def test_reported_text_stays_text(project):
    project.name = "<img src=x> [a](b)"
    store(project, *runs_on(MONDAY, failures=1, message="`` <script> *bold* ![a](b) `"))
    page = rendered(project)
    assert not any(tag in page for tag in ("<img", "<script", "<em>"))
    assert page.count("<a ") == page.count('<a href="https://nexus.test/projects/demo/')
    assert "<script> *bold* ![a](b)" in words(page)


def test_the_download_is_the_week_and_the_filters_on_the_page(project, viewer, show):
    store(project, *runs_on(MONDAY, succeeded=1, model="a"), *runs_on(MONDAY, failures=1))
    page = show("/projects/demo/weekly/", week=SUNDAY, model="a")
    response = viewer.get(dict(page.links)["Markdown"])
    assert "demo-2026-03-02.md" in response["Content-Disposition"]
    assert page.answer in words(MarkdownIt().render(response.content.decode()))
    assert "100% (1 of 1)" in page.answer


def test_a_day_of_skipped_runs_is_not_said_to_have_had_none(project, show):
    store(project, report(status="skipped", started_at="2026-01-12T12:00:00Z"))
    assert "No runs to count Mon" in show("/projects/demo/weekly/", week="2026-01-12").text
