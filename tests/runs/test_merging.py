from itertools import permutations

from runs.models import RunChange
from tests.support.reports import failed, report, store, succeeded

TIMES = {"started_at": "2026-01-12T09:00:00Z", "finished_at": "2026-01-12T09:01:00Z"}


def comparable(run):
    for attempt in run["attempts"]:
        attempt["log_refs"] = [ref | {"url": None} for ref in attempt["log_refs"]]
    return run | {"run_id": None, "url": None}


def keys(run):
    return [(a["stage"], a["call"], a["number"]) for a in run["attempts"]]


def test_replayed_report_changes_nothing(api):
    sent = report(status="failed", attempts=[failed(stderr="KeyError: 'x'")], extra=1.5)
    first = api.send(sent)

    answer = api.post(sent)

    assert answer.status_code == 200
    assert api.run() == first
    assert RunChange.objects.count() == 1


def test_rising_revisions_give_one_run_in_any_order(api):
    first = failed("rate_limit", "429", stderr="429", stage="b", number=1)
    reports = [
        {"revision": 1, "status": "running", "attempts": [{"status": "running", "stage": "b"}]},
        {"revision": 2, "status": "running", "attempts": [first]},
        {"revision": 3, "status": "running", "attempts": [succeeded(stage="b", number=2)]},
        {"revision": 4, "status": "fixed", "attempts": [succeeded(stage="a", cost_usd=1)]},
    ]

    runs = [
        api.send(*(report(f"order-{index}", **TIMES) | each for each in order))
        for index, order in enumerate(permutations(reports))
    ]

    assert all(comparable(run) == comparable(runs[0]) for run in runs)
    assert keys(runs[0]) == [("b", 1, 1), ("b", 1, 2), ("a", 1, 1)]
    assert (runs[0]["status"], runs[0]["retry_count"], runs[0]["cost_usd"]) == ("fixed", 1, 1)


def test_higher_revision_sets_only_what_it_states(api):
    run = api.send(
        report(task="old", model="kept", host="kept", labels={"a": "1"}, team="kept"),
        report(revision=1, task="new", model=None, labels={"b": "2"}, size=2),
    )

    assert (run["task"], run["model"], run["host"]) == ("new", "kept", "kept")
    assert run["labels"] == {"b": "2"}
    assert {"team": "kept", "size": 2}.items() <= run["details"].items()


def test_lower_revision_only_fills_what_is_missing(api):
    run = api.send(
        report(revision=5, task="new", attempts=[failed(stderr="new", number=2)]),
        report(
            status="failed",
            task="old",
            model="filled",
            attempts=[failed(), failed(stdout="filled", stderr="old", exit_code=3)],
        ),
    )

    assert (run["status"], run["task"], run["model"], run["revision"]) == (
        "succeeded",
        "new",
        "filled",
        5,
    )
    last = run["attempts"][1]
    assert (last["exit_code"], api.log(last, "stdout"), api.log(last)) == (3, "filled", "new")


def test_on_a_tie_the_later_arrival_wins_but_running_never_reopens(api):
    run = api.send(
        report(status="succeeded", attempts=[succeeded()]),
        report(status="failed", task="later", attempts=[failed("auth")]),
        report(status="Running", task="last", attempts=[{"status": "running"}]),
    )

    assert (run["status"], run["task"], run["failure_class"]) == ("failed", "last", "auth")


def test_higher_revision_reopens_a_finished_run(api):
    run = api.send(report(status="failed", **TIMES), report(status="running", revision=1))

    assert (run["outcome"], run["finished_at"], run["failure_class"]) == ("running", None, None)
    assert api.summary()["recent"]["rate"] is None


def test_each_attempt_remembers_its_own_revision(api):
    run = api.send(
        report(revision=1, attempts=[{"status": "running"}]),
        report(revision=3),
        report(revision=2, attempts=[succeeded()]),
    )

    assert run["attempts"][0]["status"] == "succeeded"


def test_diagnosis_follows_logs_that_arrive_later(api):
    bare = api.send(report(status="failed", attempts=[failed(exit_code=1)]))
    error = "openai.RateLimitError: Error code: 429 - Too Many Requests"
    run = api.send(report(status="failed", attempts=[failed(stderr=error)]))

    assert (bare["failure_class"], run["failure_class"]) == ("unexpected", "rate_limit")


def test_replaced_log_keeps_its_address(api):
    [old] = api.send(report(attempts=[failed(stderr="old")]))["attempts"]
    api.send(report(revision=1, attempts=[failed(stderr="new")]))

    assert api.log(old) == "new"


def test_attempts_are_ordered_by_time_before_position(api):
    late = failed("auth", stage="late", started_at="2026-01-12T09:00:05Z")
    early = failed("timeout", stage="early", started_at="2026-01-12T10:00:00.5+01:00")

    run = api.send(report(attempts=[late, early, succeeded(stage="early")]))

    assert keys(run) == [("early", 1, 1), ("early", 1, 2), ("late", 1, 1)]
    assert run["last_error_class"] == "auth"


def test_untimed_parts_of_one_revision_keep_their_order_of_arrival(api):
    run = api.send(
        report(attempts=[succeeded(stage="z"), succeeded(stage="y", number=2)]),
        report(attempts=[failed(stage="y", number=1), succeeded(stage="x")]),
    )

    assert keys(run) == [("z", 1, 1), ("y", 1, 1), ("y", 1, 2), ("x", 1, 1)]


def test_importing_a_run_that_was_reported_live_leaves_it_live(project):
    assert not store(project, report(), report(imported=True)).imported
