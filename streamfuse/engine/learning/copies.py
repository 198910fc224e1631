"""Evidence of copying in one report's company."""

from streamfuse.engine.window.layout import HELD_REPORTS, Ballot, Window
from streamfuse.model.jit import kernel
from streamfuse.trust.copying import is_suspect, name_origin, suspect_of, witness
from streamfuse.trust.records import NOBODY, Record

CONTEST = 0.2
"""A contested report counts as this much of an error."""
COPY_TIME = 0.3
"""In paces: how long after its original a copy may come."""


@kernel
def _has_said(window: Window, voice: int, report: Record) -> bool:
    """Whether a voice had this value at the time or, as numbers rarely recur by chance, just before."""
    for slot in range(window.voices[voice].held - 1, -1, -1):
        other = window.reports[voice, slot]
        if other.time <= report.time and (other.value == report.value or not window.attribute.is_numeric):
            return bool(other.value == report.value)
    return False


@kernel
def _recalls(window: Window, voice: int, time: float) -> bool:
    """Whether a voice still holds what it said just before this time."""
    width = window.voices[voice].round_width
    lead = -width if width else COPY_TIME * window.entity.pace
    return bool(window.voices[voice].held < HELD_REPORTS or window.reports[voice, 0].time <= time - lead)


@kernel
def learn_copying(window: Window, ballot: Ballot, count: int, voice: int, slot: int, wrong: float) -> None:
    """Copiers that outvote the rest never look wrong, so a contested report counts a little too."""
    report, copier = window.reports[voice, slot], window.voices[voice].source
    source, against, total, origin, origin_time = window.sources[copier], 0.0, 0.0, copier, report.time
    rough = 0
    for position in range(count):
        vote = ballot.votes[position]
        total += vote.share
        if vote.value != report.value:
            against += vote.share
            rough += vote.exact_gain < -2
        elif vote.source != NOBODY and (vote.time, vote.source) < (origin_time, origin):
            origin, origin_time = vote.source, vote.time
    if origin == copier and source.suspects[0].source == NOBODY:
        return
    doubt = wrong + CONTEST * (against > 1.5 and against > 0.35 * total)
    if window.attribute.is_numeric and rough >= max(against - 0.5, 2.0):
        doubt = 1.0  # where no other number is ever exact, neither is one that two sources share
    for position in range(count):
        vote = ballot.votes[position]
        if is_suspect(source, vote.source):
            same = vote.value == report.value or _has_said(window, vote.voice, report)
            if same or _recalls(window, vote.voice, report.time):
                witness(source, vote.source, same, doubt if same else 1.0)
    if origin != copier and doubt > 0.02:
        suspect_of(source, origin, doubt)
    name_origin(window.sources, copier)
