"""How one label resembles another. What each resemblance is worth is learned elsewhere."""

import struct
from hashlib import blake2b
from typing import Any

import numpy as np

from streamfuse.model.jit import kernel

SAME, RESPELLED, ABBREVIATED, TYPO, TWO_TYPOS, UNLIKE = range(6)
WAYS = (1.0, 3.0, 10.0, 50.0, 1000.0, 1.0)
"""About how many labels resemble a given one in each way."""
LETTERS = 32
"""Longer labels can be the same or respelled, but are not searched for typos."""
SHORTEST_TYPO = 3
SPACE = ord(" ")
BOOLEANS = dict.fromkeys(("true", "on", "yes", "1"), "true") | dict.fromkeys(
    ("false", "off", "no", "0"), "false"
)

SPELLING = np.dtype(
    [("folded", "u8"), ("length", "i2"), ("may_be_short", "?"), ("letters", "u1", (LETTERS,))], align=True
)
Spelling = Any


def spell(text: str) -> bytes:
    """A SPELLING record: the text without case, spare spaces or the dots of abbreviations."""
    words = [word.rstrip(".,") or word for word in text.casefold().split()]
    plain = " ".join(words)
    folded = BOOLEANS.get(plain, plain).encode(errors="replace")
    may_be_short = len(words) > 1 or text.rstrip().endswith(".")  # "on" is not short for "open"
    digest = blake2b(folded, digest_size=8).digest()
    return struct.pack(f"=8sh?{LETTERS}s5x", digest, min(len(folded), LETTERS + 1), may_be_short, folded)


@kernel
def _edits(short: Spelling, long: Spelling) -> int:
    """1 for one letter changed, added or swapped with the next; 2 for two changed; otherwise more."""
    extra = long.length - short.length
    start = 0
    while start < short.length and short.letters[start] == long.letters[start]:
        start += 1
    wrong = 0
    for at in range(start, short.length):
        wrong += short.letters[at] != long.letters[at + extra]
    if extra:
        return 1 if wrong == 0 else 3
    swapped = (
        wrong == 2
        and short.letters[start] == long.letters[start + 1]
        and short.letters[start + 1] == long.letters[start]
    )
    return 1 if swapped else wrong


@kernel
def _abbreviates(short: Spelling, long: Spelling) -> bool:
    """Word by word: the same first letter, then some of the others in order, with every digit kept."""
    at = 0
    for position in range(long.length):
        letter = long.letters[position]
        if at < short.length and short.letters[at] == letter:
            at += 1
        elif position == 0 or letter == SPACE or long.letters[position - 1] == SPACE or 48 <= letter <= 57:
            return False
    return bool(at == short.length)


@kernel
def likeness(one: Spelling, other: Spelling) -> int:
    """For two labels that are not the same."""
    if one.folded == other.folded:
        return RESPELLED
    short, long = (one, other) if one.length <= other.length else (other, one)
    if long.length > LETTERS or short.length < 2:
        return UNLIKE
    if long.length - short.length <= 1 and short.length >= SHORTEST_TYPO:
        edits = _edits(short, long)
        if edits == 1:
            return TYPO
        if edits == 2 and short.length >= 2 * SHORTEST_TYPO:
            return TWO_TYPOS
    return ABBREVIATED if short.length < long.length and _abbreviates(short, long) else UNLIKE


@kernel
def are_one_label(one: Spelling, other: Spelling) -> bool:
    """Whether they differ only in case, in spaces, or by abbreviation."""
    short, long = (one, other) if one.length <= other.length else (other, one)
    is_shorter = short.may_be_short and short.length < long.length <= LETTERS
    return bool(one.folded == other.folded or (is_shorter and _abbreviates(short, long)))
