"""aider, which prints only text and exits with 0 even when the provider has refused it.

Its SDK sends a request again without a word, so a count of no retries is left unknown.
"""

import io

from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Tokens, just_now
from nexuscore.agents.summary import MAX_ANSWER_CHARS
from nexuscore.foreign_json import Event, dollars
from nexuscore.lazy import regex
from nexuscore.taxonomy import Stream

_BANNER = regex(r"Aider v(\d\S*)\s*$")
_MODEL = regex(r"(?:Main model|Model): (\S+) with ")
_NO_REPLY = "Empty response received"
_ERROR = regex(
    r"litellm\.(?:\w+Error|Timeout)\b|Model \S+ has hit a token limit"
    rf"|The LLM did not conform to the edit format|Exception while updating files|{_NO_REPLY}"
)
_GAVE_UP = regex(r"Only \d+ reflections allowed")
# A reply that is cut off leaves its line open, and the error follows on the same line.
_AFTER_CUT_REPLY = regex(r"litellm\.(\w+Error): \1: ")
_BAD_EDIT = regex(r"# \d+ SEARCH/REPLACE blocks? failed to match")
_RETRY = regex(r"Retrying in (\d{1,6}(?:\.\d+)?) seconds")
_USAGE = regex(r"Tokens: \S+ sent, ")
_AMOUNT = regex(r"\b(\d{1,6}(?:\.\d)?)(k?) (sent|received|cache hit|cache write)")
_COST = regex(r"\$(\d{1,6}\.\d+)\s+session")
# Writing a commit message or a summary can fail without harm to the work.
_WENT_ON = regex(r"Commit [0-9a-f]{7,} |Summarization failed")
_MAX_ERROR_CHARS = 2000


class Aider(Reader):
    name = "aider"
    programs = ("aider", "aider-chat")
    markers = (b"Aider v",)
    model_flags = ("--model",)
    private_paths = (".aider", ".aider.conf.yml")
    states_costs = True

    def __init__(self) -> None:
        super().__init__()
        self._in_banner = False
        self._in_error = False
        self._usage_without_cost = ""
        self._said = io.StringIO()
        self._edited: set[str] = set()

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        return isinstance(item, str) and bool(_BANNER.match(item))

    def read_line(self, line: str, stream: Stream) -> None:
        if banner := _BANNER.match(line):
            self.summary.version, self._in_banner = banner[1], True
        elif model := _MODEL.match(line):
            self.summary.model = self.summary.model or model[1]
        elif error := _ERROR.match(line) or _BAD_EDIT.match(line) or _AFTER_CUT_REPLY.search(line):
            self.summary.error, self._in_error = line[error.start() :].strip("# \r"), True
        elif _GAVE_UP.match(line):
            self.summary.error = self.summary.error or line.strip()
        # After a reply, a traceback may be that of the project's own tests.
        elif line.startswith("Traceback (most recent call last)") and not self.summary.turns:
            self.summary.error = self.summary.error or "aider crashed before the model replied"
        elif retry := _RETRY.match(line):
            self.summary.will_retry(self.summary.error, just_now(), float(retry[1]))
            self._start_afresh()
        elif _USAGE.match(line):
            self._read_usage(line)
        elif _WENT_ON.match(line):
            self._start_afresh()
        elif line.startswith("Applied edit to "):
            self._edited.add(line)
            self.summary.facts["files_edited"] = len(self._edited)
        else:
            self._read_prose(line, stream)

    def _read_prose(self, line: str, stream: Stream) -> None:
        """aider wraps its messages at the terminal's width, so one can go on for several lines."""
        if not line.strip():
            self._in_banner = self._in_error = False
        usage, self._usage_without_cost = self._usage_without_cost, ""
        if usage and self._read_cost(f"{usage} {line}"):
            return
        if self._in_error:
            self.summary.error = f"{self.summary.error} {line.strip()}"[:_MAX_ERROR_CHARS]
        elif stream == "stdout" and not self._in_banner and self._said.tell() <= MAX_ANSWER_CHARS:
            self._said.write(f"{line}\n")

    def _read_usage(self, line: str) -> None:
        """A line of usage follows each reply, even an empty one."""
        summary = self.summary
        amounts = {
            name: round(float(n) * (1000 if k else 1)) for n, k, name in _AMOUNT.findall(line)
        }
        tokens = Tokens(*map(amounts.get, ("sent", "received", "cache hit", "cache write")))
        summary.tokens = {None: summary.tokens.get(None, Tokens()) + tokens}
        summary.turns = (summary.turns or 0) + 1
        summary.steps.model_answered(None, summary.model, tokens, just_now())
        summary.answer = self._said.getvalue()
        error = summary.error or ""
        self._start_afresh()
        summary.error = error if error.startswith(_NO_REPLY) else None
        self._usage_without_cost = "" if self._read_cost(line) else line

    def _read_cost(self, line: str) -> bool:
        if cost := _COST.search(line):
            self.summary.cost_usd = dollars(float(cost[1]))
        return bool(cost)

    def _start_afresh(self) -> None:
        self.summary.error, self._in_error = None, False
        self._said = io.StringIO()
