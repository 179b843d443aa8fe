"""The output of Git, installers, build tools and shells: who is speaking, and which line counts."""

from collections.abc import Callable
from itertools import takewhile

from nexuscore.diagnosis.patterns import Pattern, any_case

_MOST_NPM_LINES = 200
_GIT = Pattern(
    r"^\s*(\S+: )?(fatal|error): .*\b(?i:branch|refs?|refspec|repository|remote|revision|worktree"
    r"|working tree|pathspec|upstream|submodule|unrelated histories|shallow|git|merge|rebase)\b",
    r"fatal: (unable to access|Authentication failed|could not read|bad object|[Ii]nvalid object)",
    r"^fatal: (empty ident|unable to auto-detect|destination path|Not a valid object|ambiguous)",
    r"^\s*(remote: |! \[)|\bgit\.exc\.|GitCommandError|Command '\['git'|^git@\S+: ",
    r"\bgit (push|pull|fetch|clone|checkout|commit|rev-parse|worktree)\b|/git' failed",
)
_INSTALLER = Pattern(
    r"^\W*(npm (error|ERR!)|ERR_PNPM|E: |(yarn )?error https://|(Conda|PackagesNotFound)\w*Error)",
    r"^ERROR: (Could not (find a version|install|open requirements)|No matching|HTTP error)",
    r"^ERROR: (Cannot install|Failed (building|to build)|Package '|ResolutionImpossible)",
    any_case(
        r"failed to (download|install|pull|resolve source)|error response from daemon",
        r"pypi\.org|pythonhosted|registry\.(npmjs|yarnpkg)|crates\.io|/releases/download/",
        r"install\.(sh|ps1)\b|download failed|installation failed",
    ),
)
_DOWNLOADER = Pattern(r"^curl: \(|^wget: |^\S+ \S+ ERROR \d{3}: ")
_INSTALLING = any_case(r"\b(install(ing)?|download(ing)?|setting up)\b")

# A tool's last word, which says that it failed and leaves the reason to a line beside it.
TRAILER = Pattern(
    r"^\s*error: (failed to push some refs|could not apply [0-9a-f]{7})",
    r"^fatal: Could not read from remote repository|^Please make sure you have the correct",
    r"^(g?make(\[\d+\])?|ninja): (\*\*\* .*Error \d+|build stopped)",
    r"CalledProcessError: Command|^\W*(Error: )?Command failed(:| with exit code)",
    r"^error: [Rr]ecipe .* failed|^error: script .* exited with|ELIFECYCLE",
    r"^(##\[error\]|Error: )Process completed with exit code|^exit status \d+$",
    r"failed to solve: process .* did not complete",
    r"^npm (error|ERR!)($| +/\S+$| (A complete log|path|command|code|errno|syscall|workspace|loc)"
    r"| +(Lifecycle script|Failed at|This is probably|Exit status|Log files|in workspace|at loc))",
    r"^npm (error|ERR!) (Command failed|\S+@\S+ \w+: `|(Linux|Darwin|node|npm|argv) )",
    r"^/(upgrade|login|extra-usage|model)\b",
)
_NPM = Pattern(r"^npm (error|ERR!)")


def source_of(text: str, above: str) -> str:
    if _INSTALLER.found_in(text):
        return "installer"
    if _DOWNLOADER.found_in(text) and _INSTALLING.found_in("".join(above.split("\n")[-3:])):
        return "installer"
    return "git" if _GIT.found_in(text) else ""


def npm_error(line_at: Callable[[int], str], last: int) -> tuple[int, int, str] | None:
    """For a block of npm's lines: its first, the one that gives the reason, and its code."""
    above = range(last, last - _MOST_NPM_LINES, -1)
    block = list(takewhile(lambda index: _NPM.found_in(line_at(index)), above))[::-1]
    reasons = [index for index in block if not TRAILER.found_in(line_at(index))]
    codes = (line_at(index) for index in block if " code E" in line_at(index)[:20])
    code = next(codes, "")
    return (block[0], reasons[0], code) if reasons and "ELIFECYCLE" not in code else None
