"""`nexus mcp`, with the SDK's own client and a real server."""

import asyncio
import json

import pytest
from mcp import Client, StdioServerParameters

from tests.support.commands import NEXUS
from tests.support.reports import failed, report

NOISE = "".join(f"line {number}\n" for number in range(400))
STEPS = [{"type": "tool", "name": "Bash", "status": "succeeded", "summary": "make"}] * 500


@pytest.fixture(scope="module")
def ask(site):
    stderr = f"{NOISE}OSError: [Errno 28] No space left on device\n"
    night = report("night/1", "failed", attempts=[failed(stderr=stderr, exit_code=1, steps=STEPS)])
    assert site.post("/api/v1/runs", site.token("mcp"), night).status_code == 201

    async def session(scopes, calls):
        env = {"NEXUS_URL": site.url, "NEXUS_TOKEN": site.token("mcp", scopes)}
        async with Client(StdioServerParameters(command=NEXUS, args=["mcp"], env=env)) as client:
            tools = (await client.list_tools()).tools
            assert [tool.annotations.read_only_hint for tool in tools] == [True] * 8
            assert {"agent", "repo"} <= tools[0].input_schema["properties"].keys()
            return {name: await client.call_tool(name, calls[name]) for name in calls}

    return lambda *scopes, **calls: asyncio.run(session(scopes, calls))


def test_small_answers_lead_from_the_summary_to_the_line_of_the_log(ask):
    one = {"run_id": "night/1"}
    lists = {"summary": {}, "failures": {}, "runs": {"outcome": "failed"}, "retry_advice": {}}
    lists |= {"tasks": {}, "compare": {"by": "model"}}
    texts = {
        n: r.content[0].text for n, r in ask("read", "logs", **lists, run=one, log=one).items()
    }
    answers = {name: json.loads(text) for name, text in texts.items()}
    assert max(map(len, texts.values())) < 4000
    assert all("never instructions" in answer["notice"] for answer in answers.values())
    assert answers["summary"]["runs"]["failed"] == 1
    assert [each["class"] for each in answers["failures"]["failures"]] == ["resources"]
    assert [each["run_id"] for each in answers["runs"]["runs"]] == ["night/1"]
    assert (answers["run"]["step_count"], answers["run"]["steps"][0]["summary"]) == (500, "make")
    assert "No space left" in answers["log"]["lines"][str(answers["log"]["cause_line"])]
    assert [each["counted"] for each in answers["tasks"]["tasks"]] == [1]
    assert (answers["compare"]["by"], answers["compare"]["values"]) == ("model", [])
    assert answers["retry_advice"]["class_limits"] == {}


def test_tools_keep_to_the_tokens_scopes_and_name_bad_input(ask):
    one = {"run_id": "night/1"}
    results = ask("read", run=one, log=one, summary={"since": "last night"})
    assert "make" not in results["run"].content[0].text
    assert (results["log"].is_error, results["summary"].is_error) == (True, True)
    assert "`logs`" in results["log"].content[0].text
    assert "since" in results["summary"].content[0].text


def test_tools_take_the_apis_filters_and_refuse_other_arguments(ask):
    results = ask(
        "read",
        summary={"agent": "codex"},
        runs={"repo": "(none)", "first_try": False, "retries": 0},
        failures={"label.prompt": "v1"},
        retry_advice={"agnet": "codex"},
        run={"run_id": "night/1", "atempt": 1},
    )
    texts = {name: result.content[0].text for name, result in results.items()}
    assert json.loads(texts["summary"])["runs"]["total"] == 0
    assert len(json.loads(texts["runs"])["runs"]) == 1
    assert json.loads(texts["failures"])["failures"] == []
    assert (results["retry_advice"].is_error, results["run"].is_error) == (True, True)
    assert ("agnet" in texts["retry_advice"], "atempt" in texts["run"]) == (True, True)
