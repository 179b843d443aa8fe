import pytest

from nexuscore.git.checkout import Checkout

COMMIT = "git add -A; git commit -qm 1"


@pytest.mark.parametrize(
    ("before", "during", "changed"),
    [
        ("", "", 0),
        ("", "echo 2 > a; rm b; mkdir new; touch new/c 'new/日本 語'", 4),
        ("", f"echo 2 > a; {COMMIT}; echo 3 > a; touch c", 2),
        ("", "git mv a c", 2),
        ("", "chmod +x a", 1),
        ("", "touch a ignored", 0),
        ("", "mkdir logs; echo 1 | tee log sub/run.log run-log.txt nohup.out logs/1.jsonl", 0),
        ("", "echo 1 | tee test.log test-output.log job.out run.log.1", 0),
        ("", "mkdir -p s/logs; touch s/log s/audit_log.json s/1.out s/logs/a.json rotate-log", 5),
        ("", "touch expected.out", 1),
        ("echo 1 > run.log", "echo 2 >> run.log", 0),
        ("", "mkdir logs tests; touch log.py changelog blog.txt logs/views.py tests/a.log", 5),
        ("", "echo 1 > a.log; git add a.log", 1),
        (f"touch a.log b.log; {COMMIT}", "echo 1 > a.log; rm b.log", 2),
        ("echo 2 > a; touch c", "", 0),
        ("echo 2 > a; touch c", f"touch a; {COMMIT}", 0),
        ("echo 2 > a", "echo 3 > a", 1),
        ("echo 2 > a; touch c", "git checkout -q a; rm c", 2),
    ],
)
def test_only_what_the_run_changed_is_counted(tmp_path, shell, before, during, changed):
    shell(f"echo 1 > a; echo 1 > b; echo ignored > .gitignore; mkdir sub; {COMMIT}; {before}")
    watch = Checkout(tmp_path / "sub")
    shell(during)
    assert len(watch.work().paths) == changed


def test_the_first_commit_counts_and_the_evidence_folder_does_not(tmp_path, shell):
    watch = Checkout(tmp_path)
    shell(f"touch a; {COMMIT}; mkdir evidence; touch evidence/log")
    assert watch.work(ignoring=[tmp_path / "evidence"]).paths == {"a"}


def test_outside_a_repository_the_count_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert Checkout(tmp_path).work() is None


def test_among_very_many_untracked_files_the_changed_ones_are_found(tmp_path, shell, monkeypatch):
    monkeypatch.setattr("nexuscore.git.checkout._MAX_FINGERPRINTS", 2)
    shell("touch a b c d; sleep 0.05")
    checkout = Checkout(tmp_path)
    shell("echo more >> a; rm b; touch new")
    assert checkout.work().paths == {"a", "b", "new"}
