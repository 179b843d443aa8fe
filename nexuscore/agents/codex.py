"""Codex, with `exec --json`."""

import re

from nexuscore.agents.reader import Event, Reader, Tokens, count, mapping, text
from nexuscore.core.taxonomy import Stream

_USAGE = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_RETRY = re.compile(r"Re-?connecting\W|.*; retrying \d+/\d+")
_BANNER = re.compile(r"OpenAI Codex v(\d\S*)")


class Codex(Reader):
    name = "codex"
    programs = ("codex",)
    markers = (b'"thread.started"', b'"turn.')

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        kinds = ("thread.started", "turn.started", "turn.completed", "turn.failed")
        return mapping(item).get("type") in kinds

    def read_event(self, event: Event, stream: Stream) -> None:
        summary = self.summary
        match event.get("type"):
            case "turn.started":
                summary.turns = (summary.turns or 0) + 1
                summary.internal_retries = summary.internal_retries or 0
            case "item.completed":
                self._read_item(mapping(event.get("item")))
            case "error" if _RETRY.match(text(event.get("message")) or ""):
                self.count_retry()
            case "error":
                summary.error = text(event.get("message"))
            case "turn.failed":
                said = text(mapping(event.get("error")).get("message"))
                summary.error = said or summary.error or "Codex reported a failed turn"
            case "turn.completed":
                summary.error, summary.answer = None, summary.answer or ""
                self._read_usage(mapping(event.get("usage")))

    def read_line(self, line: str, stream: Stream) -> None:
        """Without `--json`, a banner names the version and the model."""
        if not self.summary.version and (banner := _BANNER.match(line)):
            self.summary.version = banner[1]
        elif self.summary.version and not self.summary.model and line.startswith("model: "):
            self.summary.model = text(line.removeprefix("model: ").strip())

    def _read_usage(self, usage: Event) -> None:
        """The figures are the thread's totals so far, or zeros if the provider gave none."""
        if any(counts := [count(usage.get(key)) for key in _USAGE]):
            self.summary.tokens = {None: Tokens(*counts)}
            self.summary.facts["reasoning_tokens"] = count(usage.get("reasoning_output_tokens"))

    def _read_item(self, item: Event) -> None:
        if item.get("type") == "error":
            self.tally("warnings")
            return
        # It went on working, so it got past any error before this.
        self.summary.error = None
        if item.get("type") == "agent_message":
            self.summary.answer = text(item.get("text"))
