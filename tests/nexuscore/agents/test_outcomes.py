import pytest

from tests.support import agent_output as said
from tests.support import secrets
from tests.support.commands import Workspace, sh

OVERLOADED = said.claude_result(is_error=True, result="API Error: 529 Overloaded")


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


def replaying(work, *outputs):
    """A command that prints the next of `outputs` in each attempt, and exits with 0."""
    for number, output in enumerate(outputs, 1):
        (work.folder / f"out{number}").write_text(output)
    return sh("cat out$NEXUS_ATTEMPT")


def test_an_agent_that_reports_failure_and_exits_with_0_is_retried(work):
    result = work.stage(replaying(work, "noise\n" + said.lines(OVERLOADED), said.CLAUDE))
    (attempt,) = work.index["attempts"]
    assert (result.status, attempt["exit_code"], attempt["action"]) == ("succeeded", 0, "retry")
    assert [attempt["error"][key] for key in ("class", "stream", "line")] == [
        "server_error",
        "stdout",
        2,
    ]


@pytest.mark.parametrize(("options", "code"), [([], 1), (["--keep-exit-code"], 0)])
def test_nexus_run_exits_with_1_unless_told_to_keep_the_agents_code(work, options, code):
    done = work.run(*options, "--max-retries=0", *replaying(work, said.lines(OVERLOADED)))
    assert done.returncode == code
    assert "nexus: failed (server_error)" in done.stderr


def test_the_answer_must_be_json_and_not_just_its_envelope(work):
    answers = [said.claude_result(), said.claude_result(structured_output={"fixed": True})]
    result = work.stage(replaying(work, *map(said.lines, answers)), expect_json=True)
    (attempt,) = work.index["attempts"]
    assert result.status == "succeeded"
    assert attempt["error"]["message"].startswith("The answer is not valid JSON")


def test_an_agents_error_is_redacted(work):
    key = secrets.anthropic_key()
    failure = said.claude_result(is_error=True, result=f"{'word ' * 94}{key}")
    result = work.stage(replaying(work, said.lines(failure)), max_retries=0)
    assert not secrets.leaks(key, result.diagnosis.cause)


def test_a_test_suite_that_quotes_an_agent_is_not_taken_for_one(work):
    result = work.stage(replaying(work, said.lines(OVERLOADED)), kind="sandbox")
    assert (result.status, result.last.agent) == ("succeeded", None)


def test_the_sessions_in_a_scripts_output_add_up_and_an_earlier_failure_is_a_warning(work):
    results = [OVERLOADED | {"session_id": "first-1"}, said.claude_result(session_id="second-2")]
    result = work.stage(replaying(work, said.lines(*results)))
    assert (result.status, list(result.doubts())) == ("succeeded", ["agent_failed"])
    assert result.last.usage["cost_usd"] == 0.5
    listed = result.last.usage["details"]["sessions"]
    assert [each.get("error_class") for each in listed] == ["server_error", None]
