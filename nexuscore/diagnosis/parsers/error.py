"""One error, parsed into the fields that the rules test."""

import re
from typing import NamedTuple

from nexuscore.diagnosis.normalize import wording
from nexuscore.diagnosis.parsers.http import statuses_in
from nexuscore.diagnosis.parsers.tools import source_of

_TYPE = re.compile(r"(?:uncaught |unhandled exception\. )?(?:[\w$]++\.)*+([\w$]++)(?::|$)")
_CODE = re.compile(r"""\bcode["']?[:= ] ?["']?([a-z][a-z_\d]++)""")


class ParsedError(NamedTuple):
    """All text is in lower case."""

    message: str
    source: str = ""
    """The kind of tool that said it, such as `git` or `installer`, where its form shows that."""
    type: str = ""
    """The exception's name, without its module."""
    statuses: tuple[int, ...] = ()
    """HTTP statuses. A gateway can quote one inside another."""
    code: str = ""
    """As in `npm error code ETARGET`, or `"code": "insufficient_quota"`."""
    frames: str = ""
    """The Python traceback that leads to it."""


def parse_error(text: str, *, status: int | None = None, above: str = "") -> ParsedError:
    """A known `status` overrides any in the text. `above` is what precedes it in its log."""
    message = wording(text)
    name, code = _TYPE.match(message), "code" in message and _CODE.search(message)
    return ParsedError(
        message,
        source=source_of(text, above),
        type=name[1] if name else "",
        statuses=(status,) if status else statuses_in(message),
        code=code[1] if code else "",
        frames=above.lower() if '  File "' in above else "",
    )
