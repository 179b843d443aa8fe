"""Random histories of runs, and a plain recount that shares no code with the server."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from nexuscore.taxonomy import ALL_CLASSES

CLASSES = ("rate_limit", "timeout", "sandbox")
OUTCOMES = {
    "fixed": "succeeded",
    "succeeded": "succeeded",
    "failed": "failed",
    "not_fixed": "failed",
    "no_issues": "skipped",
    "cancelled": "cancelled",
    "running": "running",
}
# Four days, in which New York's clocks go forward.
START_S = int(datetime(2026, 3, 6, tzinfo=UTC).timestamp())
HOURS = 96


def random_moment(rng):
    return START_S + 1800 * rng.randrange(HOURS * 2)


def random_run(rng, run_id):
    """A run as it ends up."""
    started_at = random_moment(rng)
    run = {
        "run_id": run_id,
        "status": rng.choice(list(OUTCOMES)),
        "started_at": started_at,
        "finished_at": started_at + 1800 * rng.randrange(3),
        "task": rng.choice("ab"),
        "model": rng.choice("xy"),
        "branch": rng.choice(["main", "fix"]),
        "labels": rng.choice([{}, {"prompt": "v1"}, {"prompt": "v2"}]),
        "attempts": _random_attempts(rng),
    }
    if not run["attempts"] and rng.random() < 0.6:
        run["details"] = {"retry_count": rng.randrange(3), "last_error_class": rng.choice(CLASSES)}
    return run


def _random_attempts(rng):
    attempts = []
    for stage in rng.sample(["plan", "edit", "test"], rng.randrange(3)):
        for call in range(1, rng.choice([2, 2, 3])):
            for number in range(1, rng.randrange(2, 5)):
                attempt = {"stage": stage, "call": call, "number": number, "status": "failed"}
                error = {"class": rng.choice(CLASSES), "message": rng.choice(["no", "not now"])}
                attempts.append(attempt | {"error": error, "wait_s": rng.random() * 5})
            attempts[-1]["status"] = rng.choice(["failed", "succeeded", "succeeded", "cancelled"])
            attempts[-1]["cost_usd"] = rng.random()
        if attempts[-1]["status"] == "failed" and rng.random() < 0.4:
            attempts[-1]["action"] = "skip"
    return attempts


def reports_of(rng, run):
    """Reports that lead up to `run`. Earlier ones put it on other days, in other tasks."""
    reports = []
    for revision in range(rng.randrange(3)):
        done = run["attempts"][: rng.randrange(len(run["attempts"]) + 1)]
        earlier = {"started_at": random_moment(rng), "task": "c", "attempts": done}
        reports.append(run | earlier | {"revision": revision, "status": rng.choice(list(OUTCOMES))})
    return [*reports, run | {"revision": 10}]


def recount(runs, *, since=0, until=2**40):
    """The summary that the API should give."""
    counted = [run for run in runs if OUTCOMES[run["status"]] in ("succeeded", "failed")]
    recent = sorted(counted, key=lambda run: (run["finished_at"], run["run_id"]))[-30:]
    recent_successes = sum(OUTCOMES[run["status"]] == "succeeded" for run in recent)
    runs = [run for run in runs if since <= run["started_at"] < until]
    outcomes = Counter(OUTCOMES[run["status"]] for run in runs)
    first_tries = sum(OUTCOMES[run["status"]] == "succeeded" and _is_clean(run) for run in runs)
    errors = Counter(name for run in runs for name in _errors(run))
    endings = Counter(_ending(run) for run in runs if OUTCOMES[run["status"]] == "failed")
    in_rate = outcomes["succeeded"] + outcomes["failed"]
    return {
        "runs": {"total": len(runs), **{name: outcomes[name] for name in OUTCOMES.values()}},
        "recent": {
            "window": 30,
            "counted": len(recent),
            "succeeded": recent_successes,
            "rate": recent_successes / len(recent) if recent else None,
        },
        "first_try_rate": first_tries / in_rate if in_rate else None,
        "recovered": outcomes["succeeded"] - first_tries,
        "retries": {
            "total": sum(map(_retries, runs)),
            "runs_by_count": Counter(str(_retries(run)) for run in runs),
        },
        "error_classes": {
            name: {"errors": errors[name], "failed_runs": endings[name]}
            for name in errors | endings
        },
        "successes": {"verified": 0, "doubtful": 0, "unchecked": outcomes["succeeded"]},
        "internal_retries": {"total": 0, "runs": 0, "wait_s": 0, "by_class": {}},
        "families": {
            family: {"failed_runs": count}
            for family, count in Counter(ALL_CLASSES[n].family for n in endings.elements()).items()
        },
        "changes": dict.fromkeys(("open", "merged", "reverted", "closed"), 0)
        | {"merge_rate": None, "cost_per_merged_usd": None},
        "cost_partial": False,
        "cost_usd": {
            "total": _cost(runs),
            "failed_runs": _cost([run for run in runs if OUTCOMES[run["status"]] == "failed"]),
        },
    }


def _cost(runs):
    known = [a["cost_usd"] for run in runs for a in run["attempts"] if "cost_usd" in a]
    return None if runs and not known else pytest.approx(sum(known))


def _retries(run):
    return run["details"]["retry_count"] if "details" in run else _later_attempts(run["attempts"])


def _later_attempts(attempts):
    return sum(attempt["number"] > 1 for attempt in attempts)


def _errors(run):
    if "details" in run:
        return [run["details"]["last_error_class"]]
    return [a["error"]["class"] for a in run["attempts"] if a["status"] == "failed"]


def _not_skipped(run):
    skipped = {a["stage"] for a in run["attempts"] if a.get("action") == "skip"}
    return [a for a in run["attempts"] if a["stage"] not in skipped]


def _is_clean(run):
    attempts = _not_skipped(run)
    troubled = _later_attempts(attempts) or any(a["status"] == "failed" for a in attempts)
    return not troubled and "details" not in run


def _ending(run):
    if "details" in run and run["status"] != "not_fixed":
        return run["details"]["last_error_class"]
    attempts, ending = _not_skipped(run), "unknown"
    for index, attempt in enumerate(attempts):
        later = [a["status"] for a in attempts[index:] if a["stage"] == attempt["stage"]]
        if attempt["status"] == "failed" and "succeeded" not in later:
            ending = attempt["error"]["class"]
    return ending
