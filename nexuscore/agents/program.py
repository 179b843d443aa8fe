"""Finds the program that a command is really about, behind whatever launches it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePosixPath

# Each launcher, with those of its words that take a value.
_LAUNCHERS = {
    "env": ("-u", "--unset", "-C", "--chdir"),
    "npx": ("-p", "--package"),
    "bunx": ("-p", "--package"),
    "pnpx": ("--package",),
    "uvx": ("--from", "--with", "--python", "-p", "--index"),
    "uv": ("--from", "--with", "--python", "-p", "--project", "--directory", "--extra", "--group"),
    "pipx": ("--spec", "--python"),
    "poetry": ("-C", "--directory"),
    "npm": ("-p", "--package"),
    "pnpm": ("--package",),
    "yarn": ("-p", "--package"),
    "timeout": ("-k", "-s"),
    "nice": ("-n",),
    "nohup": (),
    "python": ("-W", "-X"),
    "node": ("-r", "--require", "--import"),
    "bash": ("-o",),
    "sh": ("-o",),
}
# These launch another program only after one of these words: `npm test` is about npm.
_NEEDS_A_VERB = {"uv", "pipx", "poetry", "npm", "pnpm", "yarn"}
_VERBS = {"run", "tool", "exec", "dlx"}
_INLINE_CODE = {"python": r"-\w*c|-", "node": r"-[ep]|--eval|-", "bash": r"-\w*c", "sh": r"-\w*c"}
_NOT_A_PROGRAM = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)
_OPTION = re.compile(r"--?[A-Za-z][\w-]*(=|\Z)")
_VERSION = re.compile(r"(?<=.)(@|==).*|(?<=^python)[\d.]+$")


def program_name(argv: Sequence[str]) -> str:
    """`codex` for `npx -y @openai/codex@latest`, and `pytest` for `python -m pytest`."""
    return _name(argv[program_index(argv)])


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


def split_arguments(
    arguments: Sequence[str], *, switches: str, lists: str = "", dropped: str = ""
) -> tuple[list[str], list[str]]:
    """A program's options with their values, and its other words.

    Each keyword names options, separated by spaces. `switches` take no value, `lists` take any
    number, and the rest one. The `dropped` are left out.
    """
    options: list[str] = []
    others: list[str] = []
    target, values_left = others, 0
    for place, word in enumerate(arguments):
        if word == "--":
            return options, [*others, *arguments[place + 1 :]]
        if _OPTION.match(word):
            name, has_value, _ = word.partition("=")
            target = [] if name in dropped.split() else options
            takes = len(arguments) if name in lists.split() else name not in switches.split()
            values_left = 0 if has_value else takes
            target.append(word)
        else:
            (target if values_left else others).append(word)
            values_left = max(values_left - 1, 0)
    return options, others
