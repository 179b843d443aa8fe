"""Compares test runners' own counts, since an exit code of 0 can be had without passing."""

import re
from dataclasses import dataclass

# pytest, Jest, Vitest, Mocha and Cargo; Node's runner; unittest.
_SUMMARY = re.compile(
    r"^(?:=* ?\d+ \w+.* in \d.*|\s*Tests:? +\d+ .*|test result: .*|\s+\d+ (?:passing|failing).*)$",
    re.MULTILINE,
)
_NODE = re.compile(r"^[#ℹ] (pass|fail) (\d+)$", re.MULTILINE)
_UNITTEST = re.compile(r"^Ran (\d+) tests? in .*\s+(?:OK|FAILED)(?:.*skipped=(\d+))?", re.MULTILINE)


@dataclass(frozen=True)
class Tally:
    passed: int
    failed: int


def shortfall(before: str, after: str) -> str | None:
    """Why the output of a run that exited with 0 does not show that the failing tests now pass."""
    if (earlier := _tally(before)) is None:
        return None
    if (later := _tally(after)) is None:
        return "The tests exited with 0, but ended before their summary"
    if later.failed:
        return f"The tests exited with 0, but {later.failed} failed"
    # pytest counts a subtest that fails, but not one that passes.
    due = max(1, earlier.passed + (0 if "SUBFAIL" in before else earlier.failed))
    if later.passed < due:
        return f"The tests exited with 0, but only {later.passed} of {due} ran and passed"
    return None


def _tally(output: str) -> Tally | None:
    summaries = "\n".join(_SUMMARY.findall(output))
    counts = [(kind, n) for n, kind in re.findall(r"(\d+) (pass|fail)(?:ed|ing)\b", summaries)]
    counts += _NODE.findall(output)
    # unittest's failures may be subtests too, so every test that it did not skip is due.
    counts += [("pass", int(ran) - int(skipped or 0)) for ran, skipped in _UNITTEST.findall(output)]
    if not (summaries or counts):
        return None
    return Tally(*(sum(int(n) for kind, n in counts if kind == k) for k in ("pass", "fail")))
