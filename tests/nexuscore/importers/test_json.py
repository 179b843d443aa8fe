import json
import random
import tracemalloc

import pytest

from metrics.triage.export import csv_parts, jsonl_parts
from nexuscore.importers.importing import Import
from nexuscore.importers.source import Options
from tests.support import secrets
from tests.support.histories import random_run
from tests.support.imports import Imported, written
from tests.support.reports import Api, failed, make_project, report, store

RUNS = [report(f"r{n}", details={"note": "é" * 700, "list": [1.5, None]}) for n in range(300)]
LAYOUTS = {
    "lines": "\n".join(map(json.dumps, RUNS)),
    "Windows lines": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RUNS)),
    "indented objects": "\n".join(json.dumps(run, indent=2) for run in RUNS),
    "list": json.dumps(RUNS),
    "list with a run to a line": "[\n" + "".join(f"{json.dumps(run)},\n" for run in RUNS) + "]",
    "fenced list": f"```json\n{json.dumps(RUNS, indent=0)}\n```\n",
    "a batch, then lines": "\n".join(map(json.dumps, [{"runs": RUNS[:2]}, *RUNS[2:]])),
    "objects on one line": "".join(map(json.dumps, RUNS)),
    "batch": json.dumps({"runs": RUNS}, indent=2),
    "page": json.dumps({"items": RUNS, "next": None}),
    "page with sorted keys": json.dumps({"count": 300, "items": RUNS}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reports_are_read_in_any_layout_and_marked_as_history(tmp_path, layout):
    result = Imported(written(tmp_path / "runs.json", LAYOUTS[layout]))
    assert result.said == []
    assert result.reports == [run | {"imported": True} for run in RUNS]


@pytest.mark.parametrize("at", [0, 1, 2])
@pytest.mark.parametrize(
    "bad",
    [b'{"run_id": "x", "attempts": [', b"Traceback", b"7", b'{"run_id": "x"}', b'{"a": "\xff"}'],
)
def test_bad_line_is_named_and_stops_no_other(tmp_path, bad, at):
    lines = [json.dumps(report(name)).encode() for name in "ab"]
    lines.insert(at, bad)
    (path := tmp_path / "runs.jsonl").write_bytes(b"\n".join(lines))
    result = Imported(path)
    assert result.run_ids == ["a", "b"]
    assert [line.split(": ")[0] for line in result.said] == [f"{path}:{at + 1}"]


def test_bad_record_in_an_indented_list_stops_no_other(tmp_path):
    text = json.dumps([report(name) for name in "abc"], indent=2).replace('"b"', "b")
    result = Imported(written(tmp_path / "runs.json", text))
    assert (result.run_ids, result.problems) == (["a", "c"], 1)
    assert "runs.json:6: is not valid JSON" in result.said[0]


def test_several_reports_of_one_run_are_one_run_in_the_summary(tmp_path):
    runs = [report("a", "running"), report("a", "failed"), report("a", "running"), report("b")]
    assert Imported(written(tmp_path / "runs.json", runs)).outcomes == {"failed": 1, "succeeded": 1}


def test_list_that_is_cut_short_is_a_problem(tmp_path):
    result = Imported(written(tmp_path / "runs.json", json.dumps([report()])[:-1]))
    assert (result.run_ids, result.problems) == (["run-1"], 1)


def test_secrets_are_removed_before_sending(tmp_path, monkeypatch):
    key, password = secrets.openai_key(), secrets.password()
    monkeypatch.setenv("DB_PASSWORD", password)
    runs = [report(attempts=[failed(stderr=f"{key} {password}")], logs=[key]), report(key)]
    result = Imported(written(tmp_path / "runs.json", runs))
    assert (result.run_ids, result.problems) == (["run-1"], 1)
    assert not any(secrets.leaks(s, str([result.reports, result.said])) for s in (key, password))


@pytest.mark.parametrize("separator", ["\n", ","])
def test_memory_does_not_grow_with_the_file(tmp_path, separator):
    records = separator.join(json.dumps(report(f"r{n}")) + " " * 10_000 for n in range(500))
    path = written(tmp_path / "runs.json", f"[{records}]" if separator == "," else records)
    shares = []
    reports = Import(Options(), say=pytest.fail, progress=shares.append).dry_run([path])
    next(reports)
    tracemalloc.start()
    count = 1 + sum(1 for _ in reports)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, peak < 1_000_000) == (500, True)
    assert shares == sorted(shares)
    assert shares[0] < 0.1 < 0.9 < shares[-1]


def exported_and_imported(api, path, parts):
    rng = random.Random(9)
    runs = [random_run(rng, f"=r{n}") | {"input_tokens": n * 1000} for n in range(60)]
    store(api.project, *runs, report("untimed", cost_usd=1.234))
    path.write_bytes(b"".join(parts([list(api.project.runs.all())])))
    elsewhere = Api(make_project("elsewhere"))
    Imported(path).into(elsewhere)
    return elsewhere


def listed(api):
    names = "run_id outcome duration_s retry_count failure_class cost_usd input_tokens labels task"
    items = api.get("/api/v1/runs", limit=100).json()["items"]
    return {item["run_id"]: [item.get(name) for name in names.split()] for item in items}


@pytest.mark.parametrize("with_logs", [True, False])
def test_json_lines_export_gives_the_same_figures_elsewhere(api, tmp_path, with_logs):
    elsewhere = exported_and_imported(
        api, tmp_path / "runs.jsonl", lambda runs: jsonl_parts(runs, with_logs=with_logs)
    )
    assert elsewhere.summary() == api.summary()
    assert listed(elsewhere) == listed(api)


def test_csv_export_gives_the_same_figures_but_for_those_of_attempts(api, tmp_path):
    elsewhere = exported_and_imported(api, tmp_path / "runs.csv", csv_parts)
    here, there = api.summary(), elsewhere.summary()
    for name in ("runs", "recent", "retries"):
        assert there[name] == here[name]
    ended = [{n: c["failed_runs"] for n, c in s["error_classes"].items()} for s in (here, there)]
    assert ended[0] == ended[1]
    assert listed(elsewhere) == listed(api)


def test_history_keeps_its_retries_and_takes_our_names(api, tmp_path):
    details = {"retry_count": 2, "last_error_class": "timeout", "model": "gpt-4.1"}
    fixed = {
        "run_id": "sh-1768208400-7-abc1234",
        "session_id": "default",
        "kind": "self_healing",
        "status": "fixed",
        "started_at": 1768208400.0,
        "finished_at": 1768208423.4,
        "repo_full_name": "owner/repo",
        "pr_number": 7,
        "head_sha": "abc1234",
        "summary": "修正しました",
        "details": details | {"error_summary": ["Attempt 1: timeout"]},
    }
    unfixed = fixed | {"run_id": "2", "status": "not_fixed", "summary": "No patch", "details": {}}
    lines = "\n".join(map(json.dumps, [unfixed, fixed]))
    run = Imported(written(tmp_path / "self_healing.log.jsonl", lines)).into(api)
    names = ("task", "repo", "commit", "model", "retry_count", "last_error_class", "duration_s")
    expected = ["self_healing", "owner/repo", "abc1234", "gpt-4.1", 2, "timeout", 23.4]
    assert [run[name] for name in names] == expected
    assert run["details"]["summary"] == "修正しました"
    assert api.run("2")["cause"] == "No patch"


def test_object_after_a_list_is_not_dropped_in_silence(tmp_path):
    text = f"{json.dumps([report('a')], indent=2)}\n{json.dumps(report('b'))}\n"
    result = Imported(written(tmp_path / "runs.json", text))
    assert (result.run_ids, result.problems) == (["a"], 1)
    assert "runs.json:7: an object stands outside" in result.said[0]
