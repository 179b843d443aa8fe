"""Name a run's task after its command, so that unrelated jobs do not share one."""

import re
import shlex
import zlib
from collections.abc import Sequence

from nexuscore.agents.program import program_index, program_name
from nexuscore.lazy import regex

_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish"}
_INTERPRETERS = _SHELLS | {"python", "node", "ruby", "perl", "php", "deno", "bun", "tsx", "ts-node"}
# Their first plain word says which of a project's jobs is meant.
_JOB_RUNNERS = {"make", "just", "task", "rake", "npm", "pnpm", "yarn", "go", "docker", "podman"}
# They run the command that follows their options, and this many other words.
_WRAPPERS = {"sudo": 0, "flock": 1, "chronic": 0}
# By interpreter, the options that inline code follows. Any other has `-e`.
_INLINE_CODE = dict.fromkeys([*_SHELLS, "python"], r"-[A-Za-z]*c") | {"php": "-r"}
_EVAL = r"-[alnpw]*[eE]|--eval"
# By program, the options that take a value.
_TAKES_A_VALUE = dict.fromkeys(_SHELLS, r"[-+][a-z]*[oO]") | {
    "pnpm": r"-[CF]|--(dir|filter)",
    "yarn": r"--cwd",
    "npm": r"-w|--(prefix|workspace)",
    "make": r"-[CIfoW]|--(directory|file)",
    "just": r"-[df]|--(justfile|working-directory)",
    "task": r"-[dt]|--(dir|taskfile)",
    "rake": r"-[CIfr]",
    "ruby": r"-[CIr]",
    "perl": r"-I",
    "php": r"-[cd]",
    "deno": r"-c|--config",
    "python": r"-[WX]",
    "node": r"-r|--(import|require)",
    "sudo": r"-[Dgu]|--(chdir|group|user)",
    "flock": r"-[Ew]|--(timeout|wait)",
    **dict.fromkeys(("docker", "podman"), r"-[ehlmpuvw]|--(?!rm$|init$|interactive$|tty$)[\w-]+"),
}
_PREPARATIONS = {"cd", "set", "export", "source", ".", "umask", "ulimit"}
_LAUNCHES = {"exec", "dlx", "x"}
_NOT_A_JOB = regex(r"[-+].*|\w+=.*|\d*|run", re.DOTALL)
_ASSIGNMENT = regex(r"\w+=")


def task_name(argv: Sequence[str]) -> str:
    """`nightly.sh` for `bash -euo pipefail nightly.sh`, and `make docs` for `make -j4 docs`."""
    leading = [program_name([word]) for word in argv[: program_index(argv) + 1]]
    for index, name in enumerate(leading):
        is_launcher = index + 2 < len(leading) and leading[index + 1] in _LAUNCHES
        if name in _INTERPRETERS | _JOB_RUNNERS and not is_launcher:
            return _job_of(name, argv[index + 1 :])
    if leading[-1] in _WRAPPERS:
        return _wrapped_by(leading[-1], argv[len(leading) :])
    return leading[-1]


def _wrapped_by(wrapper: str, arguments: Sequence[str]) -> str:
    words, own = iter(arguments), _WRAPPERS[wrapper]
    for word in words:
        if word == "-c":
            return _inline_name("sh", next(words, ""))
        if re.fullmatch(_TAKES_A_VALUE.get(wrapper, ""), word):
            next(words, None)
        elif not _NOT_A_JOB.fullmatch(word) and (own := own - 1) < 0:
            return task_name([word, *words])
    return wrapper


def _job_of(program: str, arguments: Sequence[str]) -> str:
    words = iter(arguments)
    for word in words:
        if program in _INTERPRETERS and re.fullmatch(_INLINE_CODE.get(program, _EVAL), word):
            return _inline_name(program, next(words, ""))
        if re.fullmatch(_TAKES_A_VALUE.get(program, ""), word):
            next(words, None)
        elif not _NOT_A_JOB.fullmatch(word):
            # An image's tag changes with each build.
            job = re.split("[:@](?!.*/)", word)[0] if program in ("docker", "podman") else word
            return f"{program} {job}" if program in _JOB_RUNNERS else task_name([word, *words])
    return program


def _inline_name(interpreter: str, code: str) -> str:
    """Code that runs one program is named after it. Other code has no name, and gets a checksum."""
    commands = _commands(code) if interpreter in _SHELLS else []
    if len(commands) == 1 and commands[0][0] not in ("echo", "exit"):
        return task_name(commands[0])
    # Dates and counters are often written into the code.
    checksum = zlib.crc32(re.sub(r"\d", "", code).encode(errors="replace"))
    return f"{interpreter}-{checksum:08x}"


def _commands(code: str) -> list[list[str]]:
    code = re.sub(r"\d?>&\d|&>", ">", code)  # These ampersands end no command.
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
