"""A real Git repository with a real bug, and answers that a model might give about it."""

import json
import subprocess
import sys

import pytest

from nexuscore.sandbox.bubblewrap import why_unavailable

needs_bubblewrap = pytest.mark.skipif(
    bool(why_unavailable()),
    reason=f"needs `apt-get install bubblewrap` and user namespaces, but {why_unavailable()}",
)

CALC = "def add(a, b):\n    return a - b\n"
TESTS = """\
import unittest

from calc import add


class AddTest(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(add(2, 0), 2)

    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""
UNITTEST = f"{sys.executable} -S -m unittest -q"
GOOD_PATCH = """\
--- a/calc.py
+++ b/calc.py
@@ -1,2 +1,2 @@
 def add(a, b):
-    return a - b
+    return a + b
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def repository(folder, files=None):
    write(folder, files or {"calc.py": CALC, "test_calc.py": TESTS})
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
    return folder


def edit(old="a - b", new="a + b", path="calc.py"):
    return {"edits": [{"path": path, "old": old, "new": new}]}


class ScriptedModel:
    """Gives its answers in turn, the last one for ever, and keeps the prompts."""

    def __init__(self, *answers):
        self.prompts = []
        self._answers = answers

    def __call__(self, prompt):
        answer = self._answers[min(len(self.prompts), len(self._answers) - 1)]
        self.prompts.append(prompt)
        if isinstance(answer, BaseException):
            raise answer
        return answer if isinstance(answer, str) else json.dumps(answer)
