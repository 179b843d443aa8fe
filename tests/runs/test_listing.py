import itertools

from runs.selectors import lists
from runs.selectors.selection import Selection
from tests.support.reports import failed, report, store, succeeded


def test_cursor_pages_through_every_run_once_though_runs_arrive_meanwhile(api):
    labels = {"prompt": "v7"}
    store(
        api.project,
        *(report(f"r{n}", started_at=1768208400 + n // 3, labels=labels) for n in range(10)),
    )

    for query in ({"until": "2026-02-01"}, {"label.prompt": "v7"}):
        seen, cursor = [], ""
        while cursor is not None:
            page = api.get("/api/v1/runs", limit=4, cursor=cursor, **query).json()
            seen += [item["run_id"] for item in page["items"]]
            cursor = page["next"]
            api.send(report(f"new-{len(seen)}"))

        assert seen == [f"r{n}" for n in reversed(range(10))]


def test_filters_find_exactly_their_runs(api):
    store(
        api.project,
        report("clean", task="a", pr_number=7, labels={"x": "1", "y": "2"}),
        report("recovered", task="b", attempts=[failed("timeout"), succeeded()]),
        report("broken", "failed", labels={"x": "1"}, attempts=[failed("auth")]),
    )

    assert api.run_ids(task="a") == api.run_ids(pr_number=7) == ["clean"]
    assert api.run_ids(**{"label.x": "1", "label.y": "2"}) == ["clean"]
    assert api.run_ids(recovered="true") == api.run_ids(**{"class": "timeout"}) == ["recovered"]
    assert api.run_ids(task="(none)") == api.run_ids(failure_class="auth") == ["broken"]
    assert api.run_ids(task="", outcome="counted") == ["broken", "recovered", "clean"]


def test_range_includes_since_and_excludes_until(api):
    store(
        api.project,
        *(report(f"r{hour}", started_at=f"2026-01-12T0{hour}:00Z") for hour in range(4)),
    )

    answer = api.client.get("/api/v1/runs?since=2026-01-12T02:00:00+01:00&until=1768186800")

    assert [item["run_id"] for item in answer.json()["items"]] == ["r2", "r1"]


def test_search_reads_ids_causes_and_logs_as_plain_text_in_any_case(api):
    store(
        api.project,
        report("100%_ÜBER"),
        report("cause", attempts=[failed("auth", "100%_über"), failed("auth", "other")]),
        report("log", attempts=[failed("auth", "other", stdout="at 100%_Über now")]),
        report("100 x über"),
    )

    assert api.run_ids(q="100%_über") == ["log", "cause", "100%_ÜBER"]


def test_search_that_runs_out_of_time_says_how_far_it_looked(project):
    store(project, *(report(f"r{n}", started_at=1768208400 + n) for n in range(300)))
    slow = {"in_logs": True, "clock": itertools.count(step=60).__next__}

    first = lists.search(Selection(project), "r4", **slow)
    rest = lists.search(Selection(project), "r4", cursor=first.next, **slow)

    assert [run.run_id for run in first.runs] == ["r4"]
    assert first.searched_back_to.timestamp() == 1768208400 + 50
    assert [run.run_id for run in rest.runs] == [f"r{n}" for n in range(49, 39, -1)]
    assert rest.next is rest.searched_back_to is None


def test_failure_groups_are_ranked_by_the_runs_that_they_ended(api):
    store(
        api.project,
        report("ended", "failed", attempts=[failed("auth", "key 12 has expired")]),
        *(report(f"r{n}", attempts=[failed("timeout", "slow"), succeeded()]) for n in range(3)),
    )

    items = api.get("/api/v1/failures").json()["items"]

    assert [(item["pattern"], item["failed_runs"], item["runs"]) for item in items] == [
        ("key <n> has expired", 1, 1),
        ("slow", 0, 3),
    ]


def test_the_last_30_of_a_common_value_include_a_run_that_took_very_long(project, monkeypatch):
    monkeypatch.setattr("runs.selectors.selection._MOST_RUNS_TO_SORT", 2)
    store(project, report("slow", task="old", started_at="2026-01-01", finished_at="2026-06-01"))
    store(project, *(report(name, task="old", started_at="2026-02-01") for name in "ab"))

    recent = Selection(project, where={"task": "old"}).recent()

    assert [run.run_id for run in recent] == ["slow", "b", "a"]


def test_search_finds_a_running_attempts_session_and_for_log_readers_its_commands(project):
    step = {"type": "tool", "name": "Bash", "status": "running", "summary": "terraform apply"}
    attempt = {
        "status": "running",
        "session_id": "5e55-10n",
        "command": "deploy.sh",
        "steps": [step],
    }
    run = store(project, report("lost", "running", attempts=[attempt]))
    for text, is_for_all in (("5E55-10", True), ("terraform", False), ("deploy.sh", False)):
        assert lists.search(Selection(project), text, in_logs=True).runs == [run]
        assert lists.search(Selection(project), text, in_logs=False).runs == [run] * is_for_all
