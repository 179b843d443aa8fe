"""Tells generated text from words, names and versions."""

import re
from itertools import pairwise

HEX = re.compile(r"[0-9a-f]+|[0-9A-F]+")
UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

# Each letter with those that commonly follow it in English and in source code.
_FOLLOWERS = """
    a:bcdgiklmnprstuvwy b:aeijlorsuy c:acehiklorstu d:adeilorsu e:acdefglmnopqrstvwxy
    f:aefilorsu g:ehilnrsu h:aeio i:abcdefglmnoprstvxz k:eis l:adefilostuy m:abeimopsu
    n:acdefgiklnostuv o:bcdfgiklmnoprstuvw p:aeiloprstuy q:u r:acdefgikmnorstuy
    s:acehilopstuy t:acdefhilmoprstuy u:abcefilmnprst v:aei w:aehinor x:ceipt y:pst z:e
"""
_COMMON_PAIRS = frozenset(
    (pair[0], pair[1])
    for entry in _FOLLOWERS.split()
    for lower in (entry[0] + follower for follower in entry[2:])
    for pair in (lower, lower.title(), lower.upper())
)
_PIECE = re.compile(r"[0-9]*+[A-Za-z][A-Za-z0-9]*+")
_NUMBER = re.compile(r"[0-9]{2,}")
_SAMPLE_LENGTH = 96


def looks_random(text: str, *, common_share: float = 0.55) -> bool:
    """Whether most neighbouring characters are pairs that words seldom have.

    About a fifth of the pairs in a random key are common ones, against nine tenths in a name.
    Punctuation and the inside of numbers say nothing either way.
    """
    pieces = _PIECE.findall(_NUMBER.sub("0", text[:_SAMPLE_LENGTH]))
    pairs = [pair for piece in pieces for pair in pairwise(piece)]
    common = sum(map(_COMMON_PAIRS.__contains__, pairs))
    return len(pairs) >= 4 and common < common_share * len(pairs)


def mixes_cases(text: str) -> bool:
    return text != text.lower() and text != text.upper()
