import re
from datetime import timedelta

import pytest
from django.utils import timezone

from runs.models import Attempt, LogArtifact
from runs.records import LOGS_EXPIRED
from tests.support.pages import Shown, words
from tests.support.reports import failed, report, store, succeeded
from tests.support.secrets import github_token

T = 1768208400


def show(client, run, **query):
    return Shown(client, run.get_absolute_url(), **query)


def steps(page):
    return [words(step) for step in re.findall(r'<a id="attempt-.*?</a>', page.html, re.DOTALL)]


@pytest.mark.parametrize(
    ("status", "fields", "answer"),
    [
        ("succeeded", {}, "Succeeded at the first try."),
        (
            "fixed",
            {"attempts": [failed("timeout"), succeeded()]},
            "Succeeded after 1 retry (Timed out).",
        ),
        (
            "fixed",
            {"attempts": [failed("invalid_output"), succeeded(call=2)]},
            "Succeeded after an error: Unusable answer.",
        ),
        ("fixed", {"details": {"retry_count": 2}}, "Succeeded after 2 retries."),
        (
            "failed",
            {"attempts": [failed("timeout"), failed("auth")]},
            "Bad credentials: the run failed after 2 attempts.",
        ),
        (
            "fixed",
            {"attempts": [failed("timeout"), failed("auth"), succeeded(call=2)]},
            "Succeeded after 1 retry (Timed out, Bad credentials).",
        ),
        (
            "not_fixed",
            {"attempts": [succeeded(), failed("sandbox", call=2), failed("sandbox", call=3)]},
            "Tests failed: the run failed after 2 attempts.",
        ),
        ("failed", {"details": {"last_error_class": "quota"}}, "Failed: Out of quota."),
        ("not_fixed", {}, "Failed, and no reported error explains why."),
        ("lost", {"finished_at": T}, "Lost: its runner was last heard from on 12 Jan"),
        ("running", {"attempts": [{"status": "running"}]}, "Still running: attempt 1 of main."),
        ("no_issues", {}, "Skipped, so it counts in no rate."),
    ],
)
def test_the_page_opens_with_what_happened(project, viewer, status, fields, answer):
    run = store(project, report(status=status, **fields))

    assert show(viewer, run).answer.startswith(answer)


def test_timeline_gives_each_attempt_its_class_cause_rule_decision_and_place(project, viewer):
    attempts = [
        {"stage": "test", "status": "expected_failure", "started_at": T, "finished_at": T + 2},
        failed(stderr="Error code: 429", started_at=T + 2, finished_at=T + 4, action="retry")
        | {"wait_s": 1},
        failed("invalid_output", "not JSON", started_at=T + 5, action="failover"),
        failed("auth", "no key", call=2, finished_at=T + 10, action="skip"),
    ]
    run = store(project, report(attempts=attempts))

    page = show(viewer, run)

    rule = run.attempts.get(stage="main", call=1, number=1).error.rule
    assert steps(page) == [
        "test attempt 1 Expected failure 2 s",
        f"main attempt 1 Rate limited 2 s Error code: 429Rule {rule}Retry after 1 s",
        "main attempt 2 Unusable answer – not JSONFail over",
        "main call 2, attempt 1 Bad credentials – no keySkip the stage",
    ]
    assert '<i style="left: 20.0%; width: 20.0%">' in page.html
    assert '<i class="wait" style="left: 40.0%; width: 10.0%">' in page.html


def test_the_attempt_that_ended_the_run_is_open_at_its_cause(project, engineer):
    ending = failed(stage="a", stdout="hello", stderr="one\nError code: 401 - bad key\nthree")
    cleanup = succeeded(stage="b", logs=[{"stream": "stderr", "text": "tidied"}])
    run = store(project, report(status="failed", attempts=[ending, cleanup]))

    page = show(engineer, run)

    assert re.findall(r'data-stream="(\w+)"', page.html) == ["stderr", "stdout"]
    cause = re.search(r'<div class="line is-cause".*?</div>', page.html)[0]
    assert words(cause) == "2Error code: 401 - bad key"
    assert "tidied" not in page.text


@pytest.mark.parametrize("query", [{"class": "timeout"}, {"q": "FIRST log"}])
def test_a_link_from_a_list_opens_the_attempt_that_it_was_listed_for(project, engineer, query):
    attempts = [failed("timeout", "a", stderr="first log"), failed("auth", "b", stderr="last log")]
    store(project, report(status="failed", attempts=attempts))

    [url] = [
        u for text, u in Shown(engineer, "/projects/demo/runs/", **query).links if text == "run-1"
    ]

    assert "first log" in Shown(engineer, url).text


def test_cuts_and_redactions_are_marked_and_the_download_is_the_stored_text(project, engineer):
    log = f"token {github_token()}\n" + "working\n" * 20_000 + "Error: it broke\n"
    run = store(project, report("a/../b", "failed", attempts=[failed(stderr=log)]))

    page = show(engineer, run)
    download = engineer.get(next(url for _, url in page.links if "/logs/" in url))

    assert re.search(r"[\d,]+ bytes were cut here", page.text)
    assert "1 secret removed" in page.text
    assert '<mark class="redacted"' in page.html
    assert download.content.decode() == LogArtifact.objects.get().text
    assert download["Content-Disposition"] == (
        'attachment; filename="ab-main-call-1-attempt-1.stderr.log"'
    )


def test_a_viewer_sees_the_cause_and_nothing_that_amounts_to_a_log(project, viewer):
    log = "Error: no key\n" + "working\n" * 100 + "RAW"
    attempt = failed(message=log, stderr=log, command="RAW")
    attempt["details"] = {"tail": "RAW"}
    run = store(project, report(status="failed", attempts=[attempt], details={"tail": "RAW"}))

    page = show(viewer, run)

    assert "Error: no key" in page.text
    assert "Raw logs are for engineers." in page.text
    assert "RAW" not in page.html
    assert "Correct class" not in page.text


def test_unknown_usage_is_a_dash_and_estimates_and_an_agents_retries_are_named(project, viewer):
    unknown = store(project, report("unknown"))
    attempt = succeeded(cost_usd=0.5, cost_estimated=True, internal_retries=3)
    known = store(project, report("known", attempts=[attempt]))

    assert "Tokens in– Tokens out– Cost–" in show(viewer, unknown).text
    assert "Retries0 Agent’s own retries3" in show(viewer, known).text
    assert "Cost$0.50 Estimated" in show(viewer, known).text


@pytest.mark.parametrize(
    ("ci_url", "is_link"),
    [
        ("https://ci.example/1?a=b&c", True),
        ("HTTP://ci.example", True),
        ("javascript:alert(1)//https://ci.example", False),
        ("//ci.example", False),
        ("job 12", False),
    ],
)
def test_only_web_addresses_become_links(project, viewer, ci_url, is_link):
    page = show(viewer, store(project, report(ci_url=ci_url)))

    assert ci_url in page.text
    assert ((ci_url, ci_url) in page.links) == is_link


def test_a_thousand_attempts_are_paged_in_a_few_queries(
    project, engineer, django_assert_max_num_queries
):
    attempts = [failed("timeout", f"slow {n}", stderr=f"log {n}") for n in range(1, 1001)]
    run = store(project, report(status="failed", attempts=attempts))

    with django_assert_max_num_queries(12):
        page = show(engineer, run)
    earlier = Shown(engineer, run.get_absolute_url() + dict(page.links)["Earlier"])

    assert "Attempts 951 to 1,000 of 1,000" in page.text
    assert "log 1000" in page.text
    assert "Attempts 901 to 950 of 1,000" in earlier.text


def test_a_lost_run_shows_its_last_attempt_as_never_finished(project, viewer):
    run = store(project, report(status="lost", attempts=[{"status": "running"}]))

    assert steps(show(viewer, run)) == ["main attempt 1 Never finished –"]


def test_expired_logs_are_said_to_have_expired_and_an_expired_run_is_gone(project, engineer):
    run = store(project, report(status="failed", attempts=[failed("auth")]))
    Attempt.objects.update(stated={"status": "failed", LOGS_EXPIRED: True})
    project.log_retention_days = 14
    project.save()

    assert "The logs have expired. This project keeps them for 14 days." in show(engineer, run).text

    project.sealed_before = timezone.now() + timedelta(minutes=1)
    project.save()

    assert engineer.get(run.get_absolute_url()).status_code == 404


@pytest.mark.parametrize("has_attempts", [True, False])
def test_a_corrected_class_reaches_the_figures_and_can_be_taken_back(api, engineer, has_attempts):
    fields = {"attempts": [failed("auth")]} if has_attempts else {"failure_class": "auth"}
    run = store(api.project, report(status="failed", **fields))
    [named] = re.findall(r'name="attempt" value="(\d*)"', show(engineer, run).html)
    url = f"{run.get_absolute_url()}class/"

    engineer.post(url, {"attempt": named, "class": "quota"})
    assert list(api.summary()["error_classes"]) == ["quota"]

    engineer.post(url, {"attempt": named, "class": ["quota", ""]})
    assert list(api.summary()["error_classes"]) == ["auth"]

    assert engineer.post(url, {"class": "nonsense"}).status_code == 400
    assert engineer.post(url, {"class": "auth", "attempt": "0"}).status_code == 400


def test_deleting_a_run_is_audited_and_the_figures_follow(api, admin):
    run = store(api.project, report("kept"), report("doomed", "failed"))

    admin.post(f"{run.get_absolute_url()}delete/")

    assert api.summary()["runs"]["total"] == 1
    entry = api.project.audit_entries.get(action="runs.deleted")
    assert (entry.actor, entry.detail) == ("ada", "doomed")


def test_a_failed_check_is_shown_going_back_to_the_agent(project, viewer):
    error = {"class": "not_done", "message": "FAILED test_tax", "rule": "runner.verify"}
    check = failed(stage="verify", action="failover") | {"error": error}
    attempts = [failed(stage="agent"), succeeded(stage="agent", resumed=True), check]
    _, again, checked = steps(show(viewer, store(project, report(attempts=attempts))))
    assert ("Back to the agent" in checked, "resumed" in again) == (True, True)


def test_each_session_of_a_script_is_listed_with_its_cause_and_cost(project, viewer):
    sessions = [
        {"agent": "claude", "session_id": "first-1", "error_class": "auth"},
        {"agent": "codex", "session_id": "second-2", "turns": 3, "cost_usd": 1.5},
    ]
    run = store(project, report(attempts=[succeeded(details={"sessions": sessions})]))

    table = re.search('id="sessions".*?</table>', show(viewer, run).html, re.DOTALL)[0]

    assert re.search(r"first-1.*claude.*auth.*second-2.*codex.*>3<.*\$1\.50", table, re.DOTALL)


@pytest.mark.parametrize("sessions", [3, ["a"], [{"user": "a"}], [{"agent": "RAW log text"}]])
def test_a_senders_own_detail_named_sessions_makes_no_table(project, viewer, sessions):
    run = store(project, report(attempts=[succeeded(details={"sessions": sessions})]))

    assert 'id="sessions"' not in show(viewer, run).html


def test_class_from_the_second_opinion_is_marked_as_likely(project, viewer):
    attempt = {"status": "failed", "error": {"message": "no provider is set up yet"}}
    run = store(project, report(status="failed", attempts=[attempt]))

    page = show(viewer, run)

    assert "Setup problem (likely): the run failed after 1 attempt." in page.html
    assert steps(page)[0].endswith("Likely class")
    assert "Likely: no rule matched" in page.html
