"""Name a run's task after its command, so that unrelated jobs do not share one."""

import re
import shlex
import zlib
from collections.abc import Sequence

from nexuscore.agents.program import program_index, program_name

_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish"}
_INTERPRETERS = _SHELLS | {"python", "node", "ruby", "perl", "php", "deno", "bun", "tsx", "ts-node"}
# Their first plain word says which of a project's jobs is meant.
_JOB_RUNNERS = {"make", "just", "task", "rake", "npm", "pnpm", "yarn"}
_INLINE_CODE = re.compile(r"-[a-z]*c|-e|--eval")
_TAKES_A_VALUE = re.compile(r"[-+][a-z]*o|-[CIWXr]|--(directory|file|prefix|require)")
_PREPARATIONS = {"cd", "set", "export", "source", ".", "umask", "ulimit"}
_ASSIGNMENT = re.compile(r"\w+=")


def task_name(argv: Sequence[str]) -> str:
    """`nightly.sh` for `bash -euo pipefail nightly.sh`, and `make docs` for `make -j4 docs`."""
    name, index = program_name(argv), program_index(argv)
    if index and (runner := program_name(argv[:1])) in _JOB_RUNNERS and argv[index - 1] == "run":
        return f"{runner} {name}"
    if index and _TAKES_A_VALUE.fullmatch(argv[index - 1]):
        # That word was the value of an interpreter's option.
        return task_name([*argv[: index - 1], *argv[index + 1 :]])
    if name not in _INTERPRETERS | _JOB_RUNNERS:
        return name
    words = iter(argv[index + 1 :])
    for word in words:
        is_inline = _INLINE_CODE.fullmatch(word) and not (name in _SHELLS and word == "-e")
        if is_inline and name in _INTERPRETERS:
            return _inline_name(name, next(words, ""))
        if _TAKES_A_VALUE.fullmatch(word) or (word == "-f" and name in _JOB_RUNNERS):
            next(words, None)
        elif re.match(r"[^\W\d]|[./]", word) and word != "run" and not _ASSIGNMENT.match(word):
            return f"{name} {word}" if name in _JOB_RUNNERS else program_name([word])
    return name


def _inline_name(interpreter: str, code: str) -> str:
    """Code that runs one program is named after it. Other code has no name, and gets a checksum."""
    commands = _commands(code) if interpreter in _SHELLS else []
    if len(commands) == 1 and commands[0][0] not in ("echo", "exit"):
        return task_name(commands[0])
    # Dates and counters are often written into the code.
    checksum = zlib.crc32(re.sub(r"\d", "", code).encode(errors="replace"))
    return f"{interpreter}-{checksum:08x}"


def _commands(code: str) -> list[list[str]]:
    lexer = shlex.shlex(code, posix=True, punctuation_chars=";&|\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if not word.strip(";&|\n"):
                commands.append([])
            elif commands[-1] or not (word == "exec" or _ASSIGNMENT.match(word)):
                commands[-1].append(word)
    except ValueError:
        return []
    return [words for words in commands if words and words[0] not in _PREPARATIONS]
