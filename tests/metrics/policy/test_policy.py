import re
from datetime import timedelta
from itertools import count

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone

from metrics.policy import recommendation, streaks
from metrics.policy.models import Policy
from metrics.policy.selectors import Policies
from metrics.rollups.rebuild import update_rollups
from metrics.tasks.services import update_tasks
from nexuscore.core.retry.policy import Failure, ProjectPolicy, RetryPolicy, decide
from nexuscore.diagnosis import Diagnosis
from tests.support.members import admin, viewer
from tests.support.pages import Shown, runs_on
from tests.support.reports import failed, report, store, succeeded

__all__ = ["admin", "viewer"]

ACT = "/projects/demo/settings/policy/act/"
_ids = count()


def finish(project, *endings, ago=timedelta(), **fields):
    """Runs of the task `fix`, in order. An ending is `ok`, or the cause of a failure."""
    for ending in endings:
        at = timezone.now() - ago
        run = report(f"r{next(_ids)}", task="fix", finished_at=at.isoformat(), **fields)
        if ending != "ok":
            run |= {"status": "failed", "attempts": [failed("sandbox", ending)]}
        store(project, run, now=at)


def asked(api, task="fix"):
    return api.get("/api/v1/policy", task=task).json()


def claim(api, run_id):
    return api.post({"task": "fix", "run_id": run_id}, "/api/v1/policy/trial").json()["granted"]


@pytest.fixture
def policy(project):
    return lambda line: call_command("policy", "demo", *line.split())


def test_a_project_has_no_policy_until_one_is_set(api, policy):
    assert not any(asked(api).values())
    policy("--class-limit invalid_output=0 --base-delay 4")
    policy("--task fix --class-limit timeout=1")
    assert asked(api)["class_limits"] == {"invalid_output": 0, "timeout": 1}
    stated = {name: value for name, value in asked(api, "other").items() if value}
    assert stated == {"class_limits": {"invalid_output": 0}, "base_delay": 4}


@pytest.mark.parametrize(
    ("endings", "is_paused"),
    [
        ("a a a", True),
        ("a b a c a", True),
        ("a a ok a a", False),
        ("a b c", False),
        ("a a a ok", False),
    ],
)
def test_a_task_is_paused_by_one_failure_with_no_success_since(
    api, project, policy, endings, is_paused
):
    policy("--pause-after 3")
    finish(project, *endings.split())
    assert (bool(asked(api)["paused"]), asked(api, "other")["paused"]) == (is_paused, None)


@pytest.mark.parametrize(("endings", "is_paused"), [("ok b a a a", True), ("a a b c d a", False)])
def test_a_pause_follows_from_the_latest_runs_of_a_long_history(
    api, project, policy, monkeypatch, endings, is_paused
):
    monkeypatch.setattr(streaks, "_REACH", 3)
    policy("--pause-after 3")
    finish(project, *endings.split())
    assert bool(asked(api)["paused"]) == is_paused


def test_history_and_ignored_failures_start_no_pause(api, project, policy):
    policy("--pause-after 2")
    finish(project, "old", "old", imported=True)
    finish(project, "noise", "noise")
    project.groups.filter(pattern="noise").update(state="ignored")
    assert asked(api)["paused"] is None


def test_one_trial_runs_after_a_wait_that_grows_and_its_success_ends_the_pause(
    api, project, policy
):
    policy("--pause-after 2")
    finish(project, "a", "a", ago=timedelta(minutes=30))
    assert asked(api) == asked(api)
    assert (claim(api, "first"), claim(api, "second")) == (True, False)
    for minutes, is_due in ((9, False), (11, True)):
        Policy.objects.update(trial_at=timezone.now() - timedelta(minutes=minutes))
        assert asked(api)["paused"]["trial_due"] is is_due
    finish(project, "ok")
    assert asked(api)["paused"] is None


def test_a_spent_budget_pauses_every_task_until_it_is_resumed(api, project, policy):
    policy("--daily-budget 5")
    finish(project, "ok", cost_usd=100, ago=timedelta(days=1))
    finish(project, "ok", cost_usd=100, imported=True)
    finish(project, "ok", cost_usd=4.99)
    finish(project, "ok")
    assert asked(api)["paused"] is None
    finish(project, "a", cost_usd=0.01)
    assert asked(api, "other")["paused"]["reason"] == (
        "Today’s runs have cost $5.00, and the daily budget is $5.00. 1 run had no known cost."
    )
    policy("--resume")
    assert asked(api)["paused"] is None


def test_the_overview_shows_a_pause_and_an_admin_resumes_it(api, project, policy, admin, viewer):
    policy("--pause-after 2")
    finish(project, *["ok"] * 28, "a", "a")
    page = Shown(viewer, "/")
    assert page.answer == "demo needs attention: runs are paused."
    assert "“fix” is paused. 2 runs have failed in the same way" in page.text
    assert ("On target" in page.text, "Resume" in page.text) == (False, False)
    assert "Resume" in Shown(admin, "/").text
    assert viewer.post(ACT, {"action": "resume", "task": "fix"}).status_code == 403
    admin.post(ACT, {"action": "resume", "task": "fix"})
    assert asked(api)["paused"] is None


def in_force(api):
    return {(each["task"], each["kind"]) for each in api.get("/api/v1/pauses").json()["items"]}


@pytest.fixture
def four_pauses(project, policy):
    policy("--pause-after 2 --daily-budget 1 --pause")
    policy("--task fix --pause")
    finish(project, "a", "a", cost_usd=1)
    return {(None, "manual"), (None, "budget"), ("fix", "manual"), ("fix", "failures")}


@pytest.mark.parametrize(
    ("task", "kind", "audited"),
    [
        (None, "budget", "Every task: lifted the daily budget"),
        (None, "manual", "Every task: ended the pause by hand"),
        ("fix", "manual", "Task fix: ended the pause by hand"),
        ("fix", "failures", "Task fix: ended the pause after failures"),
    ],
)
def test_each_button_ends_its_own_pause(api, project, admin, four_pauses, task, kind, audited):
    assert f'name="kind" value="{kind}"' in Shown(admin, "/").html
    for _ in range(2):
        admin.post(ACT, {"action": "resume", "kind": kind, "task": task or ""})
    assert in_force(api) == four_pauses - {(task, kind)}
    assert project.audit_entries.get(action="policy.resumed").detail == audited
    for path in ("/projects/demo/", "/projects/demo/settings/policy/"):
        assert ("budget is lifted" in Shown(admin, path).text) is (kind == "budget")


def test_the_command_asks_which_of_several_pauses_to_end(api, policy, four_pauses, capsys):
    with pytest.raises(CommandError, match="--task fix --resume failures"):
        policy("--resume")
    assert in_force(api) == four_pauses
    policy("--resume budget")
    assert "budget is lifted" in capsys.readouterr().out
    policy("--resume")
    assert in_force(api) == {("fix", "manual"), ("fix", "failures")}


def test_advice_has_its_effect_and_is_applied_and_undone_with_an_audit(api, project, admin):
    wasted = [failed("invalid_output"), failed("invalid_output", cost_usd=0.5)]
    store(project, *runs_on(1, failures=39, attempts=wasted))
    store(project, *runs_on(1, succeeded=1, attempts=[wasted[0], succeeded()]))
    store(project, *runs_on(1, succeeded=20, attempts=[failed("rate_limit"), succeeded()]))
    advice = api.get("/api/v1/advice").json()
    assert advice["flags"] == "--class-limit invalid_output=0"
    effect = [advice["effect"][name] for name in ("retries_saved", "usd_saved", "successes_lost")]
    assert effect == [40, 19.5, 1]
    for action, limits in (("apply", {"invalid_output": 0}), ("undo", {})):
        admin.post(ACT, {"action": action, "class_limits": "invalid_output=0"})
        assert asked(api)["class_limits"] == limits
    actions = list(project.audit_entries.order_by("pk").values_list("action", flat=True))
    assert actions == ["policy.advice_applied", "policy.advice_undone"]


def test_the_effect_is_of_the_latest_retried_runs(api, project, monkeypatch):
    monkeypatch.setattr(recommendation, "MOST_RUNS", 12)
    for days_ago, retries in ((1, 1), (3, 2), (5, 3)):
        attempts = [failed("invalid_output")] * (retries + 1)
        runs = runs_on(days_ago, failures=10)
        store(project, *(run | {"attempts": attempts} for run in runs))
        store(project, *runs_on(days_ago, succeeded=15))
    assert api.get("/api/v1/advice").json()["effect"]["retries_saved"] == 10 * 1 + 2 * 2


def test_a_longer_wait_is_advised_and_followed_for_its_class_alone(api, project, admin):
    for wait_s, then in ((1, failed("rate_limit")), (4, succeeded())):
        attempts = [failed("rate_limit", wait_s=wait_s), then]
        store(project, *runs_on(1, succeeded=20, attempts=attempts))
    advice = api.get("/api/v1/advice").json()
    assert advice["flags"] == "--class-delay rate_limit=4"
    admin.post(ACT, {"action": "apply", "class_delays": "rate_limit=4"})
    assert api.get("/api/v1/advice").json()["is_applied"]
    followed = ProjectPolicy(class_delays=asked(api)["class_delays"]).applied_to(RetryPolicy())
    failures = (Failure(Diagnosis(name, "", "")) for name in ("rate_limit", "timeout"))
    assert [decide(failure, followed).wait_s for failure in failures] == [4, 1]


def test_a_form_that_was_opened_earlier_keeps_what_was_set_since(api, policy, admin):
    path = "/projects/demo/settings/policy/"
    policy("--base-delay 4")
    fields = dict(
        re.findall(r'<input [^>]*?name="([\w-]+)"(?: value="(.*?)")?', Shown(admin, path).html)
    )
    policy("--class-limit timeout=1")
    admin.post(path, fields | {"base_delay": ""})
    assert (asked(api)["class_limits"], asked(api)["base_delay"]) == ({"timeout": 1}, None)


def test_a_near_miss_of_a_task_cannot_be_paused_but_a_new_task_can(api, project, policy, admin):
    finish(project, "ok")
    answer = admin.post(ACT, {"action": "pause", "task": "Fix"}, follow=True)
    assert "Did you mean “fix”?" in answer.text
    with pytest.raises(CommandError, match="Did you mean 'fix'"):
        policy("--task FIX --pause")
    policy("--task later --pause")
    assert in_force(api) == {("later", "manual")}


def test_stored_pauses_are_all_listed_at_the_cost_of_a_few(
    api, project, policy, viewer, django_assert_max_num_queries
):
    policy("--pause-after 1")
    broken = {"status": "failed", "attempts": [failed("sandbox", "broke")]}
    store(project, *(report(f"t{n}", task=f"task-{n}", **broken) for n in range(60)))
    update_rollups()
    update_tasks()
    with django_assert_max_num_queries(3):
        assert len(Policies(project, timezone.now()).pauses()) == 60
    assert "See all 60 pauses" in Shown(viewer, "/").text
    assert Shown(viewer, "/projects/demo/pauses/", page=2).text.count("is paused.") == 10


def test_a_stored_pause_follows_settings_and_triage(api, project, policy, admin):
    def is_paused():
        update_rollups()
        at_once = bool(asked(api)["paused"])
        update_tasks()
        assert bool(asked(api)["paused"]) == bool(in_force(api)) == at_once
        return at_once

    finish(project, "a", "a")
    assert not is_paused()
    policy("--pause-after 2")
    assert is_paused()
    for state in ("ignored", "open"):
        admin.post(
            reverse("failure-state", args=["demo", project.groups.get().key]), {"state": state}
        )
        assert is_paused() is (state == "open")
    policy("--task fix --resume")
    assert not is_paused()
