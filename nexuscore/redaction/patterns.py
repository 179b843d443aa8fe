"""Secrets known by their position: in a URL, in a command's arguments, in a PEM block."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nexuscore.redaction import multiline
from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import Secret
from nexuscore.redaction.multiline import NextLine
from nexuscore.redaction.randomness import looks_random
from nexuscore.redaction.values import is_placeholder


class SecretPattern(NamedTuple):
    kind: str
    keywords: tuple[str, ...]
    """The lower-case texts at which the pattern is tried."""
    pattern: re.Pattern[str]
    """Its one group is the secret."""
    random_only: bool = False


def _url(kind: str, after_scheme: str, *, random_only: bool = False) -> SecretPattern:
    return SecretPattern(
        kind, ("://", ":\\/\\/"), pattern(rf":\\?/\\?/{after_scheme}"), random_only
    )


# Arguments are parted by spaces, or by the punctuation of a printed list.
_NEXT = r"""(?:\\*+["'], ?\\*+["']|[ =]\\*+["']?)"""
_ARGUMENT = (
    r"""((?<=')[^'"\n\\\0]{1,200}(?=')|(?<=")[^"\n\\\0,]{1,200}(?=\\*+")"""
    r"""|[^\s"'\\\0,-][^\s"'\\\0]{0,512}+)"""
)
# Docker's --user takes a group after the colon.
_GROUPS = r"(?:root|node|nobody|nogroup|www-data|users|staff)(?![^\s\"'\\])"
_READS_STDIN = "(?:--password-stdin|--with-token|sudo -S|chpasswd|--passphrase-fd 0)"


def _option(commands: str, flag: str, *, kind: str = "password") -> SecretPattern:
    """The argument after `flag`, in a command whose name starts with one of `commands`."""
    later = r"""[\w-]{1,16}+(?=[ "'])[^\n|;&]{0,300}?(?<=[ "'])"""
    return SecretPattern(kind, tuple(commands.split()), pattern(later + flag + _ARGUMENT))


_WEBHOOKS = r"""
    hooks\.slack(?:-gov)?\.com/(?:services|workflows|triggers|commands|actions)/
    (?:\w{1,8}\.)?discord(?:app)?\.com/api/(?:v\d+/)?webhooks/
    [\w-]{1,64}+\.(?:webhook\.)?office(?:365)?\.com/webhook(?:b2)?/
    hooks\.zapier\.com/hooks/catch/
    hook\.[\w.]{1,16}\.com/
    maker\.ifttt\.com/(?:trigger/\w{1,64}/with/key|use)/
    hc-ping\.com/
    events\.(?:eu\.)?pagerduty\.com/integration/
    open\.(?:feishu\.cn|larksuite\.com)/open-apis/bot/v2/hook/
    [\w-]{1,32}+\.(?:infura\.io/(?:ws/)?v3|g\.alchemy\.com/v2)/
    api\.(?:vercel\.com/v1/integrations/deploy|netlify\.com/build_hooks)/
"""
_WEBHOOK = "|".join(_WEBHOOKS.replace("/", r"\\?/").split())
_ANY_WEBHOOK = r"[\w.:-]{1,80}+(?:/[\w-]{1,20}+){0,3}?/(?:web)?hooks?/"
_USER = r"""(?!\[)(?:\w{1,32}+\\{1,8}+(?=\w))?[^\s"'/:\\\0]{0,128}+"""
# The last "@" ends the password, which people often leave unencoded.
_URL_PASSWORD = r"""(?!\d{1,5}[/?#,])([^\s"\\\0/]{1,512}|[^\s"'`<>\\\0]{1,128}?)@(?=[\w\[/$%{-])"""

RULES = (
    _url("password", f"{_USER}:{_URL_PASSWORD}"),
    _url("token", r"([\w.~%-]{16,256}+)(?::[\w\0-]{0,128}+)?@", random_only=True),
    _url("webhook_url", rf"(?:{_WEBHOOK})((?:[\w@=-]|\\?/){{14,}}+)"),
    _url("webhook_url", rf"{_ANY_WEBHOOK}([\w/-]{{20,}}+)", random_only=True),
    SecretPattern(
        "password", ("%3a%2f%2f",), pattern(r".{9}[\w.-]{0,64}%3[Aa]([\w.~%-]{1,128}?)%40")
    ),
    SecretPattern(
        "password", ("jdbc:oracle",), pattern(r"""[\w:]{12,80}+/([^\s"'@\\\0]{1,128})@""")
    ),
    SecretPattern(
        "signature",
        ("sig=", "signature="),
        pattern(r"(?:(?<=[?&;6-])|(?<=, )|(?<=oauth_))\w++=(?:\\*+\")?([\w%+/=~.-]{16,2048}+)"),
        random_only=True,
    ),
    SecretPattern(
        "signature", ("response=",), pattern(r"""(?<=, )\w++=\\*+"([0-9a-f]{32,64})\\*+["]""")
    ),
    SecretPattern(
        "token", ("code=",), pattern(r"(?<=[?&])code=([\w%/=.~-]{16,}+)"), random_only=True
    ),
    SecretPattern(
        "credential", ("basic ",), pattern(r"Basic ([A-Za-z0-9+/]{12,}+=*+)"), random_only=True
    ),
    SecretPattern("secret", ("::add-mask::",), pattern(r'::add-mask::([^\s"\\\0]{1,4096}+)')),
    SecretPattern(
        "password",
        ("-u", "--user", "--proxy-user"),
        pattern(
            rf"""(?<![^\s"'])(?:-[uU]{_NEXT}?|--(?:proxy-)?user{_NEXT})[\w.@+/${{}}-]{{0,80}}+"""
            rf""":(?!\d{{1,5}}(?![^\s"'\\])|//|/[a-z]+/|{_GROUPS}|\$\()([^\s"'\\\0]{{3,512}}+)"""
        ),
    ),
    SecretPattern(
        "api_key",
        ("-u", "--user"),
        pattern(rf"""(?<![^\s"'])-[\w-]++{_NEXT}([\w-]{{20,256}}+):(?![^\s"'\\])"""),
        random_only=True,
    ),
    SecretPattern(
        "password",
        ("auth=(", "auth(", "login(", "credential(", "credentials("),
        pattern(rf"""\w++=?\(\\*+["'][^"'\n\\]{{0,80}}+{_NEXT}{_ARGUMENT}"""),
    ),
    SecretPattern(
        "password",
        ("identified ",),
        pattern(rf"""(?i)identified (?:with \w+ )?by \\*+["']{_ARGUMENT}"""),
    ),
    _option("mysql mariadb", r"""-p(?:\\*+["'](?!,))?"""),
    _option("sshpass", rf"-p{_NEXT}?"),
    _option("login mongo twine", rf"-p{_NEXT}(?!\d+:\d)"),
    _option("redis-cli", rf"-a{_NEXT}"),
    _option("sqlcmd zip mosquitto_", rf"-P{_NEXT}"),
    _option("ssh-keygen", rf"-[NP]{_NEXT}"),
    _option("rabbitmqctl", r"(?:add_user|change_password) \S{1,80}+ "),
    _option("curl", rf"-b{_NEXT}[\w.-]{{1,80}}+=", kind="cookie"),
    _option("ldap", rf"-w{_NEXT}"),
    _option("openssl", rf"-[kK]{_NEXT}"),
    _option("htpasswd", r"-[a-zA-Z]{0,4}b[a-zA-Z]{0,4}+ \S{1,200}+ \S{1,80}+ "),
    _option("smbclient", r"-U ?[\w./\\-]{1,80}+%"),
    _option("sqlplus", r"\w{1,40}+/"),
    SecretPattern(
        "secret", ("gh secret ",), pattern(rf"gh secret set \w++ (?:-b|--body){_NEXT}{_ARGUMENT}")
    ),
    SecretPattern("password", ("http -a ",), pattern(rf"http -a [\w.@-]{{1,80}}+:{_ARGUMENT}")),
    SecretPattern(
        "token",
        ("login",),
        pattern(r"(?<=[a-z] )login ([\w.-]{24,256}+)(?<![0-9a-f-]{23}-[0-9a-f]{12})"),
        random_only=True,
    ),
    SecretPattern(
        "password",
        ("echo ",),
        pattern(
            rf"""echo (?:-n )?\\*+["']?{_ARGUMENT}\\*+["']? ?\|[^\n]{{0,200}}?{_READS_STDIN}"""
        ),
    ),
)
_RULES_OF_KEYWORD = {
    keyword: [rule for rule in RULES if keyword in rule.keywords]
    for rule in RULES
    for keyword in rule.keywords
}

_PRIVATE_KEY_KEYWORDS = ("--begin", "- begin ssh2", "private-lines: ")
_PRIVATE_KEY = pattern(
    r"-[- ]BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?[- ]----|Private-Lines: \d+"
)
_BODY_ON_SAME_LINE = pattern(r"[ ,|]?([\w+/=]{16,}+(?:[ ,|](?:[\w+/=]{16,}+|[\w+/=]++(?= ?--)))*+)")
_END_OF_HEADER = pattern(r"""[ \t"',+\\]{0,8}+\r*+\n""")

# Go's MySQL driver has no scheme to look for: user:password@tcp(host)/database.
_GO_ADDRESS_KEYWORD = "@tcp("
_GO_ACCOUNT = pattern(r"""(?<![\w.:/-])[\w.-]++:([^\s"'\\\0]++)\Z""")

KEYWORDS = dict.fromkeys([*_RULES_OF_KEYWORD, *_PRIVATE_KEY_KEYWORDS, _GO_ADDRESS_KEYWORD])


def find_at_keyword(text: str, keyword: str, start: int) -> Iterator[Secret | NextLine]:
    if keyword in _PRIVATE_KEY_KEYWORDS:
        return _find_private_key(text, start)
    if keyword == _GO_ADDRESS_KEYWORD:
        return _find_go_password(text, start)
    return _find_by_rule(text, keyword, start)


def _find_by_rule(text: str, keyword: str, start: int) -> Iterator[Secret]:
    for rule in _RULES_OF_KEYWORD[keyword]:
        match = rule.pattern.match(text, start)
        if not match or is_placeholder(match[1]):
            continue
        if not rule.random_only or looks_random(match[1]):
            yield Secret(*match.span(1), rule.kind)


def _find_go_password(text: str, start: int) -> Iterator[Secret]:
    account = _GO_ACCOUNT.search(text, max(0, start - 160), start)
    if account and not is_placeholder(account[1]):
        yield Secret(*account.span(1), "password")


def _find_private_key(text: str, start: int) -> Iterator[Secret | NextLine]:
    """The body of a PEM or PuTTY key. Its first and last lines stay, to say what it was."""
    if not (header := _PRIVATE_KEY.match(text, start)):
        return
    if body := _BODY_ON_SAME_LINE.match(text, header.end()):
        yield Secret(*body.span(1), "private_key", by_form=True)
    elif line_end := _END_OF_HEADER.match(text, header.end()):
        yield NextLine(line_end.end(), multiline.private_key)
