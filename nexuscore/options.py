"""Options that are declared once, as the fields of a model.

Flags, pipeline keys and the action's inputs are all derived from such fields. A field's description
is its help, and its `Form` says how its value is written.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo


@dataclass(frozen=True)
class Form:
    metavar: str
    must_be: str
    """It ends the sentence "KEY must be …"."""
    parse: Callable[[Any], Any] = lambda text: text
    """Turns a flag's text into the value, where that takes more than a conversion."""
    is_repeatable: bool = False


SECONDS = Form("SECONDS", "a number of seconds, zero or more")
WHOLE = Form("N", "a whole number, from 0")
SWITCH = Form("", "true or false")

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Whole = Annotated[int, Field(ge=0)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    @classmethod
    def of(cls, given: Mapping[str, Any], *, as_flags: bool = False) -> Self:
        """From keywords, or from the text of flags. Raises a `ValueError` that names the option."""
        try:
            return cls.model_validate(given, strict=False)
        except ValidationError as error:
            field = cls.model_fields[name := str(error.errors()[0]["loc"][0])]
            shown = f"--{flag_of(name, field)}" if as_flags else name
            raise ValueError(f"{shown} must be {form_of(field).must_be}") from None


def form_of(field: FieldInfo) -> Form:
    if get_origin(field.annotation) is Literal:
        *others, last = choices = get_args(field.annotation)
        return Form("|".join(choices), f"{', '.join(others)} or {last}")
    return next((each for each in field.metadata if isinstance(each, Form)), SWITCH)


def flag_of(name: str, field: FieldInfo) -> str:
    """The flag without its dashes, which is also the name of the action's input."""
    return field.title or name.replace("_", "-")
