"""What the name of a setting, header, flag or variable says about its value."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from nexuscore.diagnosis.patterns import Pattern


class Trust(IntEnum):
    """How strongly a name suggests that its value is a secret."""

    HINT = 1
    """The value is a secret only if it is long and looks random."""
    SECRET = 2
    """The value is a secret unless it is a short plain word, a path or code."""
    STRONG = 3
    """Whatever is assigned to it is a secret."""


class Meaning(NamedTuple):
    kind: str
    trust: Trust


_PASSWORD = Meaning("password", Trust.STRONG)

# Every name below holds one of these stems, which is how names are found in a text. Beside each is
# a condition on what follows it, which passes over everyday words.
STEMS = {
    **dict.fromkeys(["pw", "psk", "secret", "cookie", "bearer", "jwt", "salt", "webhook"], ""),
    "pass": "(?!e[ds]|ing)",
    "token": "(?!s|iz)",
    "key": "(?!word|err|board)",
    "auth": r"(?!or[^i]|entic|=?\()",
    "cred": "(?!it)",
    **dict.fromkeys(["sessid", "sessionid", "session="], ""),
    **dict.fromkeys(["_pat", "_pem", "_pin", "_seed"], r"(?![a-z])"),
    **dict.fromkeys(["mnemonic", "appid", "recovery", "pepper", "kennwort", "senha"], ""),
}
LOCAL_NAMES = {
    **dict.fromkeys(
        ["パスワード", "パスフレーズ", "暗証番号", "合言葉", "密码", "密碼", "비밀번호"], _PASSWORD
    ),
    **dict.fromkeys(["пароль", "Пароль", "contraseña", "Contraseña", "hasło", "Hasło"], _PASSWORD),
    **dict.fromkeys(["トークン", "令牌", "토큰"], Meaning("token", Trust.SECRET)),
    **dict.fromkeys(
        ["シークレット", "秘密鍵", "認証情報", "APIキー", "アクセスキー", "認証キー", "密钥"],
        Meaning("secret", Trust.SECRET),
    ),
    "キー": Meaning("secret", Trust.HINT),
}

_KEY_OWNERS = """
    api access secret private priv signing sign encryption encrypt crypto master license licence
    account subscription app application auth client admin service role shared hmac aes
    jwt deploy ssh tls functions consumer write ingest server webhook storage preshared unseal
"""
_PLAIN_KEYS = """
    cache idempotency foreign public pub publishable sort partition hash range row object
    s3 dedup dedupe group grouping lookup map dict unique index lock project issue host site gpg
    item record file path message event state config redis shard queue task job run restore
    socket
"""
_PLAIN_TOKENS = """
    page next continuation pagination sync cursor resume idempotency request cancel cancellation
    pad eos bos unk sep cls mask stop start end max min first last per unexpected lock change
    num input output total invalid illegal bad
"""
_ABOUT_A_SECRET = """
    ids? names? files? paths? dir ur[li] endpoint type kind count len length size limit usage ttl
    expiry expires expiration at time timeout ref arn version policy prefix suffix field env var
    hash digest sha256 fingerprint provider method mode source format sock helper stdin user
    address
"""
_QUALIFIERS = """
    [0-9]+ value val data text string str raw plain plaintext b64 base64 hex encoded base
    json confirm confirmation new old prod production staging dev test live ci
"""


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# The first pattern that ends the name decides. A name is written in lower_snake_case here.
_RULES: list[tuple[str, Meaning | None]] = [
    (rf"(?:^|_){_one_of(_PLAIN_KEYS)}_?key", None),
    (rf"(?:^|_){_one_of(_PLAIN_TOKENS)}_?token", None),
    (r"(?:^|_)(?:old_?pwd|(?:first|second|single|multi|one|two|last|by|com)_?pass)", None),
    (r"cookies?", Meaning("cookie", Trust.SECRET)),
    (r"pass_?(?:word|wd|wort|phrase|code)|_(?:pass|pwd|pw)", _PASSWORD),
    (r"(?:^|_)(?:psk|(?:require|store|key|db|ssh|root|bind)(?:pass|pw)|masterauth)", _PASSWORD),
    (r"(?:^|_)(?:kennwort|senha)", _PASSWORD),
    (r"_mnemonic|mnemonic_phrase|recovery_(?:codes?|phrase|key)", Meaning("secret", Trust.SECRET)),
    (r"(?:otp|mfa|2_fa|wallet)_seed|seed_phrase", Meaning("secret", Trust.SECRET)),
    (r"(?:admin|user|card|sim|hsm|token|security|login)_pin", _PASSWORD),
    (r"appid", Meaning("api_key", Trust.HINT)),
    (r"webhook(?:_url)?", Meaning("webhook_url", Trust.HINT)),
    (r"^(?:pass|pwd?)", Meaning("password", Trust.SECRET)),
    (r"(?:existing|pull|tls)_?secret", None),
    (r"(?:app|private|private_key)_pem", Meaning("private_key", Trust.SECRET)),
    (r"secret", Meaning("secret", Trust.STRONG)),
    (r"(?:^|_)(?:id|client|tik)_?token", Meaning("token", Trust.SECRET)),
    (r".token", Meaning("token", Trust.STRONG)),
    (r"(?:api|secret|secret_access)_?key", Meaning("api_key", Trust.STRONG)),
    (r"token|bearer|jwt|_pat", Meaning("token", Trust.SECRET)),
    (r"private_?key", Meaning("private_key", Trust.SECRET)),
    (rf"{_one_of(_KEY_OWNERS)}_?keys?", Meaning("api_key", Trust.SECRET)),
    (r"authori[sz]ation|(?:^|_)(?:auth|creds?)|credentials?", Meaning("credential", Trust.SECRET)),
    (r"sessionid|sessid|session", Meaning("session", Trust.HINT)),
    (rf"_{_one_of(_ABOUT_A_SECRET)}", None),
    (r"(?:^|_)(?:key|salt|pepper|secrets|passwords)", Meaning("secret", Trust.HINT)),
    (r"(?:^|_)(?:password|secret|token|api_?key)_\w+", Meaning("secret", Trust.HINT)),
]
# Every command reads its environment's names, and `re` is several times slower to compile these.
_ENDINGS = [(Pattern(f"(?:{ending})$"), meaning) for ending, meaning in _RULES]
_WORD = re.compile(r"[A-Z]?[a-z]+[0-9]*|[A-Z]+[0-9]*(?![a-z])|[0-9]+")
_STEM = re.compile("|".join(stem.rstrip("=") for stem in STEMS))
_LONGEST_NAME = 96


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def meaning_of(name: str) -> Meaning | None:
    """What a value under `name` is, or None if the name is an ordinary one."""
    return _meaning_of(name[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _meaning_of(name: str) -> Meaning | None:
    if not name.isascii():
        for local, meaning in LOCAL_NAMES.items():
            if name.endswith(local):
                return meaning
    snake = "_".join(words_of(name))
    if not _STEM.search(snake):
        return None
    if snake.endswith("secret_id") and "vault" in snake:
        return Meaning("secret", Trust.SECRET)
    snake = re.sub(rf"(?:_{_one_of(_QUALIFIERS)})*[0-9]*$|(?<!key)_header$", "", snake)
    return next((meaning for ending, meaning in _ENDINGS if ending.found_in(snake)), None)
