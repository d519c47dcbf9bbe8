"""Tells letters and digits in no order from a name, such as `getUserById2` or `gpt4o-mini`."""

from __future__ import annotations

import base64
import re
from itertools import pairwise
from operator import ne

SHORTEST_JUMBLE = 10
# By chance, two random values may begin or end alike.
_SHORTEST_DIFFERENCE = 8
_LEAST_NOISE_OF_EACH = 0.12
_LEAST_NOISE_OF_BOTH = 0.28

# Each letter with those that often follow it. These are 96% of the pairs in words of English and
# of code, and 45% of random ones.
_FOLLOWERS = """
a:bcdfgiklmnprstuvwxy b:aceijlorsuy c:acehiklmorstu d:abdefilnorstu e:abcdefgiklmnopqrstvwxy
f:aefilorstu g:aehilnorsu h:aeiort i:abcdefglmnoprstvxz j:u k:eilsw l:acdeilnopstuy m:abdeimopstu
n:acdefgiklnopstuvy o:abcdfgiklmnoprstuvw p:adefhiloprstuy q:u r:abcdefgiklmnoprstuvwy
s:acdefghiklmnoprstuwy t:abcdefhilmnoprstuwy u:abcdefgilmnoprst v:aeio w:aehinors x:ceipt
y:einpst z:e
"""
_USUAL_PAIRS = {(each[0], follower) for each in _FOLLOWERS.split() for follower in each[2:]}
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LETTER_MEETS_DIGIT = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_NO_VOWEL = re.compile(r"^[^aeiouy]+$|[^aeiouy]{4}")


def both_jumbled(old: str, new: str) -> bool:
    """They are of one length. What they share at either end, such as `cus_`, does not count."""
    differing = [index for index, differs in enumerate(map(ne, old, new)) if differs]
    if len(old) < SHORTEST_JUMBLE or not differing:
        return False
    start, end = differing[0], differing[-1] + 1
    if end - start < _SHORTEST_DIFFERENCE or len(differing) < 0.65 * (end - start):
        return False
    noise = [_noise(value[start:end]) for value in (old, new)]
    is_noise = min(noise) >= _LEAST_NOISE_OF_EACH and sum(noise) / 2 >= _LEAST_NOISE_OF_BOTH
    return is_noise and not all(map(_is_encoded_text, (old, new)))


def _noise(value: str) -> float:
    """How many signs it has, for each character, that it is not made of words and numbers."""
    pieces = [piece.lower() for piece in _PIECE.findall(value)]
    odd_pairs = sum(pair not in _USUAL_PAIRS for piece in pieces for pair in pairwise(piece))
    odd_pieces = sum(len(piece) < 3 or bool(_NO_VOWEL.search(piece)) for piece in pieces)
    meetings = len(_LETTER_MEETS_DIGIT.findall(value))
    joints = value.count("-") + value.count("_")  # Names have more of these than chance gives.
    return (odd_pairs + (odd_pieces + meetings - joints) / 2) / len(value)


def _is_encoded_text(value: str) -> bool:
    decoded = base64.urlsafe_b64decode(value[: len(value) // 4 * 4])
    return re.fullmatch(rb"[\s -~]+", decoded) is not None
