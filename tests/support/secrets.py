"""Credential-shaped values, built at run time so that the repository holds none.

The same seed always gives the same value.
"""

import base64
import json
import random
import string

ALPHANUMERIC = string.ascii_letters + string.digits
URL_SAFE = ALPHANUMERIC + "-_"
HEX = "0123456789abcdef"


def random_text(length, alphabet=ALPHANUMERIC, *, seed=0):
    return "".join(random.Random(f"{seed}/{length}").choices(alphabet, k=length))


def anthropic_key(seed=0):
    return "sk-" + "ant-api03-" + random_text(93, URL_SAFE, seed=seed) + "AA"


def openai_key(seed=0):
    return "sk-" + "proj-" + random_text(120, URL_SAFE, seed=seed)


def github_token(seed=0):
    return "ghp" + "_" + random_text(36, seed=seed)


def aws_key_id(seed=0):
    return "AK" + "IA" + random_text(16, string.ascii_uppercase + "234567", seed=seed)


def nexus_token(seed=0):
    return "nxs" + "_" + random_text(43, URL_SAFE, seed=seed)


def slack_webhook_url(seed=0):
    return "https://hooks.slack.com/" + "services/T0A1B2C3D/B0A1B2C3D/" + random_text(24, seed=seed)


def password(seed=0):
    """A value that no rule knows by its shape: only its name, or `known_secrets`, gives it away."""
    return random_text(18, seed=seed)


def jwt(seed=0):
    parts = [{"alg": "HS256", "typ": "JWT"}, {"sub": random_text(12, seed=seed)}]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts]
    return ".".join([*(part.rstrip("=") for part in encoded), random_text(43, URL_SAFE, seed=seed)])


def private_key(seed=0, label="RSA PRIVATE KEY"):
    body = base64.b64encode(random.Random(seed).randbytes(600)).decode()
    lines = [body[start : start + 64] for start in range(0, len(body), 64)]
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----"])


def leaks(secret, text, *, length=8):
    """Whether any `length` characters in a row of `secret` are in `text`."""
    starts = range(max(1, len(secret) - length + 1))
    return any(secret[start : start + length] in text for start in starts)
