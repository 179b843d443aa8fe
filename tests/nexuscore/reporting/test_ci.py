import json

import pytest

from nexuscore.git import repo_of_remote
from nexuscore.redaction import holds_credential
from nexuscore.reporting.ci import ci_fields, ci_run_id

GITHUB = {
    "GITHUB_ACTIONS": "true",
    "GITHUB_REPOSITORY": "shop/cart",
    "GITHUB_SERVER_URL": "https://git.example.com",
    "GITHUB_RUN_ID": "900",
    "GITHUB_RUN_ATTEMPT": "2",
    "GITHUB_JOB": "fix",
    "GITHUB_SHA": "tip",
    "GITHUB_REF": "refs/heads/fix/totals",
}
GITLAB = {
    "GITLAB_CI": "true",
    "CI_PROJECT_PATH": "me/cart",
    "CI_PIPELINE_ID": "40",
    "CI_JOB_ID": "41",
    "CI_JOB_URL": "https://git.example.com/me/cart/-/jobs/41",
    "CI_COMMIT_SHA": "tip",
}


def on_github(folder, event, **env):
    (folder / "event").write_text(event if isinstance(event, str) else json.dumps(event))
    fields = ci_fields(GITHUB | {"GITHUB_EVENT_PATH": str(folder / "event")} | env, cwd=folder)
    return tuple(fields.get(name) for name in ("pr_number", "branch", "commit"))


def test_a_push_to_github_has_a_branch_and_no_pull_request():
    assert ci_fields(GITHUB) == {
        "repo": "shop/cart",
        "branch": "fix/totals",
        "commit": "tip",
        "ci_url": "https://git.example.com/shop/cart/actions/runs/900/attempts/2",
    }
    assert "branch" not in ci_fields(GITHUB | {"GITHUB_REF": "refs/tags/v1"})


def test_a_pull_request_has_its_head_and_not_the_merge_commit(tmp_path):
    event = {"pull_request": {"number": 12, "head": {"sha": "head", "ref": "topic"}}}
    assert on_github(tmp_path, event, GITHUB_REF="refs/pull/12/merge") == (12, "topic", "head")


@pytest.mark.parametrize(("cron", "stated"), [("17 3 * * 1-5", True), ("every day", False)])
def test_a_scheduled_workflow_states_its_schedule(tmp_path, cron, stated):
    (tmp_path / "event").write_text(json.dumps({"schedule": cron}))
    fields = ci_fields(GITHUB | {"GITHUB_EVENT_PATH": str(tmp_path / "event")})
    assert fields.get("schedule") == (cron if stated else None)


def test_a_later_workflow_has_the_earlier_ones_pull_request(tmp_path):
    own, a_forks = ({"number": n, "base": {"repo": {"id": repo}}} for n, repo in ((3, 7), (1, 8)))
    earlier = {"head_sha": "head", "head_branch": "topic", "repository": {"id": 7}}
    for listed, number in (([a_forks, own], 3), ([a_forks], None)):
        event = {"workflow_run": earlier | {"pull_requests": listed}}
        assert on_github(tmp_path, event) == (number, "topic", "head")


def test_a_comment_on_a_pull_request_has_what_was_checked_out(tmp_path, shell):
    head = shell("git commit -q --allow-empty -m 1; git rev-parse HEAD")
    assert on_github(tmp_path, {"issue": {"number": 5, "pull_request": {}}}) == (5, "trunk", head)
    assert on_github(tmp_path, {"issue": {"number": 5}})[0] is None


@pytest.mark.parametrize("event", ["", "{", "[]", '{"pull_request": null}'])
def test_a_damaged_event_leaves_what_the_variables_say(tmp_path, event):
    env = {"GITHUB_REF": "refs/pull/12/merge", "GITHUB_HEAD_REF": "topic"}
    assert on_github(tmp_path, event, **env)[:2] == (12, "topic")


def test_a_merge_request_from_a_fork_belongs_to_its_target():
    request = {"IID": "8", "PROJECT_PATH": "shop/web/cart", "SOURCE_BRANCH_NAME": "topic"}
    env = GITLAB | {f"CI_MERGE_REQUEST_{name}": value for name, value in request.items()}
    assert ci_fields(env | {"CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": ""}) == {
        "repo": "shop/web/cart",
        "branch": "topic",
        "commit": "tip",
        "pr_number": 8,
        "ci_url": GITLAB["CI_JOB_URL"],
    }
    assert ci_fields(env | {"CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": "head"})["commit"] == "head"


@pytest.mark.parametrize(("env", "start"), [(GITHUB, "gh.900.2.fix."), (GITLAB, "gl.40.41.")])
def test_matrix_legs_get_distinct_ids_that_name_the_job(env, start):
    ids = {ci_run_id(env) for _ in range(50)}
    assert len(ids) == 50
    assert all(each.startswith(start) and not holds_credential(each) for each in ids)


def test_outside_ci_git_is_asked(tmp_path, shell):
    assert (ci_fields({}, cwd=tmp_path), ci_run_id({})) == ({"branch": "trunk"}, None)
    shell("git remote add a git@example.com:me/cart; git remote add origin example.com:shop/cart")
    head = shell("git commit -q --allow-empty -m 1; git checkout -q --detach; git rev-parse HEAD")
    assert ci_fields({}, cwd=tmp_path) == {"repo": "shop/cart", "commit": head}


def test_without_git_nothing_is_known(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ci_fields({}, cwd=tmp_path) == {}


@pytest.mark.parametrize(
    "start",
    ["https://example.com/", "git@example.com:", "ssh://git@example.com:22/", "https://{}/"],
)
def test_a_remote_gives_its_path_and_no_credentials(start):
    url = start.format(":".join(["me", "p/a@ss@example.com"])) + "shop/cart.git"
    assert repo_of_remote(url) == "shop/cart"
