"""Finds the program that a command is really about, behind whatever launches it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import PurePosixPath

from nexuscore.lazy import regex

# Each launcher, with those of its words that take a value.
_LAUNCHERS = {
    "env": ("-u", "--unset", "-C", "--chdir"),
    "npx": ("-p", "--package"),
    "bunx": ("-p", "--package"),
    "bun": ("-p", "--package", "-r", "--preload", "--cwd"),
    "pnpx": ("--package",),
    "uvx": ("--from", "--with", "--python", "-p", "--index"),
    "uv": ("--from", "--with", "--python", "-p", "--project", "--directory", "--extra", "--group"),
    "pipx": ("--spec", "--python"),
    "poetry": ("-C", "--directory"),
    "npm": ("-p", "--package"),
    "pnpm": ("--package",),
    "yarn": ("-p", "--package"),
    "timeout": ("-k", "--kill-after", "-s", "--signal"),
    "nice": ("-n", "--adjustment"),
    "stdbuf": ("-i", "-o", "-e"),
    "setsid": (),
    "time": ("-f", "--format", "-o", "--output"),
    "nohup": (),
    "python": ("-W", "-X"),
    "node": ("-r", "--require", "--import"),
    "bash": ("-o",),
    "sh": ("-o",),
}
# These launch another program only after one of these words: `npm test` is about npm.
_NEEDS_A_VERB = {"uv", "pipx", "poetry", "npm", "pnpm", "yarn", "bun"}
_VERBS = {"run", "tool", "exec", "dlx", "x"}
_INLINE_CODE = {"python": r"-\w*c|-", "node": r"-[ep]|--eval|-", "bash": r"-\w*c", "sh": r"-\w*c"}
_NOT_A_PROGRAM = regex(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)
_OPTION = regex(r"--?[A-Za-z][\w-]*(=|\Z)")
# A package's entry point, or a file that an installer has named after its version.
_INSTALLED = regex(
    r"node_modules/(?:@[^/]+/)?([^/]+)/(?:dist/)?(?:cli|index|npm-loader)\.js$"
    r"|([^/]+)/versions/\d[^/]*$"
)
_VERSION = regex(r"(?<=.)(@|==).*|(?<=^python)[\d.]+$")


def program_name(argv: Sequence[str]) -> str:
    """`codex` for `npx -y @openai/codex@latest`, and `pytest` for `python -m pytest`."""
    return _name(argv[program_index(argv)])


def program_names(argv: Sequence[str], executable: str = "") -> set[str]:
    """All that a program goes by: its file without a suffix, and the package that it starts."""
    words = [argv[program_index(argv)], executable]
    if _name(argv[0]) == "bun":
        words += argv[1:2]
    names = {re.sub(r"\.(exe|[cm]?js)$", "", _name(word)) for word in words}
    return names | {found[1] or found[2] for word in words if (found := _INSTALLED.search(word))}


def _name(word: str) -> str:
    return _VERSION.sub("", PurePosixPath(word).name) or word


def program_index(argv: Sequence[str]) -> int:
    name = _name(argv[0])
    if name not in _LAUNCHERS:
        return 0
    launches = name not in _NEEDS_A_VERB
    words = iter(enumerate(argv[1:], 1))
    for place, word in words:
        if name in _INLINE_CODE and re.fullmatch(_INLINE_CODE[name], word):
            break
        if word in _LAUNCHERS[name]:
            next(words, None)
        elif name in _NEEDS_A_VERB and word in _VERBS:
            launches = True
        elif word and not _NOT_A_PROGRAM.fullmatch(word):
            return place + program_index(argv[place:]) if launches else 0
    return 0


def flag_value(argv: Sequence[str], *flags: str) -> str | None:
    """The value of the last of these flags, written as `--flag value` or `--flag=value`."""
    words = [part for word in argv for part in (word.split("=", 1) if word[:1] == "-" else [word])]
    values = [value for flag, value in pairwise(words) if flag in flags]
    return values[-1] if values else None


@dataclass(frozen=True, kw_only=True)
class Options:
    """A program's options, separated by spaces, by what they take."""

    switches: str = ""
    values: str = ""
    """These take one word."""
    lists: str = ""
    """These take every word up to the next option."""
    prompts: str = ""
    """Those whose value is the prompt."""
    replaced: str = ""
    """Those that say how a session begins, and so have no place when it is resumed."""

    def split(self, arguments: Sequence[str]) -> tuple[list[str], list[str]]:
        """The options to keep with their values, and the words that belong to no option."""
        groups, words = self._grouped(arguments)
        names = [group[0].partition("=")[0] for group in groups]
        if not words and set(names).isdisjoint(self.prompts.split()):
            self._take_prompt(groups, words)
        dropped = f"{self.prompts} {self.replaced}".split()
        kept = (group for name, group in zip(names, groups, strict=True) if name not in dropped)
        return list(chain.from_iterable(kept)), words

    def _grouped(self, arguments: Sequence[str]) -> tuple[list[list[str]], list[str]]:
        groups: list[list[str]] = []
        words: list[str] = []
        values_left = 0
        for place, word in enumerate(arguments):
            if word == "--":
                return groups, [*words, *arguments[place + 1 :]]
            if _OPTION.match(word):
                takes_none = "=" in word or word in self.switches.split()
                values_left = len(arguments) if word in self.lists.split() else not takes_none
                groups.append([word])
            else:
                (groups[-1] if values_left else words).append(word)
                values_left = max(values_left - 1, 0)
        return groups, words

    def _take_prompt(self, groups: list[list[str]], words: list[str]) -> None:
        """With no other prompt, a sentence after an unknown option is that, and not its value."""
        known = f"{self.values} {self.lists}".split()
        for group in reversed(groups):
            if group[0] not in known and len(group) == 2 and len(group[1].split()) > 1:
                words.append(group.pop())
                return
