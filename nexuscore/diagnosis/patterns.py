"""Regular expressions that take linear time whatever the pattern and the text.

Python's own engine backtracks, so one careless pattern could stall the server. Rust's does not,
is many times faster on long lists of phrases, and is already installed with pydantic.
"""

import re
from collections.abc import Callable
from functools import cached_property

# Their Unicode meanings are slow to compile, and would hide the 429 in "错误429".
_ASCII = {r"\b": r"(?-u:\b)", r"\d": "[0-9]", r"\w": "[0-9A-Za-z_]", r"\W": "[^0-9A-Za-z_]"}


class Pattern:
    """Any of several expressions, compiled on first use so that importing stays cheap."""

    def __init__(self, *alternatives: "str | Pattern") -> None:
        self.source: str = "|".join(a if isinstance(a, str) else a.source for a in alternatives)

    @cached_property
    def found_in(self) -> Callable[[str], bool]:
        from pydantic_core import SchemaValidator, core_schema

        source = re.sub(r"\\.", lambda escape: _ASCII.get(escape[0], escape[0]), self.source)
        schema = core_schema.str_schema(pattern=source, regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python


def any_case(*alternatives: str | Pattern) -> Pattern:
    return Pattern(f"(?i:{Pattern(*alternatives).source})")
