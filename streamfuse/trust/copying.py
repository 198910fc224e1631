"""Finds copiers: sources that are nearly always with an earlier one when it is in the wrong."""

from streamfuse.model.jit import kernel
from streamfuse.trust.records import NOBODY, SUSPECTS, Record, Table

COPYING = 0.9
"""The share of its errors that a source must share with one other to be called its copier."""
LEAST_CHANCES = 8.0
"""Errors that must be seen before anyone is called a copier."""
CLEARED = 0.8
MEMORY = 200.0


@kernel
def _shared_rate(suspect: Record) -> float:
    return float(suspect.shared / suspect.chances) if suspect.chances > LEAST_CHANCES else 0.0


@kernel
def is_suspect(source: Record, other: int) -> bool:
    for slot in range(SUSPECTS):
        if source.suspects[slot].source == other:
            return other != NOBODY
    return False


@kernel
def witness(source: Record, other: int, same: bool, doubt: float) -> None:
    """Note whether `other` said the same as a report of `source` that is wrong with chance `doubt`."""
    for slot in range(SUSPECTS):
        suspect = source.suspects[slot]
        if suspect.source == other:
            keep = 1 - doubt / MEMORY
            suspect.chances = suspect.chances * keep + doubt
            suspect.shared = suspect.shared * keep + doubt * same


@kernel
def suspect_of(source: Record, other: int, doubt: float) -> None:
    """Start to watch `other`, in place of a suspect that has been cleared."""
    weakest, lowest = NOBODY, CLEARED
    for slot in range(SUSPECTS):
        suspect = source.suspects[slot]
        if suspect.source == other:
            return
        rate = -1.0 if suspect.source == NOBODY else suspect.shared / (suspect.chances + 1e-9)
        if rate < lowest:
            weakest, lowest = slot, rate
    if weakest != NOBODY:
        suspect = source.suspects[weakest]
        suspect.source, suspect.shared, suspect.chances = other, doubt, doubt


@kernel
def name_origin(sources: Table, copier: int) -> None:
    """Set whom a source copies, its family, and how much its word adds to theirs."""
    source = sources[copier]
    if source.is_grouped:
        return
    origin, rate = NOBODY, COPYING
    for slot in range(SUSPECTS):
        suspect = source.suspects[slot]
        if _shared_rate(suspect) > rate and sources[suspect.source].copies != copier:
            origin, rate = suspect.source, _shared_rate(suspect)
    source.copies = origin
    source.family = copier if origin == NOBODY else sources[origin].family
    source.independence = max(0.0, 1 - 1.2 * (rate - COPYING) / (1 - COPYING))
    if origin != NOBODY:
        source.has_family = sources[origin].has_family = True
