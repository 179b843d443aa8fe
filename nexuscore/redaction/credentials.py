"""Check single values for secrets: environment variables, and ids that cannot be rewritten."""

import os
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from nexuscore.redaction import entropy
from nexuscore.redaction.known import find_known, spellings_of
from nexuscore.redaction.markers import MARKER, Secret
from nexuscore.redaction.names import Trust, meaning_of
from nexuscore.redaction.randomness import looks_random
from nexuscore.redaction.scan import find_secrets, is_plainly_clean
from nexuscore.redaction.values import is_secret
from nexuscore.text import COLOUR, has_colour

_SHORTEST_VARIABLE = 6
# Removing these from everywhere would spoil a log, and hide nothing that is not common knowledge.
_DEFAULTS = frozenset({"postgres", "password", "secret", "changeme", "example", "testing"})


def environment_secrets(environ: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    """The values of secret-looking variables, and secrets inside others such as `DATABASE_URL`."""
    values = (value for name in environ for value in _secrets_in(name, environ[name].strip()))
    usable = (v for v in values if len(v) >= _SHORTEST_VARIABLE and v.lower() not in _DEFAULTS)
    return tuple(dict.fromkeys(usable))


def holds_credential(text: str) -> bool:
    """Whether `text` holds what is certainly a credential. A guess is not enough."""
    if is_plainly_clean(text):
        return False
    return any(_is_certain(text, secret) for secret in find_secrets(text)[0])


def holds_known_secret(text: str, known_secrets: tuple[str, ...]) -> bool:
    """Whether redaction would find one of `known_secrets` in `text`, in any of its spellings."""
    plain = MARKER.sub("\0", COLOUR.sub("", text) if has_colour(text) else text)
    return any(find_known(plain, spellings_of(known_secrets), 0))


def _is_certain(text: str, secret: Secret) -> bool:
    before, value = text[: secret.start], text[secret.start : secret.end]
    if secret.by_form:
        return secret.kind != entropy.KIND
    if "://" in before and (text.startswith("@", secret.end) or secret.kind == "webhook_url"):
        return True
    # "auth:3f9a…" names a stage and a commit, where "token=3f9a…" is a setting.
    is_setting = before.lower().endswith(("=", "bearer ", "basic "))
    return is_setting and len(value) >= 16 and looks_random(value)


def _secrets_in(name: str, value: str) -> Iterator[str]:
    meaning = meaning_of(name) if name != "PWD" else None
    if meaning and meaning.trust is Trust.HINT and name.upper().endswith("_KEY"):
        # Whoever set SERVICE_KEY meant a key, though "key" in a log seldom does.
        meaning = meaning._replace(trust=Trust.SECRET)
    if meaning and is_secret(value, meaning, is_data=True):
        yield value
    if not is_plainly_clean(value):
        for secret in find_secrets(value)[0]:
            if secret.kind != entropy.KIND:
                inside = value[secret.start : secret.end]
                yield from (inside, unquote(inside))
