import json
import stat
import subprocess

import pytest

from nexuscore.evidence.folder import EvidenceFolder
from nexuscore.reporting.wire import Log
from tests.support import secrets

LOGS = [
    Log(stream="stdout", text="答え\n", truncated=True, original_bytes=900),
    Log(stream="stderr", text="", truncated=False, original_bytes=0),
]


def attempt(stage, call, number):
    logs = [log.to_wire() for log in LOGS]
    return {"stage": stage, "call": call, "number": number, "error": {}, "logs": logs}


def refs(folder):
    return json.loads((folder.path / "evidence.json").read_text())["log_refs"]


def test_files_are_private_and_listed_with_their_sizes(tmp_path):
    folder = EvidenceFolder(tmp_path, task="fix", run_id="r1")
    folder.keep(attempt("reporter", 1, 2))
    assert folder.path == tmp_path / "fix" / "r1"
    assert [(r["path"], r["stream"], r["bytes"], r["truncated"]) for r in refs(folder)] == [
        ("reporter-attempt-2.stdout.log", "stdout", 7, True),
        ("reporter-attempt-2.stderr.log", "stderr", 0, False),
    ]
    assert [stat.S_IMODE(path.stat().st_mode) for path in folder.path.iterdir()] == [0o600] * 3
    assert stat.S_IMODE(folder.path.stat().st_mode) == 0o700


@pytest.mark.parametrize("name", ["..", ".", "../../x", "/etc/x", "a/b", "-rf", "長" * 200, " "])
def test_no_name_leads_out_of_the_folder(tmp_path, name):
    root = tmp_path / "a" / "b" / "root"
    EvidenceFolder(root, task=name, run_id=name).keep(attempt(name, 1, 1))
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path != root / ".lock"]
    assert [len(path.relative_to(root).parts) for path in files] == [3, 3, 3]


def test_similar_names_keep_separate_files(tmp_path):
    folder = EvidenceFolder(tmp_path, task="t", run_id="r")
    for stage, call in [("a/b", 1), ("a_b", 1), ("a b", 1), ("a", 2), ("a-call-2", 1)]:
        folder.keep(attempt(stage, call, 1))
    assert len({ref["path"] for ref in refs(folder)}) == 10


def test_a_link_in_the_folder_is_not_followed(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "root" / "t").symlink_to(tmp_path / "elsewhere")
    folder = EvidenceFolder(tmp_path / "root", task="t", run_id="r")
    folder.keep(attempt("s", 1, 1))
    assert "is a link" in folder.problem
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_secret_in_the_task_is_in_no_path(tmp_path):
    key = secrets.github_token()
    assert not secrets.leaks(key, str(EvidenceFolder(tmp_path, task=key, run_id="r").path))


def test_a_damaged_index_is_replaced(tmp_path):
    folder = EvidenceFolder(tmp_path, task="t", run_id="r")
    folder.keep(attempt("s", 1, 1))
    (folder.path / "evidence.json").write_text('{"attempts": [3')
    folder.keep(attempt("s", 1, 2))
    assert [ref["number"] for ref in refs(folder)] == [2, 2]


def test_only_the_default_folder_ignores_itself_in_git(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q"], check=True)
    for root in (None, tmp_path / "tracked"):
        EvidenceFolder(root, task="t", run_id="r").keep(attempt("s", 1, 1))
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b"?? tracked/\n"
