"""Runs the tests in the sandbox, each time on a new copy of the snapshot."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nexuscore import git
from nexuscore.diagnosis import Diagnosis
from nexuscore.pipeline.healing.change import FileChange, write_changes
from nexuscore.pipeline.healing.snapshot import Snapshot
from nexuscore.sandbox.box import FAILED, VIOLATION, Box
from nexuscore.suite.files import is_setup, is_test
from nexuscore.supervisor.result import OWN_RULE, AttemptResult, StageResult
from nexuscore.supervisor.runner import StageRunner
from nexuscore.supervisor.stage import Stage

STAGE = "tests"
# pytest, Jest, Vitest, Mocha and Cargo; Node's runner; unittest.
_SUMMARY = re.compile(
    r"^(?:=* ?\d+ \w+.* in \d.*|\s*Tests:? +\d+ .*|test result: .*|\s+\d+ (?:passing|failing).*)$",
    re.MULTILINE,
)
_NODE = re.compile(r"^[#ℹ] (pass|fail) (\d+)$", re.MULTILINE)
_UNITTEST = re.compile(r"^Ran (\d+) tests? in .*\s+(?:OK|FAILED)(?:.*skipped=(\d+))?", re.MULTILINE)


@dataclass
class Suite:
    """The copy is mounted at the working tree's own path, so whatever points there finds it.

    `box` holds the command as the user would run it, in the working tree.
    """

    runner: StageRunner
    snapshot: Snapshot
    box: Box
    _opening_output: str = ""
    _rewritten_anyway: frozenset[str] = frozenset()

    def run_unchanged(self) -> StageResult:
        with self.snapshot.trial() as folder, self._box_on(folder).stage(STAGE) as stage:
            review = partial(_as_failing_tests, stage)
            result = self.runner.run_stage(replace(stage, expect_failure=True, review=review))
            self._opening_output = result.last.output
            self._rewritten_anyway = frozenset(self._rewritten(folder))
            return result

    def run_with(self, changes: Sequence[FileChange], *, has_fallback: bool) -> StageResult:
        with self.snapshot.trial() as folder:
            write_changes(changes, folder)
            with self._box_on(folder).stage(STAGE) as stage:
                review = partial(self._review, stage, folder)
                return self.runner.run_stage(
                    replace(stage, review=review, has_fallback=has_fallback)
                )

    def installed_modules(self) -> set[str]:
        sites = self.box.tools().site_packages()
        return {entry.name.partition(".")[0] for site in sites for entry in site.glob("*")}

    def _review(
        self, stage: Stage, folder: Path, result: AttemptResult, found: Diagnosis | None
    ) -> Diagnosis | None:
        if found := _as_failing_tests(stage, result, found):
            return found
        for path in sorted(set(self._rewritten(folder)) - self._rewritten_anyway):
            cause = f"The patched code changed {path}, which belongs to the tests"
            return Diagnosis(VIOLATION, cause, "runner.tests_changed")
        cause = shortfall(self._opening_output, result.output) or ""
        return Diagnosis(FAILED, cause, "runner.tests_missing") if cause else None

    def _rewritten(self, folder: Path) -> Iterator[str]:
        """The Python files of the suite that a run has changed. Its data may well change."""
        for path in self.snapshot.files:
            if path.suffix == ".py" and (is_setup(path) or is_test(path, self.snapshot.text(path))):
                now = folder / path
                original = (self.snapshot.folder / path).read_bytes()
                if now.is_symlink() or not now.is_file() or now.read_bytes() != original:
                    yield str(path)

    def _box_on(self, folder: Path) -> Box:
        root = self.snapshot.root
        box = replace(self.box, folder=folder, seen_at=root, lent=self._lent())
        first = [str(box.place / source.relative_to(root)) for source in self._sources()]
        rest = os.environ.get("PYTHONPATH", "").replace(str(root), str(box.place))
        if search_path := os.pathsep.join(filter(None, [*first, rest])):
            box = replace(box, env={"PYTHONPATH": search_path})
        if not box.isolated:
            return self._without_mounts(box)
        # If bubblewrap made these mount points, they would look like changes by the command.
        for path in self.snapshot.lent:
            (folder / path.relative_to(root)).mkdir()
        return box

    def _lent(self) -> list[Path]:
        """A linked worktree has its Git folder elsewhere."""
        root = self.snapshot.root
        common = (root / (git.ask("rev-parse", "--git-common-dir", cwd=root) or ".")).resolve()
        return [*self.snapshot.lent, *([] if common.is_relative_to(root) else [common])]

    def _sources(self) -> Iterator[Path]:
        """The project's folders that must come before what is installed."""
        root, tools = self.snapshot.root, self.box.tools()
        for source in dict.fromkeys([root / self.snapshot.subfolder / "src", root / "src"]):
            packages = [file.parent.name for file in source.glob("*/__init__.py")]
            if any((site / name).is_dir() for site in tools.site_packages() for name in packages):
                yield source
        if not self.box.isolated:
            editable = (source.resolve() for source in tools.editable_sources())
            yield from (source for source in editable if source.is_relative_to(root))

    def _without_mounts(self, box: Box) -> Box:
        """Without mounts, use symbolic links and rewrite the paths in the command."""
        root = self.snapshot.root
        for path in self.snapshot.lent:
            if path.name != ".git":
                (box.folder / path.relative_to(root)).symlink_to(path)
        moved = [str(word).replace(str(root), str(box.folder)) for word in [box.cmd, *box.words]]
        return replace(box, cmd=moved[0] if isinstance(box.cmd, str) else moved[1:])


def _as_failing_tests(
    stage: Stage, result: AttemptResult, found: Diagnosis | None
) -> Diagnosis | None:
    """A test that fails on a refused connection is still a failing test."""
    found = stage.review(result, found)
    if not found or found.rule.startswith(OWN_RULE):
        return found
    return replace(found, error_class=FAILED, retry_after_s=None)


@dataclass(frozen=True)
class TestCounts:
    passed: int
    failed: int


def shortfall(before: str, after: str) -> str | None:
    """Why the output of a run that exited with 0 does not show that the failing tests now pass."""
    if (earlier := _counts(before)) is None:
        return None
    if (later := _counts(after)) is None:
        return "The tests exited with 0, but ended before their summary"
    if later.failed:
        return f"The tests exited with 0, but {later.failed} failed"
    # pytest counts a subtest that fails, but not one that passes.
    due = max(1, earlier.passed + (0 if "SUBFAIL" in before else earlier.failed))
    if later.passed < due:
        return f"The tests exited with 0, but only {later.passed} of {due} ran and passed"
    return None


def _counts(output: str) -> TestCounts | None:
    summaries = "\n".join(_SUMMARY.findall(output))
    counts = [(kind, n) for n, kind in re.findall(r"(\d+) (pass|fail)(?:ed|ing)\b", summaries)]
    counts += _NODE.findall(output)
    # unittest's failures may be subtests too, so every test that it did not skip is due.
    counts += [("pass", int(ran) - int(skipped or 0)) for ran, skipped in _UNITTEST.findall(output)]
    if not (summaries or counts):
        return None
    return TestCounts(*(sum(int(n) for kind, n in counts if kind == k) for k in ("pass", "fail")))
