"""Seeded, made-up secrets and look-alikes in many surroundings, for tests and the benchmark.

A line of a table is a template. «a32» is a secret of 32 characters of alphabet `a`, «~a32» is
such text that is no secret, «w» is a password as a person would choose it, «g» is a UUID, and ⏎
is a line end. «~a0» is nothing, and keeps secret scanners from reporting a template. The tables
also hold cases that redaction is known to get wrong.
"""

import json
import random
import re
import string
import uuid
from pathlib import Path
from typing import NamedTuple

from tests.support.secrets import ALPHANUMERIC, HEX, URL_SAFE, leaks

ALPHABETS = {
    "a": ALPHANUMERIC,
    "u": URL_SAFE,
    "h": HEX,
    "b": ALPHANUMERIC + "+/",
    "s": ALPHANUMERIC + "!#%^*()@+",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + string.digits,
    "L": string.ascii_letters,
    "d": string.digits,
}

SURROUNDINGS = {
    "plain": lambda text: text + "\n",
    "log": lambda text: f"2026-01-01T00:00:00Z INFO {text}\nexit 1\n",
    "json": lambda text: json.dumps({"message": text, "n": 1}, ensure_ascii=False),
    "json_in_json": lambda text: json.dumps(
        json.dumps({"out": f"start\n{text}\nend"}, ensure_ascii=False), ensure_ascii=False
    ),
    "colour": lambda text: f"\x1b[31m{text}\x1b[0m\r\n",
}

_TABLES = Path(__file__).with_name("redaction_tables")
# Keys that stand alone, secrets that only a name or a place gives away, and text that must stay.
KEYS, SETTINGS, LOOK_ALIKES = (
    (_TABLES / f"{name}.txt").read_text("utf-8") for name in ("keys", "settings", "look_alikes")
)


class Sample(NamedTuple):
    template: str
    surrounding: str
    text: str
    secrets: list[str]

    def is_handled(self, redacted):
        """Whether no ten characters of a secret remain, or a look-alike is unchanged."""
        if not self.secrets:
            return redacted == self.text
        return not any(leaks(secret, redacted, length=10) for secret in self.secrets)


def samples(table, seed):
    for template in table.strip("\n").split("\n"):
        text, secrets = fill(template, random.Random(f"{seed}/{template}"))
        for name, surround in SURROUNDINGS.items():
            yield Sample(template, name, surround(text), secrets)


def fill(template, rng):
    """The text of a template, and the secrets in it."""
    secrets = []

    def draw(slot):
        harmless, alphabet, length = slot.groups()
        if alphabet == "g":
            value = str(uuid.UUID(int=rng.getrandbits(128), version=4))
        elif alphabet == "w":
            word = rng.choice(["Summer", "tr0ub4dor", "hunter", "Winter-is-c0ming", "P@ssw0rd"])
            value = f"{word}{rng.randrange(1000, 3000)}{rng.choice(['', '!', '#x'])}"
        else:
            value = "".join(rng.choices(ALPHABETS[alphabet], k=int(length)))
        if not harmless:
            secrets.append(value)
        return value

    return re.sub(r"«(~?)(\w)(\d*)»", draw, template.replace("⏎", "\n")), secrets
