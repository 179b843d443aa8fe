"""JUnit XML. A file is a run, and each test that ever failed is a stage of it.

The run has failed if any test failed in the end, and is skipped if none ran. Other tests are only
counted, in `details.tests`. The run's id is `junit-` and a hash of the content, so two files with
the same content and no timestamp are one run.
"""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from xml.etree.ElementTree import Element, ParseError, iterparse

from junitparser import Skipped
from junitparser.xunit2 import FlakyError, FlakyFailure, TestCase, TestSuite

from nexuscore.diagnosis import diagnose
from nexuscore.importers.source import Item, Record, Source, Unreadable, shortened
from nexuscore.importers.values import DecimalMark, read_number, read_time
from nexuscore.redaction import environment_secrets, redact_sensitive_text
from nexuscore.reporting.packing import Document
from nexuscore.reporting.values import MAX_NAME_CHARS
from nexuscore.text import plain_text, printable

NAME = "JUnit XML"

_ROOT = re.compile(r"\s*(?:<\?.*?\?>\s*|<!--.*?-->\s*)*+<(!DOCTYPE )?testsuites?\b", re.S)
_NO_OUTPUT = "The test failed and was run again; pytest keeps no output of such a try"
# gotestsum's only message, and the lines in which Go says which test is running.
_SAYS_NOTHING = re.compile(r"$|Failed$|(===|---) [A-Z]+")


@dataclass(frozen=True, slots=True)
class _TestRun:
    outcome: Literal["passed", "failed", "skipped"]
    message: str | None = None
    type: str | None = None
    stderr: str = ""
    stdout: str = ""


_PASSED, _SKIPPED = _TestRun("passed"), _TestRun("skipped")
# A test's name, and its tries in order.
_Test = tuple[str, list[_TestRun]]


# For each name in a suite, the tries of each element that bears it.
_Cases = dict[str, list[list[_TestRun]]]


def recognises(source: Source) -> bool:
    return bool(_ROOT.match(source.head))


def read(source: Source) -> Iterator[Item]:
    results = _Results(source)
    counts = results.counts
    report = {
        # Neither the file's name nor its place, which differ between copies and not between runs.
        "run_id": f"junit-{results.digest[:24]}",
        "status": "failed" if counts["failed"] else "passed" if counts["passed"] else "skipped",
        "task": results.name,
        "host": next(filter(None, (suite.get("hostname") for suite in results.suites)), None),
        "details": {"tests": {name: counts[name] for name in ("passed", "failed", "skipped")}},
        "attempts": list(_attempts(results.troubled)),
    }
    yield Record(report | _times(results, source), is_partial=True)


def _parse(source: Source) -> tuple[list[Element], str]:
    """The suites, inner ones first and the root last, and a hash of the file's content."""
    if (root := _ROOT.match(source.head)) and root[1]:
        raise Unreadable("has a DTD, which JUnit XML never needs and Nexus does not read")
    suites, digest = [], hashlib.sha256()
    # A mark or the flag overrules the XML declaration, which saving again leaves stale.
    with source.text() if source.encoding else source.path.open("rb") as file:
        try:
            for _, element in iterparse(file):
                element.tag = element.tag.rpartition("}")[2]
                digest.update(_content(element))
                if element.tag in ("testsuite", "testsuites"):
                    suites.append(element)
                elif element.tag == "testcase" and _tries(_case(element)) == [_PASSED]:
                    # A passing test's output is never sent, and can be most of the file.
                    del element[:]
        except ParseError as error:
            reason = str(error).partition(":")[0]
            raise Unreadable(f"is not well-formed XML: {reason}", error.position[0]) from None
        except (ValueError, LookupError):
            raise Unreadable(source.wrong_encoding) from None
    return suites, digest.hexdigest()


def _content(element: Element) -> bytes:
    """What stays the same when a file is saved again. Stored run ids depend on it."""
    words = [element.tag, *map("=".join, sorted(element.items())), element.text or ""]
    return unicodedata.normalize("NFC", " ".join(" ".join(words).split()) + "\0").encode()


def _case(element: Element) -> Any:
    return TestCase.fromelem(element)  # type: ignore[no-untyped-call]


class _Results:
    def __init__(self, source: Source) -> None:
        self.counts: Counter[str] = Counter()
        self.troubled: list[_Test] = []
        self.suites: list[dict[str, str]] = []
        self._secrets = environment_secrets()
        elements, self.digest = _parse(source)
        self.root = elements[-1].attrib
        outer = {elements[-1], *elements[-1]}
        for element in elements:
            self._add_suite(element, is_outer=element in outer)

    @property
    def name(self) -> str:
        names = {suite.get("name") for suite in self.suites}
        only = names.pop() if len(names) == 1 else None
        is_pytest = self.root.get("name") == "pytest tests"
        return (only if is_pytest else self.root.get("name") or only) or "tests"

    def _add_suite(self, element: Element, *, is_outer: bool) -> None:
        suite = TestSuite.fromelem(element)  # type: ignore[no-untyped-call]
        cases: _Cases = defaultdict(list)
        for case in _own_cases(element):
            # jest-junit repeats the name as the class, and gotestsum's TestMain has no class.
            parts = dict.fromkeys([case.classname or suite.name, case.name])
            name = "::".join(part.strip() for part in parts if part) or "test"
            cases[name].append([self._redacted(each) for each in _tries(case)])
        if element.tag == "testsuite" and (cases or is_outer):
            self.suites.append(element.attrib)
        if any(each.name == "go.version" for each in suite.properties()):
            tests = _go_tests(cases)
        elif suite.name == "pytest" or self.root.get("name") == "pytest tests":
            tests = _pytest_tests(cases, element.get("tests"))
        else:
            tests = _separate_tests(cases)
        for name, tries in tests:
            self.counts[tries[-1].outcome] += 1
            if any(each.outcome == "failed" for each in tries):
                self.troubled.append((self._clean(name), tries))

    def _redacted(self, each: _TestRun) -> _TestRun:
        if each.outcome != "failed":
            return each
        message, stderr = self._clean(each.message or ""), self._clean(each.stderr)
        lines = (line.strip() for line in f"{message}\n{stderr}".splitlines())
        headline = next((line for line in lines if not _SAYS_NOTHING.match(line)), None)
        if headline and headline.startswith("Traceback (most"):
            headline = diagnose(stderr=stderr or message, kind="sandbox").cause
        return replace(each, message=headline, stderr=stderr, stdout=self._clean(each.stdout))

    def _clean(self, text: str) -> str:
        # pytest spells out the escape character, which XML cannot hold.
        text = plain_text(text.replace("#x1B", "\x1b"))
        return redact_sensitive_text(text, known_secrets=self._secrets)


def _own_cases(suite: Element) -> Iterator[Any]:
    yield from map(_case, suite.iterfind("testcase"))
    if any(suite.find(tag) is not None for tag in ("error", "failure")):
        # A file that could not be loaded fails outside any test case.
        whole = Element("testcase", suite.attrib)
        whole.extend(child for child in suite if child.tag not in ("testcase", "testsuite"))
        yield _case(whole)


def _tries(case: Any) -> list[_TestRun]:
    """Surefire nests a test's other tries: `flaky…` before a pass, `rerun…` after a failure."""
    before: list[_TestRun] = []
    after: list[_TestRun] = []
    for other in case.interim_result:
        tries = before if isinstance(other, FlakyFailure | FlakyError) else after
        tries.append(_failure([other], other.stack_trace, other))
    if failures := [result for result in case.result if not isinstance(result, Skipped)]:
        return [*before, _failure(failures, None, case), *after]
    return [*before, *after, _SKIPPED if case.is_skipped else _PASSED]


def _failure(results: Sequence[Any], stack_trace: str | None, outputs: Any) -> _TestRun:
    texts = [stack_trace or (result.text or "").strip() or result.message for result in results]
    stderr = "\n\n".join(filter(None, [*texts, outputs.system_err]))
    return _TestRun("failed", results[0].message, results[0].type, stderr, outputs.system_out or "")


def _separate_tests(suite: _Cases) -> Iterator[_Test]:
    """Most writers record no reruns, and let different tests share a name."""
    return ((name, tries) for name, cases in suite.items() for tries in cases)


def _pytest_tests(suite: _Cases, stated_count: str | None) -> Iterator[_Test]:
    """A try that was rerun is an empty element, which the suite's own count leaves out."""
    all_counted = stated_count == str(sum(map(len, suite.values())))
    for name, cases in suite.items():
        *earlier, last = _with_teardowns(each for tries in cases for each in tries)
        if all_counted and (last.outcome != "failed" or any(t != _PASSED for t in earlier)):
            yield from ((name, [each]) for each in (*earlier, last))
        else:
            unrecorded = _TestRun("failed", _NO_OUTPUT)
            yield name, [*(unrecorded if each == _PASSED else each for each in earlier), last]


def _with_teardowns(tries: Iterable[_TestRun]) -> list[_TestRun]:
    """A failure and an error in its teardown are two elements, but one try."""
    joined: list[_TestRun] = []
    for each in tries:
        in_teardown = (each.message or "").startswith("failed on teardown")
        if in_teardown and joined and joined[-1].outcome == "failed":
            stderr = f"{joined[-1].stderr}\n\n{each.stderr}"
            joined[-1] = replace(joined[-1], stderr=stderr, stdout=each.stdout)
        else:
            joined.append(each)
    return joined


def _go_tests(suite: _Cases) -> Iterator[_Test]:
    """An element for each try, failures first. A test also fails whenever a subtest does."""
    tests, explained = {}, set()
    for name, cases in suite.items():
        tries = [each for case in cases for each in case]
        failures = [each for each in tries if each.outcome == "failed"]
        tests[name] = failures + [each for each in tries if each.outcome != "failed"][-1:]
        package, _, test = name.partition("::")
        while failures and (test := test.rpartition("/")[0]):
            explained |= {(f"{package}::{test}", o) for o in ("passed", tests[name][-1].outcome)}
    return (test for test in tests.items() if (test[0], test[1][-1].outcome) not in explained)


def _attempts(tests: Sequence[_Test]) -> Iterator[Document]:
    uses: Counter[str] = Counter()
    # What ended the run comes last, as it does in any other run.
    for name, tries in sorted(tests, key=lambda test: test[1][-1].outcome == "failed"):
        stage = " ".join(printable(name).split()) or "test"
        uses[stage] += 1
        stage = shortened(stage + (f" ({uses[stage]})" if uses[stage] > 1 else ""), MAX_NAME_CHARS)
        for number, each in enumerate(tries, 1):
            attempt = {"stage": stage, "number": number, "kind": "sandbox"}
            yield attempt | _outcome(each, is_last=number == len(tries))


def _outcome(each: _TestRun, *, is_last: bool) -> Document:
    if each.outcome != "failed":
        return {"status": "succeeded" if each.outcome == "passed" else "cancelled"}
    streams = {"stderr": each.stderr, "stdout": each.stdout}
    return {
        "status": "failed",
        "action": "abort" if is_last else "retry",
        "error": {"class": "sandbox", "type": each.type or None, "message": each.message},
        "logs": [{"stream": name, "text": text} for name, text in streams.items() if text.strip()],
    }


def _times(results: _Results, source: Source) -> Document:
    seconds = _seconds(results.root)
    if seconds is None:
        known = [each for suite in results.suites if (each := _seconds(suite)) is not None]
        seconds = sum(known) if known else None
    took = None if seconds is None else timedelta(seconds=seconds)
    if starts := list(_starts([results.root, *results.suites])):
        start = min(starts, key=datetime.timestamp)
        if results.root.get("name") == "jest tests" and not start.tzinfo:
            # jest-junit writes UTC, and cuts the zone off.
            start = start.replace(tzinfo=UTC)
        return {"started_at": start, "finished_at": None if took is None else start + took}
    # A copy is younger than its original, so the oldest file's time wins.
    written = int(source.path.stat().st_mtime)
    end = datetime.fromtimestamp(written, UTC)
    started_at = None if took is None else end - took
    return {"started_at": started_at, "finished_at": end, "revision": -written}


def _starts(suites: Iterable[dict[str, str]]) -> Iterator[datetime]:
    for suite in suites:
        with suppress(ValueError):
            if (start := read_time(suite.get("timestamp", ""))).year > 1970:
                yield start


def _seconds(suite: dict[str, str]) -> float | None:
    """Some writers follow the locale. A time nearly always has a fraction, after its last mark."""
    text = suite.get("time", "")
    mark = DecimalMark.COMMA if text.rfind(",") > text.rfind(".") else DecimalMark.POINT
    with suppress(ValueError):
        if 0 <= (seconds := read_number(text, mark)) < 10**8:
            return float(seconds)
    return None
