"""Where a run takes place, as GitHub Actions, GitLab CI or else Git tells it."""

import json
import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nexuscore import git
from nexuscore.reporting.schedule import is_schedule

Environment = Mapping[str, str]


def on_github(env: Environment) -> bool:
    return env.get("GITHUB_ACTIONS") == "true"


def on_gitlab(env: Environment) -> bool:
    return env.get("GITLAB_CI") == "true"


def ci_fields(env: Environment = os.environ, *, cwd: Path | None = None) -> dict[str, Any]:
    """Whichever of a report's `repo`, `branch`, `commit`, `pr_number` and so on are known."""
    fields: dict[str, Any]
    if on_github(env):
        fields = _github_fields(env, cwd)
    elif on_gitlab(env):
        fields = _gitlab_fields(env)
    else:
        fields = git.checkout_fields(cwd)
    number = str(fields.pop("pr_number", ""))
    known = {name: value for name, value in fields.items() if value and isinstance(value, str)}
    return known | ({"pr_number": int(number)} if re.fullmatch("[0-9]{1,12}", number) else {})


def ci_run_id(env: Environment = os.environ) -> str | None:
    """A new run id that names the CI job, or None outside CI.

    It ends at random, as nothing in the environment tells matrix legs or commands apart.
    """
    if on_github(env):
        prefix, names = "gh", ["GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_JOB"]
    elif on_gitlab(env):
        prefix, names = "gl", ["CI_PIPELINE_ID", "CI_JOB_ID"]
    else:
        return None
    parts = (re.sub(r"[^\w-]", "", env.get(name, ""))[:40] for name in names)
    # Full stops, so that a job's name and the random part never read as one long key.
    return ".".join([prefix, *filter(None, parts), secrets.token_hex(4)])


def _github_fields(env: Environment, cwd: Path | None) -> dict[str, Any]:
    ref = env.get("GITHUB_REF", "")
    branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
    fields: dict[str, Any] = {
        "repo": env.get("GITHUB_REPOSITORY"),
        "branch": env.get("GITHUB_HEAD_REF") or branch,
        "commit": env.get("GITHUB_SHA"),
        "pr_number": ref.removeprefix("refs/pull/").partition("/")[0],
        "ci_url": _github_job_url(env),
    }
    # For these events GITHUB_SHA is a merge commit, or the head of the default branch.
    match _github_event(env):
        case {"pull_request": {"number": number, "head": {"sha": sha, **head}}}:
            fields |= {"pr_number": number, "commit": sha}
            fields["branch"] = head.get("ref") or fields["branch"]
        case {"issue": {"number": number, "pull_request": _}}:
            here = git.checkout_fields(cwd)
            fields |= {name: here.get(name) for name in ("branch", "commit")}
            fields["pr_number"] = number
        case {"schedule": str(schedule)} if is_schedule(schedule):
            fields["schedule"] = schedule
        case {"workflow_run": {"head_sha": sha, "head_branch": head_branch, **earlier}}:
            fields |= {"commit": sha, "branch": head_branch}
            fields["pr_number"] = _own_pull_request(earlier)
    return fields


def _own_pull_request(workflow_run: object) -> object:
    """The list also has other repositories' pull requests that merge this branch into theirs."""
    match workflow_run:
        case {"repository": {"id": own_id}, "pull_requests": list(listed)}:
            for each in listed:
                match each:
                    case {"number": number, "base": {"repo": {"id": base_id}}} if base_id == own_id:
                        return number
    return None


def _github_event(env: Environment) -> Any:
    try:
        return json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())
    except (KeyError, OSError, ValueError):
        return None


def _github_job_url(env: Environment) -> str | None:
    server = env.get("GITHUB_SERVER_URL") or "https://github.com"
    repo, run = env.get("GITHUB_REPOSITORY"), env.get("GITHUB_RUN_ID")
    if not (repo and run):
        return None
    attempt = env.get("GITHUB_RUN_ATTEMPT")
    return f"{server}/{repo}/actions/runs/{run}" + (f"/attempts/{attempt}" if attempt else "")


def _gitlab_fields(env: Environment) -> dict[str, Any]:
    return {
        "repo": env.get("CI_MERGE_REQUEST_PROJECT_PATH") or env.get("CI_PROJECT_PATH"),
        "branch": env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME") or env.get("CI_COMMIT_BRANCH"),
        # In a merged-results pipeline CI_COMMIT_SHA is the merge commit.
        "commit": env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or env.get("CI_COMMIT_SHA"),
        "pr_number": env.get("CI_MERGE_REQUEST_IID"),
        "ci_url": env.get("CI_JOB_URL") or env.get("CI_PIPELINE_URL"),
    }
