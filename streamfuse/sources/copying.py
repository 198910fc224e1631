"""The one test for copying: a copier is nearly always joined by one other source when it is wrong."""

from streamfuse.model.constants import COPYING, LEAST_MISTAKES, MISTAKE_MEMORY
from streamfuse.model.jit import Record, Table, kernel
from streamfuse.sources.records import NOBODY, SUSPECTS


@kernel
def witness(sources: Table, mistaken: int, other: int, is_shared: bool, evidence: float = 1.0) -> None:
    """Note whether `other` made the same mistake.

    Only earlier sources are suspected, so there are no rings.
    """
    suspects, free = sources[mistaken].suspects, NOBODY
    for slot in range(SUSPECTS):
        suspect = suspects[slot]
        if suspect.source == other:
            keep = 1 - evidence / MISTAKE_MEMORY
            suspect.mistakes, suspect.shared = (
                keep * suspect.mistakes + evidence,
                keep * suspect.shared + evidence * is_shared,
            )
            return
        if suspect.source == NOBODY or suspect.shared + 2 < COPYING * suspect.mistakes:
            free = slot
    if is_shared and free != NOBODY and other < mistaken:
        suspects[free].source, suspects[free].shared, suspects[free].mistakes = other, evidence, evidence


@kernel
def _is_copied(suspect: Record) -> bool:
    return bool(suspect.mistakes > LEAST_MISTAKES and suspect.shared > COPYING * suspect.mistakes)


@kernel
def name_origin(sources: Table, index: int) -> None:
    """Set whom a source copies, and its family."""
    source, origin = sources[index], NOBODY
    if source.is_grouped:
        return
    for slot in range(SUSPECTS):
        other = source.suspects[slot].source
        # Instances number their sources apart, so what a peer suspects could close a ring.
        if other != NOBODY and _is_copied(source.suspects[slot]) and sources[other].family != index:
            origin = other
    source.copies, source.family = origin, index if origin == NOBODY else sources[origin].family
    if origin != NOBODY:
        source.has_family = sources[source.family].has_family = True
