"""Find the value assigned to a strong name, such as `DB_PASSWORD`. It is always a secret.

The only exceptions are the exact forms in this module. How a value looks is never one.
"""

import re
from functools import cache

from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import Secret
from nexuscore.redaction.syntax import QUOTE, VALUE_PREFIX

_NAME = r"[A-Za-z_][\w.-]*+"
_NO_VALUE = pattern(
    rf"""(?x) | (?i: null | none | nil | undefined | true | false | yes | no
                   | \(?(?:unset|not\ set|empty)\)? )
    # References
    | \$[A-Z]{{3,}}+(?:_[A-Z0-9]++)*+ | \$\d | \$\([A-Z_]{{3,}}+\) | \$\([a-z]{{2,}}+\ .*
    | \$(?:env:)?(?i:[a-z_]*(?:pass|secret|token|key)[a-z_]*)
    | \$\{{{_NAME}(?::?[-?][^}}]*+)?\}} | \$?\{{\{{\ ?[\w.\ |"'()-]{{3,}}+\}}\}}
    | [#%]?\{{[a-z_]{{3,}}+[\w.]*+\}} | %[A-Z_]{{3,}}+% | %(?:\(\w++\))?[sr]
    | (?:op://|arn:aws:|projects/[\w-]++/secrets/).* | !vault
    # Markers
    | (?:\w{{0,8}}[-_])?(?:[*•]{{3,}}+|\.\.\.|…)\w{{0,4}} | [xX]{{4,}}+ | your[-_][\w-]*here
    | <(?:[a-z]{{3,}}+[a-z\ _-]*+|[A-Z_]{{3,}}+)> | \0.*
    | [<\[(]?(?i:redacted|filtered|hidden|masked|sensitive(?:\ value)?)[>\])]?
    """
)
_WORDS = r"[a-z_]{2,}+(?:[A-Z][a-z]++)*+"
_PATH = rf"(?:{_WORDS}|[A-Z][a-z]{{2,}}+(?:[A-Z][a-z]++)*+)(?:(?:\??\.|::|->)[A-Za-z_]\w*+)*+"
# Unquoted, and so possibly source code: a reference with spaces in it, a call, a type, a variable.
_CODE = pattern(
    rf"""(?x) \$?\{{\{{\ [\w.] | \$\([a-z]{{2,}}+\  | <[a-z]++(?:\ [a-z']++)++> | None\)
    | (?:(?:await|new|not)\ )?(?:{_PATH}|ENV|base64\.\w++|z\.[a-z]++)!?
      (?: \(\)(?![^\s,;)\]}}.\\"'?]) | [(\[]\\*+["'][\w\ :./-]{{3,}}+\\*+["'] | \[:[a-z_]{{3,}}+\]
        | \((?:{_WORDS}(?:\.\w++)*+|\d\d)(?:\)(?![^\s,;).\\"'])|,\ |=) | \((?=\r*+$) )
    | (?: &?str | [Ss]tring | bytes | Secret(?:Str)? | Optional\[\w++\]
        | (?:self|this|args|opts|options|config|cfg|settings|process\.env|secrets|var)\.[\w.]++!?
      ) (?![^\s,;)}}=\\"\u2000-\U0010ffff])
    | (?:\w++\.)*+[a-z_]*(?i:password|passphrase|secret|token|key)(?=[,)](?![^\s,)\\"])|\ or\ )
    | (?:\w++\.)++[a-z_]*(?:password|passphrase|secret|token|key)(?![^\s;\\"\u2000-\U0010ffff])
    """
)
_AFTER_QUOTE = r"(?![^\s,;:.)\]}>/\\\0\"'&\u2000-\U0010ffff])"
_REST_OF_LINE = pattern(r"[^\r\n\"\\\0#=:(]{0,200}[^\s\"\\\0#=:(](?=[ \r]*+(?:#|\n|\Z))")
# It follows a marker or a reference without a space.
_JAPANESE_TEXT = pattern(r"(?<=[*}>])[\u3000-\uffff].*")
_ENDS_VALUE = pattern(r"""\S{0,5}(?!\S)|\\++[nrt"]|[,;)\]}"']""")
_QUOTE = pattern(QUOTE)
_CLOSERS = {")": "(", "]": "[", "}": "{"}
_LINE_REACH = 2048


def is_no_value(value: str) -> bool:
    return bool(_NO_VALUE.fullmatch(value[:256]))


def assigned_value(
    text: str, start: int, kind: str, *, name_start: int, may_have_spaces: bool = False
) -> Secret | None:
    """The value at `start`: up to its closing quote, white space, or its string's separator."""
    before = text[max(0, name_start - _LINE_REACH) : name_start].rpartition("\n")[2]
    is_quoted_name = bool(_QUOTE.search(text, name_start, start))
    if before.endswith("${") and text.startswith(("-}", "?"), start):
        return None
    if prefix := VALUE_PREFIX.match(text, start):
        quote = prefix["quote"]
        # In {"prompt": "Password:", "n": 1} the quote closes the string that holds the name.
        if not is_quoted_name and before.count(quote) % 2 and _closes(quote).match(text, start):
            return None
        inside = _quoted(quote).match(text, prefix.end())
        # A password can begin with two quotes.
        if inside and (inside[0] or _ENDS_VALUE.match(text, inside.end() + len(quote))):
            return None if is_no_value(inside[0]) else Secret(*inside.span(), kind)
    if _CODE.match(text, start) or (is_quoted_name and text.startswith(("{", "["), start)):
        return None
    end = _unquoted_end(text, start, before, is_quoted_name=is_quoted_name)
    # In `self.password = password`, the value is a variable of the same name.
    is_variable = text.endswith(f"{text[start:end]} = ", 0, start)
    if is_variable or is_no_value(_JAPANESE_TEXT.sub("", text[start:end])):
        return None
    if may_have_spaces and (rest := _REST_OF_LINE.match(text, start)):
        end = max(end, rest.end())
    return Secret(start, end, kind)


def _unquoted_end(text: str, start: int, before: str, *, is_quoted_name: bool) -> int:
    quotes = tuple(quote for quote in ('\\"', '"', "'", "`") if quote in before)
    if is_quoted_name:
        stops = ",}"
    elif before.endswith(("?", "&", "&amp;", "\\u0026")):
        stops = "&"
    else:
        stops = ";" if "=" in before and before.rstrip(" ").endswith(";") else ""
    match = _unquoted(quotes, stops).match(text, start)
    assert match
    end = match.end()
    # Punctuation that belongs to the list or the call around the value stays.
    while end > start + 1 and (opener := _CLOSERS.get(text[end - 1], text[end - 1])):
        in_list = opener in ",;" and any(bracket in before for bracket in "([{=")
        closes_outer = opener in before and opener not in text[start:end]
        if not (in_list or (text[end - 1] in _CLOSERS and closes_outer)):
            break
        end -= 1
    return end


@cache
def _unquoted(enclosing_quotes: tuple[str, ...], stops: str) -> re.Pattern[str]:
    ends = [_closes(quote).pattern for quote in enclosing_quotes]
    if enclosing_quotes:
        ends.append(r"\\++[nrt]" if '\\"' in enclosing_quotes else r"\\[nrt]")
    unit = r"\\\S|\S" if enclosing_quotes else r"\S"
    ends += map(re.escape, stops)
    return re.compile(rf"(?:(?!{'|'.join(ends) or '(?!)'})(?:{unit}))*+")


@cache
def _closes(quote: str) -> re.Pattern[str]:
    return re.compile(re.escape(quote) + _AFTER_QUOTE)


@cache
def _quoted(quote: str) -> re.Pattern[str]:
    """The content of a string, which ends at the first quote that no more of the value follows."""
    closing = _closes({"「": "」", "“": "”"}.get(quote, quote)).pattern
    # Inside another string, the value's own escapes have more backslashes than its quotes have.
    escape = re.escape(quote[:-1] * 2 + "\\") + "." if quote.endswith('"') else r"\\."
    return re.compile(
        rf"(?:(?!{closing})(?:{escape}|.)){{0,8192}}+(?={closing})|[^\n]{{0,256}}?(?={closing})"
    )
