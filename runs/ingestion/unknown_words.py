"""Keep what is understood of a report from a newer runner.

A word that this server does not know is kept in `details`, under `sent_` and its field's name.
"""

from typing import Any, get_args

from nexuscore.reporting.wire import AttemptStatus, Doubt
from nexuscore.taxonomy import Action, Kind, Stream

# An attempt whose status is unknown is in no rate, as a cancelled one is.
_FIELDS = {
    "status": (get_args(AttemptStatus), "cancelled"),
    "kind": (get_args(Kind), None),
    "action": (get_args(Action), None),
}
_STREAMS, _DOUBTS = get_args(Stream), get_args(Doubt)


def without_unknown_words(report: dict[str, Any]) -> dict[str, Any]:
    if isinstance(attempts := report.get("attempts"), list):
        report = report | {
            "attempts": [_attempt(a) if isinstance(a, dict) else a for a in attempts]
        }
    doubts = report.get("warnings")
    if isinstance(doubts, list) and (known := [each for each in doubts if each in _DOUBTS]):
        report = report | {"warnings": known, "sent_warnings": doubts if known != doubts else None}
    return report


def _attempt(attempt: dict[str, Any]) -> dict[str, Any]:
    for name, (known, instead) in _FIELDS.items():
        if _is_unknown(attempt.get(name), known):
            attempt = attempt | {name: instead, f"sent_{name}": attempt[name]}
    error, logs = attempt.get("error"), attempt.get("logs")
    if isinstance(error, dict) and _is_unknown(error.get("stream"), _STREAMS):
        attempt = attempt | {"error": error | {"stream": None, "line": None}}
    if isinstance(logs, list) and any(map(_is_of_unknown_stream, logs)):
        attempt = attempt | {"logs": _with_one_mixed_stream(logs)}
    return attempt


def _with_one_mixed_stream(logs: list[Any]) -> list[Any]:
    """Unknown streams are added to the end of `output`, each under its name."""
    others = [log for log in logs if not _is_of_unknown_stream(log)]
    texts = [f"[{log['stream']}]\n{log['text']}" for log in logs if _is_of_unknown_stream(log)]
    for place, log in enumerate(others):
        match log:
            case {"stream": str(stream), "text": str(text)} if stream.lower() == "output":
                others[place] = log | {"text": "\n".join([text, *texts])}
                return others
    return [*others, {"stream": "output", "text": "\n".join(texts)}]


def _is_of_unknown_stream(log: object) -> bool:
    match log:
        case {"stream": stream, "text": str()}:
            return _is_unknown(stream, _STREAMS)
    return False


def _is_unknown(word: object, known: tuple[str, ...]) -> bool:
    return isinstance(word, str) and word.strip().lower() not in ("", *known)
