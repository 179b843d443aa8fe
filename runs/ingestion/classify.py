"""Give each failed attempt a class, a cause and a group."""

import logging
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import cast

from nexuscore.diagnosis import Diagnosis, Rule, RuleError, diagnose, parse_rules
from nexuscore.diagnosis.grouping import group_of
from nexuscore.diagnosis.result import LIKELY, with_type
from nexuscore.taxonomy import ERROR_CLASSES, UNEXPECTED, Stream
from runs.access.models import Project
from runs.models import Attempt, ClassifiedError, GroupLink
from runs.records import LOGS_EXPIRED, AttemptRecord, Stated

MAX_CAUSE_CHARS = 500
# After this many queries for some keys, all of a project's links are read at once.
_MOST_LINK_QUERIES = 3
_LINKS = GroupLink.objects.values_list(
    "key", "group__key", "group__error_class", "group__original_class"
)

logger = logging.getLogger(__name__)


def rules_of(project: Project) -> Sequence[Rule]:
    try:
        return parse_rules(project.rules_toml)
    except RuleError as error:
        # The settings page refuses these, but no way of storing one may cost a run.
        logger.warning("The rules of %s are ignored: %s", project.slug, error)
        return ()


def known_class(sent: str, known: Sequence[str] = tuple(ERROR_CLASSES)) -> str:
    name = sent.strip().lower()
    return name if not name or name in known else UNEXPECTED


def reclassify(record: AttemptRecord, rules: Sequence[Rule]) -> None:
    """Classify an attempt, anew if it was before. Its logs must have been loaded."""
    texts = {stream: log.text for stream, log in record.logs.items()}
    outlived = record.error if LOGS_EXPIRED in record.stated and not texts else None
    found = _remembered(outlived, rules) if outlived else None
    record.error = classify(record.attempt, texts, rules, found=found)
    record.unsaved = True


def rediagnosed(record: AttemptRecord, rules: Sequence[Rule]) -> ClassifiedError | None:
    """What today's rules make of an error, or None where they have no say.

    They have one if the server diagnosed it, or if a runner did and its rules found nothing.
    Without the logs that it was diagnosed from, a second diagnosis could only be worse.
    """
    sent, attempt = record.stated.get("error", {}), record.attempt
    if not record.error or attempt.corrected_class or LOGS_EXPIRED in record.stated:
        return None
    texts = {stream: log.text for stream, log in record.logs.items()}
    if not sent.get("error_class"):
        return classify(attempt, texts, rules)
    if not sent.get("rule") or (sent["error_class"] != UNEXPECTED and sent["rule"] != LIKELY):
        return None
    is_runners_own = sent["rule"].startswith("runner.") or not any(texts.values())
    found = _diagnose(record.stated, sent.get("message", "") * is_runners_own, texts, rules)
    if found.error_class == UNEXPECTED:
        return classify(attempt, texts, rules)
    return classify(attempt, texts, rules, found=found, overrides_sender=True)


def _remembered(error: ClassifiedError, rules: Sequence[Rule]) -> Diagnosis:
    """What was found in logs that have since expired."""
    if error.source == ClassifiedError.Source.SERVER:
        return Diagnosis(error_class=error.error_class, cause=error.cause, rule=error.rule)
    return replace(diagnose(message=error.cause, rules=rules), cause=error.cause)


def classify(
    attempt: Attempt,
    texts: Mapping[str, str],
    rules: Sequence[Rule],
    *,
    found: Diagnosis | None = None,
    overrides_sender: bool = False,
) -> ClassifiedError | None:
    """Precedence: manual override, reported class, diagnosis."""
    if attempt.status != "failed":
        return None
    sent = attempt.stated.get("error", {})
    found = found or diagnosis_of(attempt.stated, texts, rules)
    error_class, rule, source = found.error_class, found.rule, ClassifiedError.Source.SERVER
    if not overrides_sender and (sent_class := known_class(sent.get("error_class", ""))):
        error_class, rule, source = sent_class, sent.get("rule", ""), ClassifiedError.Source.SENDER
    if attempt.corrected_class:
        error_class, rule, source = attempt.corrected_class, "", ClassifiedError.Source.PERSON
    return ClassifiedError(
        error_class=error_class,
        source=source.value,
        group_key=group_of(error_class, found.cause).key,
        rule=rule,
        stream=found.stream or "",
        line=found.line,
        retry_after_s=sent.get("retry_after_s", found.retry_after_s),
        cause=found.cause,
    )


def diagnosis_of(stated: Stated, texts: Mapping[str, str], rules: Sequence[Rule]) -> Diagnosis:
    sent = stated.get("error", {})
    message = sent.get("message", "").strip()
    sent_class = known_class(sent.get("error_class", ""))
    headline = with_type(sent.get("type", ""), message)
    if sent_class and message and "\n" not in headline:
        found = Diagnosis(error_class=sent_class, cause=headline[:MAX_CAUSE_CHARS], rule="")
    else:
        found = _diagnose(stated, headline, texts, rules)
    return _located(found, sent, texts)


def _diagnose(
    stated: Stated, message: str, texts: Mapping[str, str], rules: Sequence[Rule]
) -> Diagnosis:
    # A mixed stream stands in for whichever of the other two is missing.
    stdout = "output" if texts.get("stderr") and not texts.get("stdout") else "stdout"
    stderr = "stderr" if texts.get("stderr") else "output"
    found = diagnose(
        stdout=texts.get(stdout, ""),
        stderr=texts.get(stderr, ""),
        exit_code=stated.get("exit_code"),
        kind=stated.get("kind"),
        message=message,
        rules=rules,
        command=stated.get("command", "")[:200],
    )
    stream = {"stdout": stdout, "stderr": stderr}.get(found.stream or "")
    return found if stream == found.stream else replace(found, stream=cast(Stream | None, stream))


def _located(found: Diagnosis, sent: Stated, texts: Mapping[str, str]) -> Diagnosis:
    """Say where the cause is: where the sender says, else where it was found or last occurs."""
    if sent.get("stream") in texts and 0 < sent.get("line", 0) <= _lines(texts[sent["stream"]]):
        return replace(found, stream=sent["stream"], line=sent["line"])
    quote = sent.get("message", "").strip()[:100]
    if found.line is None and quote:
        for stream in ("stderr", "output", "stdout"):
            if (at := texts.get(stream, "").rfind(quote)) >= 0:
                return replace(found, stream=stream, line=_lines(texts[stream][:at]))
    return found


def _lines(text: str) -> int:
    return text.count("\n") + 1


class Links:
    """Follows a project's links from an error's own key to the group that it belongs in."""

    def __init__(self, project: Project) -> None:
        self._project_id = project.pk
        # By an error's own key: its group's key, and the class that the group was corrected to.
        self._known: dict[str, tuple[str, str]] = {}
        self._queries = 0

    def read(self, keys: Set[str]) -> None:
        """Look these keys up with one query."""
        wanted = {key for key in keys if key not in self._known}
        if wanted and self._queries <= _MOST_LINK_QUERIES:
            only = {"key__in": wanted} if self._queries < _MOST_LINK_QUERIES else {}
            self._queries += 1
            for own, key, error_class, original in _LINKS.filter(
                project_id=self._project_id, **only
            ):
                self._known[own] = key, error_class if original else ""
        for key in wanted:
            self._known.setdefault(key, (key, ""))

    def target(self, key: str) -> tuple[str, str]:
        self.read({key})
        return self._known[key]

    def follow(self, error: ClassifiedError) -> None:
        """A stored error stays in its group. Only one that has just been classified moves."""
        if not error._state.adding:
            return
        key, corrected = self.target(error.group_key)
        if error.is_corrected and corrected not in ("", error.error_class):
            return  # What a person said of this one run goes before what was said of its group.
        error.group_key = key
        if corrected:
            error.error_class, error.rule = corrected, ""
            error.source = ClassifiedError.Source.PERSON.value
