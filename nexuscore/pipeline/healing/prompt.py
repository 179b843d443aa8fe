"""The debugger's prompt: the failure and the relevant source, redacted, within a budget."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from nexuscore.evidence.truncate import cut
from nexuscore.pipeline.healing.change import to_bytes
from nexuscore.pipeline.healing.snapshot import Snapshot
from nexuscore.redaction import Redactor

_SOURCE_SUFFIXES = {
    *(".py", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".rb"),
    *(".php", ".c", ".h", ".cc", ".cpp", ".hpp", ".cs", ".swift", ".scala", ".sh", ".sql"),
}
_MENTION = re.compile(r"(?<![\w./-])([\w./-]++)(?::|\", line )?(\d{1,9})?")
_IMPORT_LINE = re.compile(r"^.*\b(?:import|require|use|include|from)\b.*$", re.MULTILINE)
_PACKAGE_FILES = ("__init__", "index", "mod", "lib")
_IMPORT_DEPTH = 3
_MAX_FILE_BYTES = 1024 * 1024
_LEAST_USEFUL_BYTES = 400


@dataclass(frozen=True)
class PromptContext:
    snapshot: Snapshot
    command: str
    failure: str
    is_protected_file: Callable[[PurePosixPath], object]
    budget_bytes: int
    redact: Redactor

    def prompt(self, last_answer: str = "", last_failure: str = "") -> str:
        """A later round also hears what was tried last, and how that went."""
        parts = [self._part(f"`{self.command}` fails:", self.failure, share=4)]
        if last_answer:
            parts.append(self._part("Your last answer, now undone:", last_answer, share=8))
            parts.append(self._part("It did not work:", last_failure, share=6))
        left = self.budget_bytes - sum(len(part.encode()) for part in parts)
        for path, line in self._relevant.items():
            if left < _LEAST_USEFUL_BYTES:
                break
            note = " (read-only)" if self.is_protected_file(path) else ""
            limit = min(left, self.budget_bytes // 3)
            parts.append(self._section(f"File {path}{note}:", self._text(path), limit, line))
            left -= len(parts[-1].encode())
        return "".join(parts)

    def for_review(self, patch: str) -> str:
        """The patch is never cut, since what the reviewer has not seen would pass."""
        failure = self._part(f"`{self.command}` fails:", self.failure, share=4)
        return f"{failure}The patch:\n````\n{self._redacted(patch)}````\n"

    def _part(self, heading: str, text: str, *, share: int) -> str:
        return self._section(heading, text, self.budget_bytes // share, None)

    def _section(self, heading: str, text: str, limit_bytes: int, line: int | None) -> str:
        # Redact first: a cut could leave half a secret, which no rule would know.
        heading, text = self._redacted(heading)[: limit_bytes // 8], self._redacted(text)
        frame = f"{heading}\n````\n", "\n````\n\n"
        room = limit_bytes - len("".join(frame).encode())
        return cut(text, max_bytes=room, keep_line=line).text.removesuffix("\n").join(frame)

    def _redacted(self, text: str) -> str:
        readable = to_bytes(text).decode(errors="replace")
        return self.redact(readable)

    def _text(self, path: PurePosixPath) -> str:
        return self.snapshot.text(path) or ""

    @cached_property
    def _sources(self) -> list[PurePosixPath]:
        """Data, dotfiles and whatever Git ignores are never shown."""
        return sorted(
            path
            for path in self.snapshot.files
            if path.suffix in _SOURCE_SUFFIXES
            and not any(part.startswith(".") for part in path.parts)
            and (self.snapshot.folder / path).stat().st_size <= _MAX_FILE_BYTES
        )

    @cached_property
    def _relevant(self) -> dict[PurePosixPath, int | None]:
        """The files that the failure names, with a line; what they import; then the rest."""
        found = dict(self._mentioned())
        newest = list(found)
        for _ in range(_IMPORT_DEPTH):
            newest = [path for path in self._imported_by(newest) if path not in found]
            found |= dict.fromkeys(newest)
        words = set(re.findall(r"\w+", self.failure))
        rest = [path for path in self._sources if path not in found]
        rest.sort(key=lambda path: (bool(self.is_protected_file(path)), path.stem not in words))
        # However many tests fail, the code that they test must get some of the budget.
        tests = [path for path in found if self.is_protected_file(path)]
        order = [*tests[:1], *(path for path in found if path not in tests), *tests[1:], *rest]
        return {path: found.get(path) for path in order}

    def _mentioned(self) -> Iterator[tuple[PurePosixPath, int | None]]:
        by_name: dict[str, list[PurePosixPath]] = {}
        for path in self._sources:
            by_name.setdefault(path.name, []).append(path)
        mentions = _MENTION.findall(f"{self.command}\n{self.failure}")
        # Those with a line come last, so that theirs is the one that is kept.
        for name, line in [*mentions, *(mention for mention in mentions if mention[1])]:
            name = name.removeprefix("./")
            for path in by_name.get(name.rpartition("/")[2], ()):
                if f"/{name}".endswith(f"/{path}") or f"/{path}".endswith(f"/{name}"):
                    yield path, int(line) if line else None

    def _imported_by(self, paths: list[PurePosixPath]) -> list[PurePosixPath]:
        lines = (line for path in paths for line in _IMPORT_LINE.findall(self._text(path)))
        words = {word for line in lines for word in re.findall(r"[\w-]+", line)}
        return [
            path
            for path in self._sources
            if (path.parent.name if path.stem in _PACKAGE_FILES else path.stem) in words
        ]
