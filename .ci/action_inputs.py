"""Writes a stage's options into action.yml, as inputs. With --check, only compares them."""

import json
import re
import sys
from pathlib import Path

from pydantic.fields import FieldInfo

from nexuscore.options import SWITCH, flag_of, form_of
from nexuscore.supervisor.options import COMMAND, StageOptions

ACTION = Path(__file__).parents[1] / "action.yml"
BETWEEN_MARKERS = re.compile(r"(?<=writes them\.\n).*?(?=  # End of)", re.DOTALL)


def declaration(name: str, field: FieldInfo) -> str:
    form, description = form_of(field), field.description or ""
    if form is SWITCH:
        description = f"With `true`, {description[0].lower()}{description[1:]}"
    elif form is COMMAND:
        description += " As with `command`, no shell reads it."
    elif form.is_repeatable:
        description = description.replace("Repeatable.", f"One {form.metavar} on each line.")
    return (
        f'  {flag_of(name, field)}:\n    description: {json.dumps(description)}\n    default: ""\n'
    )


inputs = "".join(declaration(*item) for item in StageOptions.model_fields.items())
current = BETWEEN_MARKERS.sub(lambda _: inputs, ACTION.read_text())
if "--check" not in sys.argv:
    ACTION.write_text(current)
elif current != ACTION.read_text():
    sys.exit("action.yml lacks a stage option or its latest help. Run `make action`.")
