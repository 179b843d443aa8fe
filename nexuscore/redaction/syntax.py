"""The ways in which formats and languages join a name to its value, and write that value."""

import re
from functools import cache
from typing import NamedTuple

from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.names import Meaning

# A quotation mark as it is, escaped to any usual depth, or encoded for HTML or a URL.
QUOTE = r"""(?:\\{0,7}+["'`]|\\{1,4}+u002[27]|&quot;|&\#34;|&\#39;|&\#x27;|%22)"""
_GAP = r"[ \t\u3000]{0,40}+"

BLOCK = pattern(r"(?P<style>[|>][+-]?)?[ \t]{0,8}\r*+\n")
NEXT_VALUE = pattern(rf"[ \t+-]*+(?:{QUOTE}?\w{{0,9}}[Vv]alue{QUOTE}?{_GAP}[:=]{_GAP}|<string>)")
SCHEME = pattern(
    r"(?i)(bearer|basic|token|bot|api-?key|key|oauth|negotiate|ntlm|ssws|splunk|dpop"
    r"|geniekey|sharedkey|digest|aws4-hmac-sha256|client-id|[a-z]{2,12}-(?:auth-key|oauthtoken))"
    r"(?: {1,4}|%20|\+)(?=\S)"
)
# In an Authorization header any word can be a scheme.
ANY_SCHEME = pattern(r"([A-Za-z][\w-]{1,23}+) (?=[\w+/:.-]{16})")
# The next cookie, in a header or in a printed dictionary.
COOKIE = pattern(
    rf"(?:{QUOTE}|\[|(?:\{{|{QUOTE}, ?){QUOTE}|[^;\r\n\"'=]{{0,40}}+; ?(?:\w++; ?){{0,3}})?"
    rf"(?P<name>[\w.%$\[\]-]{{1,80}}+)(?:=|(?P<quoted>{QUOTE}: ?{QUOTE}))"
    r"(?P<value>[^\s;,\"'\\\0\]<\u2000-\U0010ffff]{0,4096}+)(?:\0++|, \d\d[\w :-]{1,30})?"
)

# What lies between the end of a name and the start of its value.
SEPARATOR = pattern(
    rf"""(?x)
    (?P<close>{QUOTE}?+) (?:[\]」】]|%5D|\*\*)?
    (?:
        # name="password" value="…"
        (?P<pair> (?:,|:\ ?\{{)?{_GAP} {QUOTE}?(?:(?:Parameter)?[Vv]alue|content){QUOTE}?
                  {_GAP}[:=]{_GAP}
                | </(?:key|name)>{_GAP}<(?:string|value)> )
        # env.PASSWORD || "…", password -> … and variable "password" {{ default = "…" }}
      | (?P<loose> \)?\ (?:\|\||\?\?|or|->|\{{\ (?:default\ =|value:))\ )
        # password: str = "…"
      | :\ [A-Za-z&][\w\[\].|\ ]{{1,24}}\ =\ (?={QUOTE})
        # Key 1: …, key……: … and Password for 'host': …
      | (?P<aside> \ \d | \.{{3,40}}+ | \ \([\w\ ]{{1,40}}+\)
                 | \ for\ (?:\w{{1,8}}\ )?\\*+'[^'\n]{{1,120}}+' ) :\ (?!\ )
        # password = …
      | (?P<assigns> {_GAP} (?: =>(?=[\s"']) | → | :=(?=\ ) | \?= | %3[DA] | \\u003d
                 | [=＝](?![=~]{{1,2}}\ |=["']\w+["'])
                 | (?P<colon>[:：])(?!:|//)(?:\*\*(?=\ ))? ) {_GAP} )
        # <password>…</password>
      | (?P<tag> (?:\ [\w:]{{1,20}}={QUOTE}[^"\n]{{0,160}}+")? > (?:<!\[CDATA\[)? )
        (?=[^<\n]{{1,4096}}+</)
        # ("password", "…") and setPassword("…")
      | (?P<comma> (?<=["']),\ ? | \( ) (?=b?{QUOTE})
      | (?P<line_end> (?:,|</key>|(?P<element>>))?\r*+\n )
        # --password …, and prose
      | (?P<space> (?:\ for\ [\w@.'-]{{1,40}}+:\ (?!\ )
                   | (?:\ for\ [\w@.'-]{{1,40}}+)?
                     (?:\ (?:is|was|provided|used|set|to|of|value)){{1,3}}:?\ )
                 | {_GAP}[|│]{_GAP}
                 | [\ \t]{{1,40}}+ | [はがを]\ ? | (?=「) )
    )"""
)
# From the end of one quoted value to the next, in a list or in Terraform's "old" -> "new".
FURTHER_VALUE = pattern(rf"{QUOTE}(?:(?P<in_list>, ?)| -> )(?={QUOTE})")

# What may come before a quoted value: a list's bracket, a wrapper type, a string prefix.
VALUE_PREFIX = pattern(
    r"(?:\[\]string\{|\[|(?:SecretStr|Secret|Some|String)\(|string\(\d+\) "
    r"|ConvertTo-SecureString (?:-String )?)?[bur@]?"
    rf"(?:(?P<escape>\\*+)\"(?P=escape)\"(?=(?P=escape)\"\w)|''(?='\w))?"
    rf"(?P<quote>{QUOTE}|[「“])"
)
_BRACKET = pattern(r"\[(?=(?:Bearer|Basic|[Tt]oken) |[\w+/=.-]{16,200}\])")
_CLOSING = {"「": "」", "“": "”"}
# After these the quotation mark closed a JSON string, as in {"prompt": "Password:", "n": 1}.
_JSON_PUNCTUATION = pattern(r"\s*+[,:}\]](?:[\s\d.,:{}\[\]-]|true|false|null)*+(?:\Z|\\*+\")")
_BARE = pattern(r"(?:[^\s\"'`\0-\x1f\u2000-\U0010ffff]|['`](?=[A-Za-z0-9]))++")
_NEXT_SETTING = pattern(
    r"[&;][A-Za-z_][\w.\[\] -]{0,40}=|,[A-Za-z_][\w.-]{0,40}[=:]"
    r"|</|<br|&(?:amp|quot);|%2[26]|%3B|\\u0026|\]\]>"
)
_TOKEN_END = pattern(r"[&;,<>]")
_TRAILING = "\\,;.:)]}>"
_SAMPLE_LENGTH = 256


class Value(NamedTuple):
    start: int
    end: int
    quoted: bool

    def sample(self, text: str) -> str:
        return text[self.start : min(self.end, self.start + _SAMPLE_LENGTH)]

    def whole_end(self, text: str) -> int:
        """The end of a value of which only the first part was read, to keep the time linear."""
        if self.quoted or self.end - self.start < _SAMPLE_LENGTH - 8:
            return self.end
        return _bare_end(text, self.start, len(text), free_form=False)


def read_value(
    text: str, unsplit: str, start: int, meaning: Meaning, *, in_element: bool = False
) -> Value | None:
    """The value that is written at `start`, without its quotation marks."""
    if in_element:
        content = text[start : text.index("<", start)].removesuffix("]]>")
        if '"' in content or "\0" in content:
            return None
        return Value(start, start + len(content), quoted=True)
    start += bool(_BRACKET.match(text, start))
    if prefix := VALUE_PREFIX.match(text, start):
        start = prefix.end()
        match = _quoted(prefix["quote"]).match(unsplit, start)
        if _JSON_PUNCTUATION.match(unsplit, start, start + _SAMPLE_LENGTH):
            return None
        if match and not match[0].startswith("-----BEGIN"):
            return None if "\0" in match[0] else Value(start, match.end(), quoted=True)
    free_form = meaning.kind in ("password", "secret")
    end = _bare_end(text, start, start + _SAMPLE_LENGTH, free_form=free_form)
    is_value = end > start and not text.startswith(("-----BEGIN", '{"', "[{"), start)
    return Value(start, end, quoted=False) if is_value else None


@cache
def _quoted(quote: str) -> re.Pattern[str]:
    """The content of a string that `quote` opened."""
    closing = re.escape(_CLOSING.get(quote, quote))
    if quote == '"':
        return re.compile(r'(?:[^"\\\n]++|\\\\"(?=\w)|\\.)*+(?=")')
    if quote.endswith('\\"'):
        # Inside another string: a quotation mark of the value's own has more backslashes.
        inner = re.escape(quote[:-1] * 2 + "\\")
        return re.compile(rf'(?:[^"\\\n]++|{inner}.|(?!{closing})\\[^"\n])*+(?={closing})')
    # Never past the end of a JSON string that this one may be in.
    return re.compile(rf'(?:(?!{closing}|[「“]|"[,:}}\]])(?:\\.|[^\\\n])){{0,1024}}+(?={closing})')


def _bare_end(text: str, start: int, limit: int, *, free_form: bool) -> int:
    if not (match := _BARE.match(text, start, limit)):
        return start
    stop = _NEXT_SETTING.search(text, start, match.end())
    end = stop.start() if stop else match.end()
    if not free_form and (stop := _TOKEN_END.search(text, start + 1, end)):
        end = stop.start()
    content = text[start:end]
    return start + len(content if content.endswith(("...", "()")) else content.rstrip(_TRAILING))
