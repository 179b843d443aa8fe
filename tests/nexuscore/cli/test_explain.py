import json

import pytest

from tests.support.commands import Workspace
from tests.support.secrets import openai_key

LOG = "starting\nError: HTTP 429. Try again in 20s.\n"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def explained(workspace, log, *options):
    result = workspace.nexus("explain", "--json", *options, input=log)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_file_is_explained_for_a_person(workspace):
    (workspace.folder / "job.log").write_text(LOG)
    *facts, advice = workspace.nexus("explain", "job.log").stdout.decode().splitlines()
    assert facts == [
        "Class   rate_limit",
        "Means   Rate limited (family: provider)",
        "Action  retry",
        "Wait    20 s, as the provider asked",
        "Cause   Error: HTTP 429. Try again in 20s.",
        "Line    2",
        "Rule    http.429",
    ]
    assert advice.startswith("Next    Wait as long as")


def test_log_saved_from_ci_on_windows_gives_the_same_answer(workspace):
    lines = (f"2026-03-02T10:00:01.1234567Z \x1b[31m{line}\x1b[0m\r\n" for line in LOG.splitlines())
    saved = "".join(lines).encode("utf-8-sig")
    assert explained(workspace, saved) == explained(workspace, LOG.encode())


def test_wait_too_long_for_a_retry_is_an_abort(workspace):
    facts = explained(workspace, b"Error: HTTP 429. Try again in 1h.")
    assert (facts["action"], facts["retryable"], facts["retry_after_s"]) == ("abort", True, 3600)


def test_exit_code_and_kind_steer_the_answer(workspace):
    assert explained(workspace, b"", "--exit-code=124", "--kind=sandbox")["class"] == "sandbox"


def test_rules_of_the_working_folder_apply(workspace):
    rule = "[[rule]]\nname = 'own'\nclass = 'quota'\npattern = '429'"
    (workspace.folder / "nexus-rules.toml").write_text(rule)
    assert explained(workspace, LOG.encode())["rule"] == "own"


def test_secret_in_the_cause_is_masked(workspace):
    facts = explained(workspace, f"Error: Incorrect API key: {openai_key()}".encode())
    assert facts["class"] == "auth"
    assert openai_key()[-20:] not in facts["cause"]


@pytest.mark.parametrize(
    ("log", "options", "reason"),
    [
        (b"", [], "is empty"),
        (LOG.encode("utf-16"), [], "Save it as UTF-8"),
        (b"", ["absent.log"], "absent.log"),
        (b"", ["--rules=absent.toml"], "absent.toml: No such file"),
    ],
    ids=["empty", "UTF-16", "no file", "no rules"],
)
def test_bad_input_is_refused_with_the_reason(workspace, log, options, reason):
    result = workspace.nexus("explain", *options, input=log)
    assert (result.returncode, result.stdout) == (2, b"")
    assert reason in result.stderr


def test_second_opinion_is_marked_as_likely(workspace):
    log = b"Error: no provider is set up yet"
    assert workspace.nexus("explain", input=log).stdout.startswith(b"Class   setup (likely)\n")
    assert explained(workspace, log)["likely"] is True
    assert explained(workspace, LOG.encode())["likely"] is False


def test_closing_line_of_a_run_marks_a_second_opinion_as_likely(workspace):
    script = "echo 'Error: no provider is set up yet' >&2; exit 1"
    assert "failed (likely setup): " in workspace.nexus("run", "--", "sh", "-c", script).stderr


def test_a_likely_class_of_a_nested_run_is_no_part_of_the_cause(workspace):
    script = "echo 'nexus: failed (likely setup): Error: no provider is set up yet' >&2; exit 1"
    said = workspace.nexus("run", "--", "sh", "-c", script).stderr
    assert said.count("nexus: failed (likely setup): Error: no provider is set up yet\n") == 2
    assert "): nexus: " not in said
