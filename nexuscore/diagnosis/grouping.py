"""Reduce an error's cause to a pattern, so that one fault makes one group."""

import hashlib
import re
from functools import lru_cache
from typing import NamedTuple

from nexuscore.diagnosis.log import plain
from nexuscore.diagnosis.patterns import any_case
from nexuscore.taxonomy import ALL_CLASSES

# Raise it with any change that gives a cause another key. The next upgrade then links the new keys
# to the existing groups; see runs/services/groups.py.
VERSION = 3

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[apAP][mM]\b)?(?: [A-Z]{3,4}(?= \d{4}))?"
_TIME = (
    rf"\b\d{{4}}[-/]\d\d[-/]\d\d(?:[T ]{_CLOCK}(?:Z| UTC| ?[+-]\d\d:?\d\d)?)?"
    rf"|\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},? +)?"
    rf"(?:\d\d? {_MONTH}|{_MONTH} +\d\d?(?:st|nd|rd|th)?)\b(?:,? \d{{4}})?"
    rf"(?:,? (?:at )?{_CLOCK}(?: \d{{4}}| GMT| UTC| [+-]\d{{4}})?)?"
    rf"|\b{_CLOCK}|\b\d\d? ?[ap]m\b"
    r"|\b(?:\d+(?:\.\d+)? ?(?:ms|s|m|h|sec|seconds?|minutes?|hours?|days?)(?: (?=\d))?)+\b"
)
_BRANCH = r"""[^\s'"`:()]+"""
_BRANCH_PREFIX = "(?:feat(?:ure)?|(?:bug|hot)?fix|chore|agent|claude|codex|copilot)"
# What differs between two occurrences of one error, where the words around it show that.
_IN_CONTEXT = [
    (r"(?i)\b(resets?(?: at| on| in)?|again (?:at|on)) (?=\w{0,9} ?\d)[^\"'.\]]*", r"\1 <time>"),
    (r"""(?i)\b((?:request|trace|message|session|ray)[ _-]?id\W{1,4})[\w:-]+""", r"\1<id>"),
    (r"(rejected\] +)\S+ -> \S+", r"\1<branch>"),
    (rf"(refs/(?:heads|remotes|tags)/|\borigin/|remote ref |refspec ){_BRANCH}", r"\1<branch>"),
    (rf"((?:[Bb]ranch(?: named)?|pathspec|reference:|[Rr]ef) ['\"`]){_BRANCH}", r"\1<branch>"),
    (rf"(\b[Bb]ranch:? )(?=\w+[/-]){_BRANCH}", r"\1<branch>"),
    (rf"(?<![\w/]){_BRANCH_PREFIX}/[\w-]++(?![./]\w)", "<branch>"),
    (r"""(?i)\b((?:pods?|container|runner)[ /:=]['"]?)[a-z\d]+(?:[-_][a-z\d]+)+""", r"\1<id>"),
]  # fmt: skip
_SUBSTITUTIONS = [(re.compile(found, re.ASCII), put) for found, put in _IN_CONTEXT]
# Each of them needs one of these, and most causes have none.
_HAS_CONTEXT = any_case(
    r"reset|again |id\W|rejected\]|ref|origin/|branch|pathspec|pod|container|runner",
    f"{_BRANCH_PREFIX}/",
)
_PARTS = {
    # Numbers that tell failures apart: statuses, error codes and the versions of models.
    "kept": r"(?i:\b(?:code|status|error|http(?:/[\d.]+)?|returned|failed|with))"
    r"""['"]?[:= (]+[45]\d\d\b(?![.,]\d)|(?<![\w.:])[45]\d\d(?=:? [A-Z][a-z])"""
    r"|(?:[Ee]xit(?:ed with)? (?:code|status):?|Errno|os error|curl:) \(?-?\d+"
    r"|\b[A-Z]{1,3}\d{3,4}\b|\b(?:gpt|claude|gemini|llama|qwen)-?[\w.-]*\d[\w-]*",
    "url": r"\b[a-z]{2,10}://[^\s'\"<>()]+",
    "port": r"(?:(?<=::)1:|(?<=[\w\]]:)(?<!\.(?:py|js|ts|go|rs|rb):)"
    r"|(?<=[Pp]ort[ =])|(?<=[Pp]ort: )|(?<=', ))\d{2,5}\b(?![.:]\d)",
    "time": _TIME,
    "path": r"(?<![\w/>])(?:[A-Za-z]:\\|~?\.{0,2}/)[\w.@+-]+(?:[/\\][\w.@+-]+)*"
    r"|(?<![\w./-])(?:[\w.@+-]+[/\\])+[\w@+-]+(?:\.[\w-]+)*\.[A-Za-z]{1,5}\b",
    "word": r"[A-Za-z\d]+(?:(?:[-_]|(?<=\d)[.,](?=\d))[A-Za-z\d]+)*",
}
_PART = re.compile("|".join(f"(?P<{name}>{rule})" for name, rule in _PARTS.items()), re.ASCII)
_URL = re.compile(r"(\w+://)(?:[^/@]*@)?([^/:?#]*)(:\d+)?[^/?#]*(/[A-Za-z-]+(?![^/?#]))?(.*)")
# Where the error is about a file or an address, that says what has to be fixed.
_ABOUT_A_FILE = any_case(r"no such file|not ?found|enoent|does not exist|cannot (find|open)|eacces")
_ABOUT_A_PORT = any_case(r"refused|connect|already in use|addrinuse")
_FIRST_EPHEMERAL_PORT = 32768
_TEMPORARY = re.compile(r"(?i)[/\\](?:te?mp|_temp|var/folders|\.?cache)[/\\]")
_SOURCE_FILE = re.compile(
    r"(?:^|[/\\])\.?[^./\\]+$|\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|c|cpp|h|php|sh|exe|toml|ya?ml)$"
)
_ANY_FILE = re.compile("")
_CHUNK = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_NUMBER = re.compile(r"(?<![A-Za-z\d])\d+(?:[.,]\d+)*|(?<=[a-z]{2})\d{2,}$")
_ID_PREFIXES = ("req", "msg", "resp", "toolu", "call", "chatcmpl", "org", "proj")
_MESSAGE = re.compile(r"""\\*["']message\\*["']: ?\\*(["'])(?!\s*[{\[])(.+?)\\*\1(?=\s*[,}]|$)""")
# What one output mode of an agent puts before an error, and another leaves out.
_PREFACE = re.compile(
    r"(?i)^(?:[^\w<]*(?:<time>|(?:api )?error[:\]]|error_\w+:|execution failed:))*[^\w<{]*"
)
_EXCEPTION = re.compile(r"[\w.]+(?:Error|Exception)\b")
_SAME_WORDS = [
    (re.compile(r"(?:Reached )?max(?:imum)?[ _](?:number of )?turns"), "Reached max turns"),
    (re.compile(r"(?:Exceeded USD|Reached maximum) budget"), "Reached max budget"),
]


class Group(NamedTuple):
    key: str
    error_class: str
    pattern: str


class _Kept(NamedTuple):
    """The names that a pattern keeps."""

    files: re.Pattern[str] | None
    ports: bool

    def has_port(self, text: str) -> bool:
        return self.ports and int(text.rpartition(":")[2][:6]) < _FIRST_EPHEMERAL_PORT


@lru_cache(maxsize=4096)
def group_of(error_class: str, cause: str) -> Group:
    """The group that the current version gives. A project can link its key to an older group."""
    known = ALL_CLASSES.get(error_class)
    # A model's patches fail on any file, and a full disk is one fault wherever it shows.
    names_files = error_class not in ("patch_apply", "resources", "invalid_output", "git")
    names_files &= not (known and known.family == "provider")
    for found, put in _SUBSTITUTIONS if _HAS_CONTEXT.found_in(plain(cause)) else ():
        cause = found.sub(put, cause)
    files = _ANY_FILE if _ABOUT_A_FILE.found_in(plain(cause)) else _SOURCE_FILE
    kept = _Kept(files if names_files else None, _ABOUT_A_PORT.found_in(plain(cause)))
    pattern = " ".join(_PART.sub(lambda part: _general(part, kept), cause).split())
    named = f"{error_class}\0{_standard_form(pattern)}".encode(errors="replace")
    return Group(hashlib.blake2b(named, digest_size=8).hexdigest(), error_class, pattern)


def _standard_form(pattern: str) -> str:
    """The same whatever the output mode, which adds prefaces, brackets and JSON."""
    if message := _MESSAGE.search(pattern):
        pattern = f"{pattern.partition('{')[0].rstrip(' [')} {message[2]}"
    text = _PREFACE.sub("", pattern)
    text = text.removesuffix("]") if text.count("]") > text.count("[") else text
    text = next((same for found, same in _SAME_WORDS if found.match(text)), text)
    return text if not text or _EXCEPTION.match(text) else f"Error: {text}"


def _general(part: re.Match[str], kept: _Kept) -> str:
    text = part[0]
    match part.lastgroup:
        case "word":
            return _general_word(text)
        case "url" if url := _URL.match(text):
            scheme, host, port, service, rest = url.groups("")
            port = port if port and kept.has_port(port) else ""
            return f"{scheme}{_general_words(host)}{port}{service}{'/…' * bool(rest)}"
        case "port":
            return text if kept.has_port(text) else _general_words(text)
        case "path" if kept.files and kept.files.search(text):
            return _general_path(text)
        case "kept":
            return text
    return f"<{part.lastgroup}>"


def _general_path(path: str) -> str:
    """A checkout can be anywhere, so of an absolute path only the name counts."""
    if not re.match(r"[/~]|\w:", path):
        return _general_words(path)
    name = re.split(r"[/\\]", path)[-1]
    is_scratch = _TEMPORARY.search(path) and ("." not in name or name.startswith("tmp"))
    return "<path>" if is_scratch else f"<path>/{_general_words(name)}"


def _general_words(text: str) -> str:
    return re.sub(_PARTS["word"], lambda word: _general_word(word[0]), text)


@lru_cache(maxsize=8192)
def _general_word(word: str) -> str:
    """A name keeps its beginning, as in `billing-<id>`. What follows a random part is random."""
    pieces = re.split(r"([-_])", word)
    if (
        pieces[0] in _ID_PREFIXES
        and len(pieces[-1]) >= 8
        and not re.fullmatch("[a-z]+", pieces[-1])
    ):
        return "<id>"
    if len(word) == 36 and word.count("-") == 4:
        return "<id>"
    for index in range(0, len(pieces), 2):
        if _is_random(pieces[index], is_suffix=index > 0 and pieces[index - 1] == "-"):
            return _NUMBER.sub("<n>", "".join(pieces[:index])) + "<id>"
    return "".join(_NUMBER.sub("<n>", piece) for piece in pieces)


def _is_random(piece: str, *, is_suffix: bool) -> bool:
    if len(piece) < 5 or re.fullmatch(r"[\d.,]+[a-zA-Z]{0,3}" * (not is_suffix), piece):
        return False
    if is_suffix and piece not in ("https", "html5"):
        # Kubernetes and most CI systems end a name with a few random characters.
        has_digit = any(map(str.isdigit, piece))
        if has_digit or (piece.islower() and not re.search("[aeiouy]", piece)):
            return True
    if re.fullmatch(r"0x[\da-f]+|(?=.*\d)[\da-f]{7,}", piece, re.IGNORECASE):
        return True
    chunks = _CHUNK.findall(piece)
    is_mixed = sum(chunk.isdigit() for chunk in chunks[:-1]) > 0
    return len(piece) >= 8 and len(chunks) > 3 and len(piece) / len(chunks) < 2.9 + is_mixed / 2
