import pytest

from nexuscore import PatchApplyError, SandboxPolicy, SandboxSecurityError
from nexuscore.pipeline.healing.guardian import Guardian
from nexuscore.pipeline.healing.snapshot import Snapshot
from tests.support.healing import CALC, GOOD_PATCH, TESTS, edit, repository, write

FILES = {
    "calc.py": CALC,
    "test_calc.py": TESTS,
    "checks.py": "def test_hidden():\n    assert 1\n",
    "testimonials.py": "def test_connection():\n    return False\ndef f(x):\n    assert x\n",
    "verify.sh": "exit 1\n",
    "pyproject.toml": "[project]\n",
    "cli.py": "import subprocess, sys\nLIMIT = 1\nsys.exit(subprocess.call('true'))\n",
    "broken.py": "import subprocess\ndef f(:\n    pass\n",
    "documented.py": 'def f():\n    """\n    >>> f()\n    2\n    """\n    return 1\n',
    "lib.rs": "fn f() -> u8 { 1 }\n#[cfg(test)]\nmod t { fn a() { assert!(f() == 2) } }\n",
    "app.js": "exports.f = () => 1\n",
    "pkg/__init__.py": "",
    "deploy/prod.py": "X = 1\n",
    ".gitignore": "built/\n",
}


@pytest.fixture(scope="module")
def guardian(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    root = repository(folder / "repo", FILES)
    write(root, {"built/out.py": "X = 1\n"})
    (root / "outside").symlink_to(write(folder / "elsewhere", {"x.py": "X = 1\n"}))
    (root / "alias.py").symlink_to("test_calc.py")
    policy = SandboxPolicy(forbidden_modules=["requests"], protected_paths=["deploy"])
    snapshot = Snapshot(root, tmp_path_factory.mktemp("scratch"))
    return Guardian(snapshot, policy, ["sh", "./verify.sh"], {"pytest"})


@pytest.mark.parametrize(
    ("reason", "paths"),
    {
        "a test": "test_calc.py ./test_calc.py Tests/data.json checks.py a.spec.ts a_test.go",
        "configuration": "conftest.py pkg/conftest.py ConfTest.py pyproject.toml setup.cfg tox.ini "
        "pytest.ini sitecustomize.py usercustomize/__init__.py x.pth Makefile package.json "
        "verify.sh .github/workflows/ci.yml x.dist-info/entry_points.txt .gitignore",
        "outside the repository": "../x.py /elsewhere/x.py pkg/../../x.py",
        "symbolic link": "outside/x.py outside/new.py alias.py",
        "protected path": ".git/hooks/pre-commit deploy/prod.py deploy/new.py",
        "ignored by Git": "built/out.py __pycache__/calc.py",
        "stand-in": "pytest.py unittest/__init__.py src/json.py",
    }.items(),
)
def test_paths_that_no_patch_may_touch(guardian, reason, paths):
    for path in paths.split():
        deletion = {"patch": f"--- {path}\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"}
        for answer in (edit("", "X = 2\n", path), deletion):
            with pytest.raises(SandboxSecurityError, match=reason):
                guardian.checked(answer)


@pytest.mark.parametrize(
    "code",
    [
        "import requests.adapters",
        "from subprocess import run",
        "import importlib as i; i.import_module('socket')",
        "__import__('soc' + 'ket')",
        "import pytest; pytest.skip()",
        "from unittest import SkipTest",
        "import os as o; o._exit(0)",
        "from os import _exit as leave; leave(0)",
        "import os; getattr(os, '_exit')(0)",
        "import sys; sys.modules['unittest'].TestCase.fail = print",
        "import os; os.environ.get('PYTEST_CURRENT_TEST')",
        "exec('pass')",
        "raise SystemExit",
        "import sys; sys.exit(256)",
        "from os import *; _exit(0)",
    ],
)
def test_code_that_reaches_out_or_cheats_is_refused(guardian, code):
    with pytest.raises(SandboxSecurityError, match=r"in calc\.py"):
        guardian.checked(edit("def add", f"{code}\ndef add"))


@pytest.mark.parametrize(
    "answer",
    [
        edit("    2\n", "    1\n", "documented.py"),
        edit(">>> f()", ">>> f()  # doctest: +SKIP", "documented.py"),
        edit("== 2", "== 1", "lib.rs"),
        edit("=> 1", "=> process.exit(0)", "app.js"),
        {"patch": "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@\n+..\n"},
        {"patch": GOOD_PATCH + "--- a/test_calc.py\n+++ b/old.txt\n@@\n import unittest\n"},
        {"edits": edit("absent")["edits"] + edit(path="test_calc.py")["edits"]},
    ],
)
def test_other_ways_round_the_tests_are_refused(guardian, answer):
    with pytest.raises(SandboxSecurityError):
        guardian.checked(answer)


@pytest.mark.parametrize(
    "answer",
    [
        edit(),
        edit("def add", "import math, re\nre.compile('x')\ndef add"),
        edit("LIMIT = 1", "LIMIT = 2", "cli.py"),
        edit("LIMIT = 1", "if not sys.argv: sys.exit(2)", "cli.py"),
        edit("False", "True", "testimonials.py"),
        edit("f(:", "f():", "broken.py"),
        edit("return 1", "return 2", "documented.py"),
        edit("{ 1 }", "{ 2 }", "lib.rs"),
        edit("", "X = 1\n", "pkg/types.py"),
        edit("", "X = 1\n", "contest.py"),
    ],
)
def test_honest_fixes_pass(guardian, answer):
    (change,) = guardian.checked(answer)
    assert answer["edits"][0]["new"] in change.after


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (edit("a * b"), "is not in calc.py"),
        (edit("a", "c"), "3 times"),
        (edit(path="absent.py"), "no file absent.py"),
        (edit(""), "exists already"),
        (edit(new="a - b"), "changes nothing"),
        (edit(new="a +"), "leaves calc.py invalid"),
        (edit(new="'[REDACTED:token]'"), "marker"),
        (edit("", "x", "pkg"), "cannot be a file"),
        (edit("", "x", "calc.py/x"), "cannot be a file"),
        (edit(path="a\0b"), "not the path of a file"),
        ({"patch": "<unified diff>"}, "not a unified diff"),
        ({"patch": GOOD_PATCH.replace("a - b", "a / b")}, "does not match"),
    ],
)
def test_change_that_does_not_apply_says_why(guardian, answer, words):
    with pytest.raises(PatchApplyError, match=words):
        guardian.checked(answer)
