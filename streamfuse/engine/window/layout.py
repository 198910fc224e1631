"""The records of a window, and the bundles of arrays that kernels pass around.

An entity has one voice for each source that reports on it. A voice holds that source's last few changed
reports, whose `update` fields are its mapping vector O. The updates are Z.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.model.mapping import Floats, Lattice, new_lattice
from streamfuse.model.order import Order
from streamfuse.model.values import Chain, new_chain
from streamfuse.trust.records import Record, Table

HELD_REPORTS = 4
"""By each voice. Repeats of a value take no room."""
LIVE_REPORTS = 2
"""A voice's newest reports, whose mappings may still move."""
MOST_UPDATES = 24
"""A window grows toward this while its slowest source lags that far."""
BACKERS = 5
ALTERNATIVES = 3

EXPIRED = -1
"""As a mapping: the report is about an update older than the window."""
UNMAPPED = -2
"""As a mapping: the report backs no update."""

OK, UNCONFIRMED, DISPUTED, STALE, UNPUBLISHED = range(5)
NO_LABEL = -1.0

REPORT = np.dtype(
    [
        ("time", "f8"),
        ("until", "f8"),  # when the value was last repeated
        ("value", "f8"),  # a number, or a label's id
        ("update", "i1"),
        ("is_settled", "?"),  # its source has learned from it
        ("is_judged", "?"),  # by a known truth
        ("is_copy", "?"),
    ]
)

VOICE = np.dtype(
    [
        ("heard", "f8"),
        ("passed", "f8"),  # the time of the update of its last settled report
        ("source", "i4"),
        ("change", "f4"),  # the typical size of its changes
        ("interval", "f4"),  # the typical time between them
        ("beat", "f4"),  # the typical time between its reports, repeats included
        ("beat_spread", "f4"),
        ("round_width", "f4"),  # reports this near in time are of one polling round
        ("patience", "f4"),  # how long it may be quiet before it is silent
        ("offset", "f4"),  # its mean error on this entity
        ("offset_spread", "f4"),
        ("roughness", "f4"),  # its variance on this entity, as a share of that on all
        ("bias", "f4"),  # the part of that which is taken off its reports
        ("tolerance", "f4"),  # how far its value may be from another and still agree
        ("credit", "f4"),  # the chance that its label is the fixed fact, as its source's totals have it
        ("held", "u1"),
        ("changes", "u1"),
        ("beats", "u1"),
        ("offsets", "u1"),
        ("contradictions", "u1"),  # repeats in a row that the others have left behind
        ("unanswered", "u1"),  # confirmed updates since it was last heard
        ("is_anchored", "?"),  # its offset comes from known truths
    ]
)

UPDATE = np.dtype(
    [
        ("time", "f8"),
        ("first_seen", "f8"),
        ("value", "f8"),
        ("reading", "f8"),  # what its own reports say; for labels, the runner-up
        ("kept_value", "f8"),  # with kept_weight, the vote of reports that their voices no longer hold
        ("kept_weight", "f4"),
        ("blur", "f4"),  # how unsure its time is
        ("belief", "f4"),  # the chance that it happened
        ("lone_belief", "f4"),  # the same, while a single source backs it
        ("precision", "f4"),  # of the reading: zero where all its reports are doubted
        ("variance", "f4"),  # of the value
        ("confidence", "f4"),  # that a label is right, or that a number is exactly right
        ("rival_confidence", "f4"),
        ("author", "i2"),  # the voice that proposed it
        ("backers", "u1"),
        ("is_jump", "?"),  # its step is out of all proportion, but most sources made it
        ("is_known", "?"),  # a known truth maps to it
        ("is_reviewed", "?"),  # the attribute has learned from it
    ]
)

BLOCK = np.dtype([("start", "i8"), ("count", "i4"), ("room", "i4")])
PUBLISHED = np.dtype([("value", "f8"), ("sureness", "f4"), ("status", "i1"), ("has_value", "?")], align=True)

ENTITY = np.dtype(
    [
        ("voices", BLOCK),
        ("updates", BLOCK),
        ("time", "f8"),  # of its newest report
        ("shown_time", "f8"),  # the time that its fused value bears
        ("reports", "i8"),
        ("decimals", "f8"),  # a power of ten: its numbers are published to a thousandth of its scale
        ("published", PUBLISHED),
        ("attribute", "i4"),
        ("scale", "f4"),  # the typical change in a source's reports
        ("pace", "f4"),  # the typical time between such changes
        ("rate", "f4"),  # of true updates, a second
        ("step", "f4"),  # the spread of true steps, in scales
        ("drift", "f4"),  # their mean
        ("drift_total", "f4"),
        ("drift_weight", "f4"),
        ("unseen", "f4"),  # the chance that the truth has changed and no source has said so yet
        ("unbacked", "f4"),  # the chance that a real update gets no second report
        ("disunity", "f4"),  # its sources' typical bias, in scales: the one that they share may be as large
        ("horizon", "f4"),  # how long most sources take to report an update
        ("reach", "f4"),  # how long the slowest takes
        ("least_delay", "f4"),
        ("patience", "f4"),  # how long all may be quiet before the value is stale
        ("survey_in", "i4"),
        ("voters", "i4"),  # its sources, less shadows and known truths
        ("judge", "u1"),  # of a fixed fact's reports: the consensus or a known truth
        ("classes", "u1"),  # how many its attribute had then
        ("is_credited", "?"),  # its sources' totals hold that judgement
        ("is_alive", "?"),
        ("is_tracked", "?"),  # its scale and pace are known; until then it rests on one update
        ("is_fixed", "?"),  # a fixed fact is known
        ("has_slid", "?"),  # the window has dropped updates
        ("is_stale", "?"),
        ("is_touched", "?"),
    ],
    align=True,
)

VOTE = np.dtype(
    [
        ("value", "f8"),
        ("level", "f8"),  # the number without its bias, in scales from the prior
        ("time", "f8"),
        ("share", "f8"),  # one, less for each of a family
        ("variance", "f8"),
        ("right", "f8"),
        ("risk", "f8"),  # the square of its typical error
        ("stale", "f8"),  # zero for a report mapped to the update; otherwise it only still holds
        ("exact_gain", "f8"),
        ("agreement", "f8"),  # with the verdict
        ("voice", "i4"),
        ("slot", "i4"),
        ("candidate", "i4"),
        ("source", "i4"),
    ],
    align=True,
)

CANDIDATE = np.dtype(
    [*((name, "f8") for name in ("label", "backers", "score", "belief")), ("class_index", "i8")]
)

RANKED = np.dtype([("id", "i4"), ("thousandths", "i4")])
ANSWER = np.dtype(
    [
        *((name, "f8") for name in ("value", "low", "high", "confidence", "time", "since")),
        ("alternatives", RANKED, (ALTERNATIVES,)),
        ("backers", RANKED, (BACKERS,)),
        ("entity", "i4"),
        ("attribute", "i4"),
        ("status", "i1"),
        ("has_value", "?"),
        ("is_label", "?"),
    ],
    align=True,
)

COUNTERS = ("duplicates", "late", "evictions", "alignments", "updates_created")
LEDGER = np.dtype(
    [(name, "i8") for name in (*COUNTERS, "voices_used", "updates_used", "touched", "answers")]
    + [("open_time", "f8"), ("newest_time", "f8")]
)


class Window(NamedTuple):
    """One entity's records, with the shared ones that it needs."""

    entity: Record
    attribute: Record
    ledger: Record
    voices: Table
    reports: Table
    updates: Table
    sources: Table
    labels: Table
    confusions: Table


class Ballot(NamedTuple):
    """Scratch space for the votes on one update."""

    votes: Table
    keys: Floats
    weights: Floats
    order: Order
    candidates: Table


class Scratch(NamedTuple):
    ballot: Ballot
    lattice: Lattice
    chain: Chain


def new_scratch(most_voices: int) -> Scratch:
    size = most_voices + 16
    ballot = Ballot(
        np.zeros(size, VOTE),
        np.zeros(size),
        np.zeros(size),
        np.zeros(size, np.int64),
        np.zeros(size, CANDIDATE),
    )
    return Scratch(ballot, new_lattice(LIVE_REPORTS, MOST_UPDATES), new_chain(MOST_UPDATES))
