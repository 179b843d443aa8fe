"""The files in which projects keep secrets, and what the sandbox shows in their place."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nexuscore.redaction import redact_sensitive_text

_SECRET_NAME = re.compile(
    r"\.env([._-].+)?|.+\.env|\.(envrc|flaskenv|dev\.vars|secrets|netrc|pgpass|npmrc|pypirc)"
    r"|\.git-credentials|secrets\.toml|master\.key|.+\.tfstate(\.backup)?"
    r"|(terraform|.+\.auto)\.tfvars|id_(rsa|ecdsa|ed25519)",
    re.IGNORECASE,
)
_TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|dist|defaults?)(\.|$)", re.IGNORECASE)
_INSTALLED = {".git", "node_modules", "site-packages", "__pycache__"}
_URL_CREDENTIALS = re.compile(r"(https?://)[^/\s]*@")
_MAX_CONFIG_BYTES = 1024 * 1024


def stand_ins(folders: Iterable[Path]) -> dict[Path, str]:
    """The real path of each such file in or below `folders`, with the text to show for it."""
    found: dict[Path, str] = {}
    for folder in set(folders):
        found |= dict.fromkeys(_secret_files(folder), "")
        found |= _git_config(folder if folder.name == ".git" else folder / ".git")
    return found


def _secret_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - _INSTALLED
        for name in filter(_SECRET_NAME.fullmatch, names):
            real = Path(os.path.realpath(Path(parent, name)))
            # A link may lead to the template, or to a folder that the sandbox does not show.
            if os.path.isfile(real) and not _TEMPLATE.search(real.name):  # noqa: PTH113
                yield real


def _git_config(git_folder: Path) -> dict[Path, str]:
    """CI systems leave their token there, in a header or in the remote's address."""
    file = Path(os.path.realpath(git_folder / "config"))
    with suppress(OSError):
        if file.is_file() and file.stat().st_size < _MAX_CONFIG_BYTES:
            text = file.read_text("utf-8", errors="replace")
            lines = _URL_CREDENTIALS.sub(r"\1", text).splitlines(keepends=True)
            shown = "".join(line for line in lines if redact_sensitive_text(line) == line)
            return {file: shown} if shown != text else {}
    return {}
