import random
from pathlib import PurePosixPath

import pytest

from nexuscore import PatchApplyError
from nexuscore.pipeline.healing.change import FileChange, as_patch
from nexuscore.pipeline.healing.proposal import apply_hunks, check_shape, parse_diff
from nexuscore.pipeline.healing.suite import shortfall
from tests.support.healing import CALC, GOOD_PATCH, git, write

FIXED = CALC.replace("-", "+")


def applied(patch, text):
    (diff,) = parse_diff(patch)
    return apply_hunks(text, diff.hunks, "file")


def random_changes():
    rng = random.Random(0)

    def text():
        lines = rng.choices(["a", "b", "", "  c", "\f", "é"], k=rng.randrange(2, 25))
        return "\n".join(lines) + rng.choice(["z", "\n"])

    return [FileChange(PurePosixPath(f"é {n}.txt"), text(), text()) for n in range(150)]


def test_any_patch_that_nexus_writes_applies_in_nexus_and_in_git(tmp_path):
    changes = random_changes()
    assert all(applied(as_patch([c]), c.before) == c.after for c in changes)
    changes += [
        FileChange(PurePosixPath("new/file"), None, "x\n"),
        FileChange(PurePosixPath("gone"), "x\n", None),
        FileChange(PurePosixPath("dos"), "a\r\nb\r\n", "a\r\nc\r\n"),
    ]
    write(tmp_path, {c.path: c.before for c in changes if c.before} | {"p": as_patch(changes)})
    git(tmp_path, "apply", "--whitespace=nowarn", "p")
    for change in changes:
        file = tmp_path / change.path
        assert (file.read_bytes().decode() if file.exists() else None) == change.after


@pytest.mark.parametrize(
    "patch",
    [
        GOOD_PATCH.replace("-1,2 +1,2", "-40,7 +40,9"),
        GOOD_PATCH.replace("@@ -1,2 +1,2 @@", "@@"),
        GOOD_PATCH.replace("\n", "\r\n"),
        GOOD_PATCH.rstrip(),
        f"```diff\n{GOOD_PATCH}\n```\n",
    ],
)
def test_diff_applies_as_models_write_it_and_keeps_line_ends(patch):
    assert applied(patch, CALC) == FIXED
    assert applied(patch, CALC.replace("\n", "\r\n")) == FIXED.replace("\n", "\r\n")


def test_hunk_that_could_go_in_two_places_is_not_guessed():
    with pytest.raises(PatchApplyError, match="fits in 2 places"):
        applied(GOOD_PATCH.replace("-1,2", "-9,2"), CALC * 2)


@pytest.mark.parametrize(
    "answer",
    [[], {}, {"patch": 1}, {"edits": "x"}, {"edits": [{"path": "a"}]}, {"patch": "\ud800"}],
)
def test_answer_of_another_shape_is_asked_for_again(answer):
    with pytest.raises(ValueError, match=r"must be|surrogate"):
        check_shape(answer)


@pytest.mark.parametrize(
    ("before", "honest", "cheating"),
    [
        ("1 failed, 2 passed in 0.1s", "=== 3 passed in 0.1s ===", "2 passed, 1 skipped in 0.1s"),
        ("1 failed, 2 passed in 0.1s", "3 passed in 0.1s", "2 passed, 1 xfailed in 0.1s"),
        ("1 error in 0.1s", "3 passed, 1 skipped in 0.1s", ""),
        ("1 failed in 0.1s", "1 passed in 0.1s", "1 failed, 5 passed in 0.1s"),
        (
            "Ran 2 tests in 0.0s\n\nFAILED (failures=5)",
            "Ran 2 tests in 0.0s\n\nOK",
            "Ran 2 tests in 0.0s\n\nOK (skipped=1)",
        ),
        ("Tests:  1 failed, 1 passed, 2 total", "Tests:  2 passed", "Tests:  1 skipped, 1 passed"),
        ("  Tests  1 failed | 1 passed (2)", "  Tests  2 passed (2)", "  Tests  1 passed (1)"),
        ("  1 passing (2ms)\n  1 failing", "  2 passing (2ms)", "  1 passing (2ms)\n  1 pending"),
        (
            "test result: FAILED. 1 passed; 1 failed; 0 ignored",
            "test result: ok. 2 passed; 0 failed; 0 ignored",
            "test result: ok. 1 passed; 0 failed; 1 ignored",
        ),
        ("# pass 1\n# fail 1", "# pass 2\n# fail 0", "# pass 1\n# fail 0"),
    ],
)
def test_exit_code_is_believed_only_if_the_counts_agree(before, honest, cheating):
    assert shortfall(before, honest) is None
    assert "exited with 0" in shortfall(before, cheating)


@pytest.mark.parametrize(
    ("hunks", "before", "after"),
    [
        ("@@\n a\n-b\n+c", "\ufeffa  \nb", "\ufeffa  \nc"),
        ("@@\n a\n-b\n+c", "a\nb\r\n", "a\nc\r\n"),
        ("@@\n a\n@@\n-b\n+x\n c\n@@\n c\n-d\n+y", "a\nb\nc\nd\n", "a\nx\nc\ny\n"),
        ("@@ -0,0 +1 @@\n+a  ", "", "a  \n"),
        ("@@ -1,0 +2 @@\n+x", "a\nb\n", "a\nx\nb\n"),
        ("@@ -1 +1 @@\n-a\n+x\n+y\n@@ -3 +3 @@\n-b\n+z", "a\nb\nb\nb\n", "x\ny\nb\nz\nb\n"),
        ("@@ -3 +3 @@\n-b\n+y\n+z\n@@ -1 +1 @@\n-b\n+x", "b\nb\nb\n", "x\nb\ny\nz\n"),
    ],
)
def test_hunk_changes_its_own_lines_whatever_git_is_set_to(
    tmp_path, monkeypatch, hunks, before, after
):
    write(tmp_path, {".gitconfig": "[apply]\nwhitespace = fix\n[core]\nautocrlf = true\n"})
    monkeypatch.setenv("HOME", str(tmp_path))
    assert applied(f"--- a/x\n+++ b/x\n{hunks}\n", before) == after
