import pytest

from nexuscore.pipeline.worktree import Worktree
from tests.support.healing import git, repository, write

IGNORED = "dist/\n*.log\n__pycache__/\n.venv/\n"


@pytest.fixture
def worktree(tmp_path, monkeypatch):
    monkeypatch.setenv("NEXUS_STATE_DIR", str(tmp_path / "state"))
    worktree = Worktree.planned(repository(tmp_path / "repo"), "task")
    write(worktree.open(), {".gitignore": IGNORED})
    return worktree


def test_outputs_that_git_ignores_outlast_the_worktree(worktree):
    outputs = {"dist/app/main.js": "built", "logs/deep/é.log": "said"}
    write(worktree.path, outputs)
    assert worktree.close("run")
    assert {name: (worktree.outputs / name).read_text() for name in outputs} == outputs
    assert len(git(worktree.repository, "worktree", "list").splitlines()) == 1


def test_repository_that_a_stage_made_outlasts_the_worktree(worktree):
    head = git(repository(worktree.path / "inner"), "rev-parse", "HEAD")
    worktree.close("run")
    assert git(worktree.outputs / "inner", "rev-parse", "HEAD") == head


def test_caches_and_environments_leave_nothing_behind(worktree):
    write(worktree.path, {"new/__pycache__/a.pyc": "", ".venv/pyvenv.cfg": ""})
    worktree.close("run")
    assert list(worktree.path.parent.iterdir()) == []
