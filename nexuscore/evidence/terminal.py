"""Turns what a program drew on a terminal into the text that a person was left looking at."""

import re

# Control sequences (colour, cursor), strings (titles, links) and the short escapes. None reaches
# past its line, so a stray escape character cannot swallow the log.
ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|[\]PX^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[ -/]*+[0-~])?"
)
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")


def plain_text(text: str) -> str:
    """`text` without escape codes, and with only the last state of each redrawn line."""
    if "\x1b" in text:
        text = ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text))
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return text
