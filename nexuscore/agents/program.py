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
_VERSION = re.compile(r"(?<=.)(@|==).*|(?<=^python)[\d.]+$")


def program_name(argv: Sequence[str]) -> str:
    """`codex` for `npx -y @openai/codex@latest`, and `pytest` for `python -m pytest`."""
    name = _VERSION.sub("", PurePosixPath(argv[0]).name) or argv[0]
    if name not in _LAUNCHERS:
        return name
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
            return program_name(argv[place:]) if launches else name
    return name


def flag_value(argv: Sequence[str], *flags: str) -> str | None:
    """The value of the last of these flags, written as `--flag value` or `--flag=value`."""
    words = [part for word in argv for part in (word.split("=", 1) if word[:1] == "-" else [word])]
    values = [value for flag, value in pairwise(words) if flag in flags]
    return values[-1] if values else None
