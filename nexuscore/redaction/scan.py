"""Runs every rule over whole lines. Rules run only where a cue or a long word invites them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from nexuscore.redaction import entropy, key_value, keys, known, multiline, patterns, prefilter
from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import MARKER, Secret
from nexuscore.redaction.multiline import Opening, Sequel

# Colour and erase codes, as they are or as JSON, Python and shells escape them.
COLOUR = pattern(r"(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033))(?:\[[0-9;:?]{0,40}+[A-Za-z]|\(B)")
_RAW_COLOUR = pattern(r"\x1b(?:\[[0-9;:?]{0,40}+[A-Za-z]|\(B)")
_OUTER_ESCAPES = pattern(r"\\\\{0,6}+(?=(\r| (?=\t)))")

# Stands for each character of a marker, so that no rule reads "password" in one.
_BLANK = "\0"
_MOST_REREADINGS = 3


def is_plainly_clean(text: str) -> bool:
    """A quick answer for the many short texts that hold no cue and no key."""
    if not text.isascii() or "\x1b" in text or "\\" in text:
        return False
    data = text.encode()
    return not prefilter.has_cue(data) and not any(keys.find_keys(text, data, 0))


def find_secrets(
    text: str, spellings: tuple[str, ...] = (), start: int = 0, sequel: Sequel | None = None
) -> tuple[list[Secret], Sequel | None]:
    """The secrets from `start` on, in order and apart, and the sequel that awaits the next line.

    `sequel` is the one that awaited the line at `start`.
    """
    colour = COLOUR if "\\" in text else _RAW_COLOUR
    codes = list(colour.finditer(text)) if has_colour(text) else []
    if not codes:
        return _find_in_plain(text, spellings, start, sequel)

    # Rules see the text without its colours, and their findings are moved back afterwards.
    removed = [0, *accumulate(code.end() - code.start() for code in codes)]
    places = [code.start() - before for code, before in zip(codes, removed, strict=False)]
    plain_start = len(colour.sub("", text[:start]))
    secrets, sequel = _find_in_plain(colour.sub("", text), spellings, plain_start, sequel)
    return [
        secret._replace(
            start=secret.start + removed[bisect_right(places, secret.start)],
            end=secret.end + removed[bisect_left(places, secret.end)],
        )
        for secret in secrets
    ], sequel


def has_colour(text: str) -> bool:
    escaped = ("1b[", "1B[", "\\033[")
    return "\x1b" in text or ("\\" in text and any(code in text for code in escaped))


def _find_in_plain(
    text: str, spellings: tuple[str, ...], start: int, sequel: Sequel | None
) -> tuple[list[Secret], Sequel | None]:
    text = MARKER.sub(lambda match: _BLANK * len(match[0]), text)
    secrets, sequel = _apply_rules(text, spellings, start, sequel)
    if secrets:
        secrets = _merged([*secrets, *_uncovered(text, secrets, spellings)])
    return secrets, sequel


def _uncovered(text: str, secrets: list[Secret], spellings: tuple[str, ...]) -> Iterator[Secret]:
    """What the rules see in a line once its secrets are gone, as a second redaction would."""
    end = 0
    for index, secret in enumerate(secrets):
        if secret.start < end:
            continue
        start = text.rfind("\n", 0, secret.start) + 1
        end = text.find("\n", secret.start) + 1 or len(text)
        on_line = secrets[index : bisect_left(secrets, end, index, key=lambda other: other.start)]
        line, found = text[start:end], [other.moved(-start) for other in on_line]
        for _ in range(_MOST_REREADINGS):
            line = _blanked(line, found)
            if not (found := _apply_rules(line, spellings, 0, None)[0]):
                break
            yield from (other.moved(start) for other in found)


def _blanked(text: str, secrets: list[Secret]) -> str:
    parts, position = [], 0
    for secret in secrets:
        parts += [text[position : secret.start], _BLANK * (secret.end - secret.start)]
        position = secret.end
    return "".join([*parts, text[position:]])


def _apply_rules(
    unsplit: str, spellings: tuple[str, ...], start: int, sequel: Sequel | None
) -> tuple[list[Secret], Sequel | None]:
    text = _unescaped(unsplit)
    data = text.encode("ascii", "replace")

    secrets = list(keys.find_keys(text, data, start))
    openings = {start: sequel} if sequel else {}
    for found in _find_at_cues(text, unsplit, data, start):
        if isinstance(found, Secret):
            secrets.append(found)
        else:
            openings.setdefault(*found)
    secrets += known.find_known(unsplit, spellings, start)
    if not secrets and not openings:
        return [], None

    for secret in secrets:
        if opening := multiline.wrapped(text, secret):
            openings.setdefault(*opening)
    later, sequel = multiline.follow(text, openings)
    return _merged(secrets + later), sequel


def _unescaped(text: str) -> str:
    """Escaped line ends and tabs as real ones of the same length, as in a file inside a string."""
    if "\\" not in text:
        return text
    text = text.replace("\\n", "\r\n").replace("\\r", "\r\r").replace("\\t", " \t")
    return _OUTER_ESCAPES.sub(lambda match: match[1] * len(match[0]), text)


def _find_at_cues(text: str, unsplit: str, data: bytes, start: int) -> Iterator[Secret | Opening]:
    covered = range(0)
    for cue, position in prefilter.find_cues(text, data, start):
        if position in covered:
            continue
        if cue in patterns.CUES:
            findings = patterns.find_at_cue(text, cue, position)
        else:
            end = position + len(cue.rstrip("="))
            findings = key_value.find_setting(text, unsplit, position, end)
        for found in findings:
            covered = range(found.start, found.end) if isinstance(found, Secret) else covered
            yield found


def _merged(secrets: list[Secret]) -> list[Secret]:
    """Secrets that overlap become one, of the kind of the first that was found at its start."""
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif secret.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=secret.end)
        if merged[-1].kind == entropy.KIND:
            merged[-1] = merged[-1]._replace(kind=secret.kind, by_form=secret.by_form)
    return merged
