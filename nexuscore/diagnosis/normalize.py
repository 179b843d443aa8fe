"""An error's text as the built-in rules read it, without the parts that only look like a cause."""

import re

from nexuscore.diagnosis.patterns import Pattern
from nexuscore.lazy import regex

_ARGUMENTS = regex(r"(?<=command '\[).*(?=\]')", re.DOTALL)
# No rule reads these, but for a day's seconds. Made alike, repeats of an error share a cached rule.
_LONG_NUMBER = regex(r"(?!86400)[0-9](?<![0-9]{2})[0-9]{3,}")
_NOT_THE_PROVIDERS = regex(r"^[^(]*?: (?=[^:(]*\b[45]\d\d\b)|\bx-[\w-]+")
_NAME = r"((?:[A-Z]++[a-z]++){1,8}+)"
# An exception's name, a variant as Rust and Ruby print one, or the code in a response's body.
_ERROR_NAME = regex(
    rf"""(?:^|thread "main" |Error: )\s?(?:\w++\.)*+(?=[A-Z]++[a-z]++[A-Z]){_NAME}(?::|\n|$)"""
    rf"""|(?:\w\(|::|kind: |source: |["']code["']: ?["']){_NAME}(?=[)"',]| [{{}}])"""
)

# Each is a quick test, and what to blank out if it passes.
_DISTRACTIONS = (
    # URLs and paths.
    (
        r"://|[\w-]/[\w.-]+\.[a-z]|\.(py|[jt]s|go|rs)\b",
        r"""https?://[^\s"']+|(?<![^\s"'(])[\w./-]+(?=\.(?:py|[jt]s|go|rs|json)\b)""",
    ),
    # Numbers that count something, and so are no status.
    (
        r"\b[45]\d\d( [a-z]+s | is | of | out of |[.,]\d|%)| -[45]\d\d",
        r"(?<= -)[45]\d\d|\b[45]\d\d(?=[.,]\d|%| is | of | out of "
        r"| (?!status|errors|responses|access|this|was|has|previous|messages|tools)[a-z]+s )",
    ),
    # Counters at zero, and flags that are off.
    (r"=(0|false|none)\b", r"\b\w+=(?:0|false|none)\b(?!\.)"),
    # The names of things.
    (
        r"""(table|column|key|field|option|attribute|property|setting|branch):? ['"`]""",
        r"(?:(?<=table )|(?<=column )|(?<=key )|(?<=field )|(?<=option )|(?<=attribute )"
        r"""|(?<=property )|(?<=setting )|(?<=branch ))['"`](?!\w*(?:key|token))[\w./-]+['"`]""",
    ),
    (r"variable \w", r"(?<=variable )(?!\w*(?:key|token|credential))\w+_\w+"),
    ('expected:? "', r'(?<=expected)(:? )"[^"]{1,200}"'),
    # Loggers, and the function and line that logged.
    (
        r"(error|critical):[\w.]+:[^ ]|\| [\w.]+:[\w<>]+:\d+ - ",
        r"(?:(?<=error:)|(?<=critical:))[\w.]+(?=:\S)|(?<=\| )[\w.]+:[\w<>]+:\d+(?= - )",
    ),
    # A model's answer, quoted by whatever could not use it.
    (r"input_value=.", r"""(?<=input_value=)['"].{0,200}?(?=, input_type)"""),
    (
        r"(but got|llm output|json output|model (said|replied)|raw \w+|_generation|: text).?:",
        r"(?:(?<=but got)|(?<=llm output)|(?<=json output)|(?<=model said)|(?<=model replied)"
        r"|(?<=raw output)|(?<=raw reply)|(?<=raw answer)|(?<=failed_generation)|(?<=: text))"
        r""".?: (?!.{0,3}error.:|[45]\d\d).*""",
    ),
    # tenacity names the type of the last error. The error itself says more.
    (r"<future at ", r"<future at [^>]{0,200}>"),
)
_BLANKS = [(Pattern(test), pattern) for test, pattern in _DISTRACTIONS]
_DISTRACTS = Pattern(*(test for test, _ in _DISTRACTIONS))


def wording(text: str) -> str:
    """`text` on one lower-case line, without escapes or distractions."""
    text = text.lower().replace("’", "'")
    if "\\" in text:
        text = text.replace("\\n", " ").replace("\\", "")
    if "command '[" in text:
        text = _ARGUMENTS.sub(_without_prompts, text, count=1)
    text = " ".join(text.split())
    for test, pattern in _BLANKS if _DISTRACTS.found_in(text) else ():
        if test.found_in(text):
            text = re.sub(pattern, "_", text)
    return _LONG_NUMBER.sub("1111111", text)


def providers_part(words: str) -> str:
    """Without the names of headers, or a caller's preface such as "weekly digest: HTTP 429"."""
    return _NOT_THE_PROVIDERS.sub("", words)


def names_in_words(text: str) -> str:
    """What an error's own names say: "out of credits" for `app.OutOfCreditsError: …`."""
    names = (name[1] or name[2] for name in _ERROR_NAME.finditer(text[:300].lstrip()))
    return ": ".join(" ".join(re.findall(r"[A-Z][a-z]+", name)) for name in names).lower()


def _without_prompts(command: re.Match[str]) -> str:
    """Python quotes a failed subprocess's arguments, and one of them may be a prompt."""
    return " ".join(word.strip("'") for word in command[0].split(", ") if " " not in word)
