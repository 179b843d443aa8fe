import os
import subprocess
import sys

import pytest

from tests.support import secrets
from tests.support.imports import Imported, tries, written

SUITE = """
import itertools, pytest
calls = itertools.count()

@pytest.fixture
def untidy():
    yield
    raise OSError("left a mess")

def test_passes(): pass
def test_flaky(): assert next(calls) >= 2
@pytest.mark.xfail
def test_expected(): assert 0
def test_broken(untidy):
    print("\\x1b[31mred")
    assert 1 == 2
"""


def run_pytest(folder, *args):
    written(folder / "test_it.py", SUITE)
    command = [sys.executable, "-m", "pytest", "--junitxml=out.xml", "-ojunit_logging=all", *args]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run(command, cwd=folder, env=env, capture_output=True)
    return Imported(folder / "out.xml")


@pytest.fixture
def xml(tmp_path):
    return lambda text, name="out.xml": Imported(written(tmp_path / name, text))


def test_failed_tests_of_real_pytest_are_sandbox_errors_with_their_output(api, tmp_path):
    run = run_pytest(tmp_path).into(api)
    assert tries(run) == [
        ("test_it::test_flaky", 1, "failed"),
        ("test_it::test_broken", 1, "failed"),
    ]
    assert (run["failure_class"], run["cause"]) == ("sandbox", "assert 1 == 2")
    assert run["details"]["tests"] == {"passed": 1, "failed": 2, "skipped": 1}
    assert "left a mess" in api.log(run["attempts"][1])
    assert "\nred\n" in api.log(run["attempts"][1], "stdout")


def test_reruns_of_real_pytest_are_retries(api, tmp_path):
    reruns = ("-p", "pytest_rerunfailures", "--reruns=2")
    run = run_pytest(tmp_path, *reruns, "-k", "not broken").into(api)
    assert (run["recovered"], run["retry_count"], run["last_error_class"]) == (True, 2, "sandbox")
    run = run_pytest(tmp_path, *reruns).into(api)
    assert (run["outcome"], run["retry_count"]) == ("failed", 4)
    assert run["details"]["tests"] == {"passed": 2, "failed": 1, "skipped": 1}
    assert api.summary()["error_classes"]["sandbox"] == {"errors": 7, "failed_runs": 1}


def test_a_test_that_pytest_passed_twice_was_not_retried(api, tmp_path):
    twice = ("--keep-duplicates", "test_it.py", "test_it.py", "-k", "passes")
    run = run_pytest(tmp_path, *twice).into(api)
    assert (run["details"]["tests"]["passed"], run["retry_count"]) == (2, 0)


def test_nested_tries_of_surefire_are_retries(api, xml):
    run = xml("""<testsuite name="shop.CartTest" time="1,204.5" tests="2">
      <testcase name="totals" classname="shop.CartTest">
        <failure message="was 3" type="java.lang.AssertionError">first trace</failure>
        <rerunError message="gone"><stackTrace>second trace</stackTrace></rerunError>
      </testcase>
      <testcase name="saves" classname="shop.CartTest">
        <flakyFailure message="late"><stackTrace>at saves</stackTrace>
          <system-out>saving</system-out></flakyFailure>
      </testcase></testsuite>""").into(api)
    assert [(stage.partition("::")[2], *rest) for stage, *rest in tries(run)] == [
        ("saves", 1, "failed"),
        ("saves", 2, "succeeded"),
        ("totals", 1, "failed"),
        ("totals", 2, "failed"),
    ]
    assert api.log(run["attempts"][0], "stdout") == "saving"
    assert api.log(run["attempts"][3]) == "second trace"
    assert (run["task"], run["duration_s"], run["cause"]) == ("shop.CartTest", 1204.5, "gone")


def test_tries_of_gotestsum_are_retries_and_a_subtest_fails_once(api, xml):
    failure = """<failure message="Failed" type="">=== RUN   TestA/b
        a_test.go:9: got 3
    --- FAIL: TestA/b (0.00s)</failure>"""
    run = xml(f"""<testsuites time="2.0"><testsuite name="x/a" timestamp="2026-01-12T09:00:00Z">
      <properties><property name="go.version" value="go1.24"/></properties>
      <testcase classname="x/a" name="TestA/b">{failure}</testcase>
      <testcase classname="x/a" name="TestA"><failure message="Failed"/></testcase>
      <testcase classname="x/a" name="TestOther"/>
      <testcase classname="x/a" name="TestA/b"/>
      <testcase classname="x/a" name="TestA"/></testsuite></testsuites>""").into(api)
    assert tries(run) == [("x/a::TestA/b", 1, "failed"), ("x/a::TestA/b", 2, "succeeded")]
    assert (run["recovered"], run["cause"]) == (True, "a_test.go:9: got 3")


def test_namesakes_in_jest_are_different_tests_and_its_times_are_utc(api, xml, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    run = xml("""<testsuites name="jest tests"><testsuite timestamp="2026-01-12T09:00:00">
      <testcase classname="adds" name="adds"><failure>Error: one</failure>
        <failure>Error: two</failure></testcase>
      <testcase classname="adds" name="adds" time="NaN"/></testsuite>
      <testsuite name="b.test.js"><error>SyntaxError: no</error></testsuite></testsuites>""").into(
        api
    )
    assert tries(run) == [("adds", 1, "failed"), ("b.test.js", 1, "failed")]
    assert api.log(run["attempts"][0]) == "Error: one\n\nError: two"
    assert run["started_at"] == "2026-01-12T09:00:00Z"


def test_a_copy_is_the_same_run_and_another_result_is_not(api, xml, tmp_path):
    text = '<testsuite time="1">\n<testcase name="a" time="0.5"/>\n</testsuite>'
    os.utime(written(tmp_path / "old.xml", text), (1768208400, 1768208400))
    Imported(tmp_path / "old.xml").into(api)
    copy = xml(text.replace("\n", "\r\n  "), "elsewhere/copy.xml").into(api)
    assert copy["finished_at"] == "2026-01-12T09:00:00Z"
    xml(text.replace("0.5", "0.6")).into(api)
    assert api.summary()["runs"]["succeeded"] == 2


def test_file_without_a_test_that_ran_is_in_no_rate(xml):
    text = '<testsuite><testcase name="a"><skipped/></testcase></testsuite>'
    assert xml(text).reports[0]["status"] == "skipped"


def test_more_failures_than_a_report_holds_all_count(api, xml):
    cases = "".join(f'<testcase name="t{n}"><failure/></testcase>' for n in range(1001))
    assert xml(f"<testsuite>{cases}</testsuite>").into(api)["outcome"] == "failed"
    assert api.summary()["error_classes"]["sandbox"] == {"errors": 1001, "failed_runs": 1}


def test_file_saved_again_as_utf16_is_the_same_run(tmp_path):
    text = '<?xml version="1.0" encoding="utf-8"?><testsuite><testcase name="é"/></testsuite>'
    copies = [written(tmp_path / f"{name}.xml", text, name) for name in ("utf-8", "utf-16")]
    result = Imported(*copies)
    assert (result.said, result.outcomes.total()) == ([], 1)


def test_names_of_any_kind_cost_no_run(api, xml):
    key = secrets.github_token()
    names = [f"t[{key}]", "long" * 100 + "a", "long" * 100 + "b", "two&#10;lines"]
    cases = "".join(f'<testcase name="{name}"><failure/></testcase>' for name in names)
    result = xml(f"<testsuite>{cases}</testsuite>")
    assert len(result.into(api)["attempts"]) == 4
    assert not secrets.leaks(key, str(result.reports))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite>&a;</testsuite>', "out.xml: has a DTD"),
        ("<testsuite>\n<testcase>\n</testsuite>", "out.xml:3: is not well-formed XML"),
        ('<?xml version="1.0" encoding="Shift_JIS"?><testsuite/>', "--encoding"),
    ],
)
def test_file_that_cannot_be_read_says_why(xml, text, reason):
    result = xml(text)
    assert result.reports == []
    assert reason in result.said[0]


def test_run_id_is_the_one_that_earlier_imports_stored(xml):
    text = '<testsuites><testsuite name="s"><testcase name="é"><system-out>a  b</system-out>'
    text += "</testcase></testsuite></testsuites>"
    assert xml(text).run_ids == ["junit-f2f11e6fbb2a0c8d1b76ac04"]
