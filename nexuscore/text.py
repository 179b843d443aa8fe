"""Text for people to read: terminal escapes, unprintable characters and plurals."""

import re

# Control sequences (colour, cursor), strings (titles, links) and the short escapes. None reaches
# past its line, so a stray escape character cannot swallow the log.
ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|[\]PX^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[ -/]*+[0-~])?"
)
# Colour and erase codes alone, also as JSON, Python and shells escape them. Redaction looks past
# these, but not past a link, which can hold a secret.
COLOUR = re.compile(r"(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033))(?:\[[0-9;:?]{0,40}+[A-Za-z]|\(B)")
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")


def without_escapes(text: str) -> str:
    return ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text)) if "\x1b" in text else text


def plain_text(text: str) -> str:
    """`text` without escape codes, and with only the last state of each redrawn line."""
    text = without_escapes(text)
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return text


def has_colour(text: str) -> bool:
    escaped = ("1b[", "1B[", "\\033[")
    return "\x1b" in text or ("\\" in text and any(code in text for code in escaped))


def printable(text: str) -> str:
    """`text` with a space for each character that could steer a terminal or start a line."""
    return "".join(character if character.isprintable() else " " for character in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
