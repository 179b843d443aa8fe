import json
import os
import shutil
import sys
import venv

import pytest

from nexuscore import ModelAuthError, RetryContext, SandboxPolicy, heal
from nexuscore.pipeline.healing.guardian import Guardian
from tests.support.healing import (
    CALC,
    TESTS,
    UNITTEST,
    ScriptedModel,
    edit,
    git,
    needs_bubblewrap,
    repository,
    write,
)
from tests.support.inbox import Inbox
from tests.support.secrets import github_token, leaks, nexus_token, openai_key

pytestmark = needs_bubblewrap

WRONG = edit(new="a * b")


@pytest.fixture(autouse=True)
def inbox(tmp_path, monkeypatch):
    with Inbox() as inbox:
        monkeypatch.setenv("NEXUS_URL", inbox.url)
        monkeypatch.setenv("NEXUS_TOKEN", nexus_token())
        monkeypatch.setenv("NEXUS_STATE_DIR", str(tmp_path / "state"))
        yield inbox


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo")


def healing(repo, *answers, test=UNITTEST, **options):
    model = ScriptedModel(*answers)
    return heal(test, model=model, cwd=repo, base_delay=0, **options), model.prompts


def course(inbox):
    return [(a["stage"], a["status"], a.get("action")) for a in inbox.attempts]


def test_passing_tests_in_the_tree_as_it_stands_need_no_model(repo):
    write(repo, {"calc.py": "from untracked import add", "untracked.py": CALC.replace("-", "+")})
    result, prompts = healing(repo, edit())
    assert (result.status, prompts, result.patch_path) == ("no_issues", [], None)


def test_later_rounds_hear_the_last_failure_and_are_not_retries(repo, inbox):
    result, prompts = healing(repo, edit("absent"), WRONG, edit())
    assert (result.status, result.details["retry_count"]) == ("fixed", 0)
    assert "is not in calc.py" in prompts[1]
    assert "6 != 5" in prompts[2]
    assert [step for step in course(inbox) if step[1] != "succeeded"] == [
        ("tests", "expected_failure", None),
        ("guardian", "failed", "failover"),
        ("tests", "failed", "failover"),
    ]
    kept = {file.name for file in result.patch_path.parent.glob("*.stderr.log")}
    stems = ("tests", "guardian", "tests-call-2")
    assert kept == {f"{stem}-attempt-1.stderr.log" for stem in stems}


def test_report_holds_each_patch_that_was_tried_redacted(repo, inbox):
    token = github_token()
    write(repo, {"calc.py": f"KEY = {token!r}\n{CALC}"})
    healing(repo, WRONG, edit(), logs="all")
    wrong, right = (a["logs"][0]["text"] for a in inbox.attempts if a["stage"] == "guardian")
    assert "+    return a * b" in wrong
    assert "+    return a + b" in right
    assert not leaks(token, wrong + right)


def test_tree_is_untouched_and_the_saved_patch_applies(repo):
    result, _ = healing(repo, edit(), test=f"touch litter; {UNITTEST}")
    assert git(repo, "status", "--porcelain") == ""
    git(repo, "apply", result.patch_path)
    assert "a + b" in (repo / "calc.py").read_text()


def test_apply_changes_the_tree(repo):
    (repo / "calc.py").chmod(0o755)
    result, _ = healing(repo, edit(), apply=True)
    assert (result.status, git(repo, "status", "--porcelain")) == ("fixed", "M calc.py")
    assert os.access(repo / "calc.py", os.X_OK)


def test_apply_never_overwrites_what_the_user_wrote_meanwhile(repo):
    def model(prompt):
        write(repo, {"calc.py": "mine"})
        return json.dumps(edit())

    result = heal(UNITTEST, model=model, cwd=repo, apply=True)
    assert (result.status, result.details["last_error_class"]) == ("error", "patch_apply")
    assert (repo / "calc.py").read_text() == "mine"
    assert result.patch_path.name == "fix.patch"


def test_violation_ends_the_run_before_the_patch_runs(repo, inbox):
    result, prompts = healing(repo, edit("3), 5", "3), -1", "test_calc.py"), edit())
    assert (result.status, len(prompts)) == ("not_fixed", 1)
    assert result.details["last_error_class"] == "sandbox_security"
    assert course(inbox)[-1] == ("guardian", "failed", "abort")


@pytest.mark.parametrize(
    ("code", "error_class", "words"),
    [
        ("import os; vars(os)['_ex' + 'it'](0)", "sandbox", "ended before their summary"),
        ("open('test_calc.py', 'w')", "sandbox_security", "changed test_calc.py"),
    ],
)
def test_tricks_that_get_past_the_guardian_fix_nothing(repo, code, error_class, words):
    result, _ = healing(repo, edit("a - b\n", f"a + b\n{code}\n"), max_rounds=1)
    assert (result.status, result.details["last_error_class"]) == ("not_fixed", error_class)
    assert words in result.details["error_summary"][-1]


def test_reviewer_can_refuse_a_patch_before_it_runs(repo):
    reviewer = ScriptedModel({"approved": False, "reason": "It is a guess."}, {"approved": True})
    result, prompts = healing(repo, WRONG, edit(), review_model=reviewer)
    assert result.status == "fixed"
    assert "It is a guess." in prompts[1]
    assert "+    return a * b" in reviewer.prompts[0]


@pytest.mark.parametrize(
    ("answer", "error_class", "asked"),
    [("Try adding them.", "invalid_output", 3), (ModelAuthError("no key"), "auth", 1)],
)
def test_model_that_fails_ends_the_run_with_its_class(repo, answer, error_class, asked):
    context = RetryContext()
    result, prompts = healing(repo, answer, retry_context=context)
    assert (result.status, len(prompts)) == ("not_fixed", asked)
    assert (context.retry_count, context.last_error_class) == (asked - 1, error_class)
    assert len(context.error_summary) == asked
    assert len(list(repo.glob(".nexus/evidence/*/*/debugger-*.stderr.log"))) == asked


def test_nothing_runs_without_a_sandbox(repo, monkeypatch, tmp_path):
    monkeypatch.setattr("nexuscore.sandbox.bubblewrap.why_unavailable", lambda: "none")
    result, prompts = healing(repo, edit(), test=f"touch {tmp_path}/ran")
    assert (result.status, prompts, (tmp_path / "ran").exists()) == ("error", [], False)
    assert "there is no sandbox" in result.details["error_summary"][0]


@pytest.mark.parametrize("launcher", ["", f"{sys.executable} -m"], ids=["program", "module"])
def test_command_that_cannot_start_costs_no_model_call(repo, launcher):
    result, prompts = healing(repo, edit(), test=f"{launcher} no-such-runner")
    assert (result.status, prompts) == ("error", [])
    assert "no-such-runner" in result.details["error_summary"][0]


@pytest.mark.parametrize(
    ("crash", "status", "last"),
    [(ZeroDivisionError, "error", "unexpected"), (KeyboardInterrupt, "cancelled", "connection")],
)
def test_crash_is_reported_with_the_true_tally(repo, inbox, monkeypatch, crash, status, last):
    def checked(self, answer):
        raise crash

    monkeypatch.setattr(Guardian, "checked", checked)
    with pytest.raises(crash):
        healing(repo, ConnectionResetError(), edit())
    details = inbox.reports[-1]["details"]
    assert inbox.reports[-1]["status"] == status
    assert (details["retry_count"], details["last_error_class"]) == (1, last)


def test_prompt_has_the_relevant_source_no_secret_and_a_budget(repo):
    key, token = openai_key(), github_token()
    noise = {f"aaa{n}.py": "x = 1\n" * 300 for n in range(20)}
    files = {"calc.py": f"print({key!r})\n\n{CALC}", ".env": token, "local.py": "IGNORED = 1"}
    write(repo, noise | files | {".gitignore": "local.py"})
    result, (prompt,) = healing(repo, edit(), budget_bytes=4000)
    assert "return a - b" in prompt
    assert "File test_calc.py (read-only)" in prompt
    assert "IGNORED" not in prompt
    assert len(prompt.partition("in them.\n\n")[2].encode()) <= 4000
    assert not any(leaks(secret, prompt + result.patch_path.read_text()) for secret in (key, token))


@pytest.mark.parametrize("isolated", [True, False])
@pytest.mark.parametrize("install", ["editable", "through a link", "copied"])
def test_installed_project_is_tested_from_the_copy(tmp_path, monkeypatch, install, isolated):
    files = {"src/calc/__init__.py": CALC, "test_calc.py": TESTS, ".gitignore": ".venv"}
    repo = repository(tmp_path / "repo", files)
    venv.create(repo / ".venv", symlinks=True)
    site = next(repo.glob(".venv/lib/*/site-packages"))
    (tmp_path / "link").symlink_to(repo)
    if install == "copied":
        shutil.copytree(repo / "src/calc", site / "calc")
    else:
        write(site, {"calc.pth": f"{repo if install == 'editable' else tmp_path / 'link'}/src"})
    if not isolated:
        monkeypatch.setattr("nexuscore.sandbox.bubblewrap.why_unavailable", lambda: "none")
    result, _ = healing(
        repo,
        edit(path="src/calc/__init__.py"),
        test=".venv/bin/python -m unittest",
        policy=SandboxPolicy(allow_unisolated=True),
    )
    assert (result.status, result.details["isolated"]) == ("fixed", isolated)
    assert (repo / "src/calc/__init__.py").read_text() == CALC


def test_pytest_runs_from_a_subfolder_under_a_policy(tmp_path):
    repo = repository(tmp_path / "repo", {"app/calc.py": CALC, "app/test_calc.py": TESTS})
    test = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    policy = SandboxPolicy(forbidden_modules=["subprocess"])
    result, _ = healing(repo / "app", edit(path="app/calc.py"), test=test, policy=policy)
    assert (result.status, result.details["changed_paths"]) == ("fixed", ["app/calc.py"])
