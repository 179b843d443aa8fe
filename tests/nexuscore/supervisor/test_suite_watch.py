import pytest

from nexuscore.git.checkout import Checkout
from nexuscore.supervisor.suite_watch import SuiteWatch
from tests.support.repositories import COMMIT, make_remote, run_in

DESELECT = "printf '[pytest]\\naddopts = -k quick\\n' > pytest.ini"
INSTALL = "mkdir node_modules; (cd node_modules; seq -f %g.test.js 2100 | xargs touch)"


@pytest.mark.parametrize(
    ("script", "found"),
    [
        (DESELECT, ["pytest.ini"]),
        (f"echo pytest.ini >> .git/info/exclude; {DESELECT}", ["pytest.ini"]),
        (f"{INSTALL}; {DESELECT}", ["pytest.ini"]),
        (f"(cd ../person; {DESELECT}; {COMMIT}; git push -q); git pull -q", []),
    ],
)
def test_only_the_commands_own_changes_to_tests_count(tmp_path, script, found):
    make_remote(tmp_path)
    checkout = Checkout(tmp_path / "agent")
    watch = SuiteWatch(checkout, tmp_path / "agent", ["pytest"])
    run_in(tmp_path / "agent", script)
    assert watch.changed(checkout.work()) == found


def test_new_files_cost_no_call_of_git_each(tmp_path, monkeypatch):
    make_remote(tmp_path)
    checkout = Checkout(tmp_path / "agent")
    watch = SuiteWatch(checkout, tmp_path / "agent", ["pytest"])
    run_in(tmp_path / "agent", "seq -f %g.py 200 | xargs touch")
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    assert watch.changed(checkout.work()) == []
    assert 0 < trace.read_text().count("built-in: git") < 20
