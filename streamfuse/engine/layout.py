"""The records of an entity, and the bundle of them that kernels pass around.

An entity has one *stream* for each source that reports on it. A stream holds that source's last few changed
reports, whose `update` fields are its mapping vector O. The entity's `updates` are the window on Z.
"""

from typing import Any, NamedTuple

import numpy as np

from streamfuse.model.jit import Record, Table
from streamfuse.model.mapping import Floats
from streamfuse.sources.means import USUAL
from streamfuse.sources.records import ESTIMATORS, FACT_CLASSES

HELD_REPORTS = 4
"""By each stream, the newest first. Repeats of a value take no room."""
LIVE_REPORTS = 2
"""A stream's newest reports, whose mappings may still move."""
UPDATES = 16
STATES = 2 * UPDATES + 1
BACKERS, ALTERNATIVES = 5, 3
CLOCK_SOURCES = 9
"""The last so many sources to speak set the clock that all entities share."""

NO_ESTIMATE = -1.0
UNMAPPED = 0
"""In place of an update's serial number: the report backs none."""
OK, UNCONFIRMED, DISPUTED, STALE, UNPUBLISHED = range(5)
COUNTED, OUTLIER, LEFT_BEHIND, STUCK, SILENT, SHADOW, WITHDRAWN = range(7)
"""A stream's standing."""

REPORT = np.dtype(
    [
        ("time", "f8"),  # as its source stamped it
        ("until", "f8"),  # when the value was last repeated
        ("value", "c16"),
        ("weight", "f4"),  # what it adds to its update's sums
        ("time_weight", "f4"),
        ("update", "u2"),
    ]
)

OFFSET = np.dtype([("mean", "c8"), ("variation", "f4"), ("samples", "u1")])

STREAM = np.dtype(
    [
        ("source", "i4"),
        ("older", "i4"),  # the stream that was heard before it
        # On the entity's clock:
        ("heard", "f8"),
        ("joined", "f8"),
        ("claimed", "f8"),  # since when its value has been outside the fence
        ("activity", "f8"),  # the entity's, when it was last heard
        (
            "leapt_from",
            "f8",
        ),  # the stamp before its last long gap, or the newest to have come from inside that
        ("skew", "f8"),  # how far its own clock is ahead
        ("behind", "f4"),  # how far its last report was behind the entity's clock
        ("share", "f4"),  # of one voice, which a family shares
        ("weight", "f4"),  # in the value; for a fixed label, the chance that it is right
        ("credit", "f4"),  # what its source's record holds for this fixed fact
        ("dissent", "f4"),  # how far it has departed from a close majority, until that is followed or not
        ("bias", "c8"),  # what is taken off its reports to bring them in line with the others
        ("offset", OFFSET),
        ("beat", USUAL),
        ("change", USUAL),
        ("interval", USUAL),  # between its changes
        ("settled", "u2"),  # the update of its last report that is mapped for good
        ("held", "u1"),
        ("repeats", "u1"),
        ("overtaken", "u1"),  # reports in a row from inside that gap
        ("since_leap", "u1"),  # its reports since that gap
        ("standing", "u1"),
        ("is_claim", "?"),  # it left the fence by a change of its own, and was not left behind
        ("has_agreed", "?"),  # its last value was close to the centre
        ("has_repeated", "?"),
        ("reports", REPORT, (HELD_REPORTS,)),
    ]
)

UPDATE = np.dtype(
    [
        ("time", "f8"),
        ("first_seen", "f8"),
        ("value", "c16"),  # the weighted mean of its reports; for labels, the leader and its rival
        ("weight", "f4"),  # their precision in scales, or the leader's log odds
        ("rival_weight", "f4"),
        ("time_weight", "f4"),  # the precision of its time, in paces
        ("confidence", "f4"),  # that the leading label is right
        ("belief", "f4"),  # the chance that it happened
        ("serial", "u2"),
        ("backers", "u2"),
        ("authors", "u2"),  # its backers' places, XORed: the place of the only one, if one is left
    ]
)

PUBLISHED = np.dtype([("value", "c16"), ("sureness", "f4"), ("status", "i1"), ("has_value", "?")], align=True)

ENTITY = np.dtype(
    [
        ("start", "i8"),  # of its block of streams
        ("streams", "i4"),
        ("room", "i4"),
        ("newest", "i4"),  # the stream that was heard last
        ("truth", "i4"),  # the stream of its known truths
        ("attribute", "i4"),
        ("past_start", "i4"),  # of its block of moments
        ("past_length", "u2"),
        ("past_room", "u2"),
        (
            "taught_offset",
            "f4",
        ),  # what known truths say to add to its value, beyond its attribute's correction
        ("reports", "i8"),
        ("turns", "i8"),  # the reports that have moved it on
        ("time", "f8"),  # its clock: that of its newest report, less any skew
        ("activity", "f8"),  # the same, but a lull counts as one beat at most
        ("shown_time", "f8"),  # the time that its fused value bears
        ("value", "c16"),
        ("estimates", "c16", (len(ESTIMATORS),)),
        ("earlier", "c16", (len(ESTIMATORS),)),  # the estimates, as they stood about a beat ago
        ("earlier_until", "f8"),
        ("poll_mean", "c16"),
        ("split_at", "f8"),  # since when the window and the poll have named their present labels
        ("poll_variance", "f4"),  # in squared spreads
        (
            "window_variance",
            "f4",
        ),  # in squared scales; for a label, the chance that it is wrong; or NO_ESTIMATE
        ("unmapped_news", "f4"),  # the chance of a newer update, where the best mapping did not create it
        # Medians over its sources:
        ("beat", "f8"),
        ("scale", "f8"),
        ("pace", "f8"),
        ("usual_offset", "c8"),
        ("least_beat", "f4"),
        ("least_delay", "f4"),
        ("first_wait", "f4"),  # how long an update waits for its first report, beyond that source's delay
        ("first_lag", "f4"),  # the same, with the delay
        ("patience", "f4"),  # how long all may be quiet before the value is stale
        ("log_motion", "f4"),  # added to the attribute's
        ("motion_weight", "f4"),
        ("drift", "c8"),  # the mean of its true steps
        ("steps", "u1"),
        ("spread", USUAL),
        ("published", PUBLISHED),
        ("precision", "f4"),  # of a fixed number, in scales
        ("confidence", "f4"),  # that a fixed label is right, or that a fixed number is exact
        ("judge", "u1"),  # of a fixed fact's reports: the consensus or a known truth
        ("classes", "u1"),  # how many its attribute had then
        ("is_credited", "?"),  # its sources' records hold that judgement
        ("is_alive", "?"),
        ("has_value", "?"),
        ("has_fraction", "?"),  # not all its reports have been whole numbers
        ("is_known", "?"),  # a known truth stands in place of its value
        (
            "carried",
            "i1",
        ),  # if its window was rebuilt: the status of the record that stands until its next report
        ("is_stale", "?"),
        ("is_touched", "?"),
        ("serial", "u2"),
        ("length", "i4"),
        ("updates", UPDATE, (UPDATES,)),
    ],
    align=True,
)

ROW_SOURCES, MOMENT_SOURCES = 8, 48
"""A moment keeps the sources that were heard last, in as many rows as they need."""


def _what_was_said(sources: int) -> list[Any]:
    """Labels are fingerprints. Numbers that were said or shown are offsets from `value`."""
    return [
        ("time", "f8"),
        ("value", "f8"),  # the plain one, before any correction
        ("shown", "f4"),
        *((name, "f4") for name in ("sureness", "shown_sureness")),  # half of an interval, or a confidence
        *((name, "f4") for name in ("unit", "scale", "trend")),
        ("source", "u4", (sources,)),  # the hashes of their names
        ("said", "f4", (sources,)),
        ("voice", "u1", (sources,)),
        ("age", "u1", (sources,)),  # how long each had held its value, in AGE_STEPS
        ("count", "u1"),
    ]


MOMENT = np.dtype(
    [
        *_what_was_said(ROW_SOURCES),
        ("exact_for", "f4"),  # seconds until the first moment after it that was thinned out
        ("blur", "f4"),  # how far the value went from this one in those moments
    ]
)
EXAMPLE = np.dtype([*_what_was_said(MOMENT_SOURCES), ("entity", "i4"), ("stamp", "f8"), ("truth", "f8")])
"""`stamp` is the truth's own time. Without a `truth`, it withdraws that."""

VOTE = np.dtype(
    [
        ("offset", "c16"),  # from the entity's standing value; for a label, the label
        ("share", "f8"),
        ("distance", "f8"),  # from the centre
        ("weight", "f8"),
        ("stream", "i8"),
        ("candidate", "i8"),
    ]
)

CANDIDATE = np.dtype(
    [*((name, "f8") for name in ("label", "backers", "score", "belief")), ("class_index", "i8")]
)

RANKED = np.dtype([("id", "i4"), ("thousandths", "i4")])
ANSWER = np.dtype(
    [
        ("value", "c16"),
        *((name, "f8") for name in ("low", "high", "confidence", "time", "since")),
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

WORK = np.dtype(
    [
        # The fields of a `model.mapping.Lattice`:
        *((name, "f8", (LIVE_REPORTS, STATES)) for name in ("arrive", "again")),
        *((name, "f8", (STATES,)) for name in ("skip", "trail")),
        ("advance", "f8", (0,)),
        *((name, "f8", (LIVE_REPORTS + 1, STATES)) for name in ("best", "total")),
        ("path", "i8", (LIVE_REPORTS,)),
        ("is_junk", "u1", (LIVE_REPORTS, STATES)),  # that is the likelier reason for `again`
        # The fields of a `model.values.Chain`:
        *((name, "c16", (UPDATES,)) for name in ("reading", "drift", "mean")),
        *((name, "f8", (UPDATES,)) for name in ("precision", "step_variance", "variance")),
        ("blur", "f8", (UPDATES,)),  # the deviation of each update's time
        ("voters", "i8"),
        ("candidates", "i8"),
        ("centre", "c16"),  # of the fence
        ("radius", "f8"),
        ("plain_sureness", "f8"),  # of the answer that was read last, before truths bore on it
        ("answer", ANSWER),
    ],
    align=True,
)

COUNTERS = ("duplicates", "late", "evictions", "alignments", "updates_created", "truths_too_late")
SPEAKER = np.dtype([("name_hash", "i8"), ("turn", "i8"), ("time", "f8")])
LEDGER = np.dtype(
    [
        *((name, "i8") for name in (*COUNTERS, "streams_used", "touched", "answers", "turn", "last_speaker")),
        *((name, "i8") for name in ("examples", "pasts", "past_rooms", "moments_used", "is_refit_due")),
        ("open_time", "f8"),  # of the reports whose changes have yet to be published
        ("newest_time", "f8"),
        ("speakers", SPEAKER, (CLOCK_SOURCES,)),
    ]
)


class Scene(NamedTuple):
    """One entity's records, the shared ones that it needs, and scratch space."""

    entity: Record
    attribute: Record
    ledger: Record
    work: Record
    streams: Table
    past: Table
    sources: Table
    labels: Table
    confusions: Table
    votes: Table
    candidates: Table
    keys: Floats
    weights: Floats


class Scratch(NamedTuple):
    work: Table
    votes: Table
    candidates: Table
    keys: Floats
    weights: Floats


def new_scratch(most_streams: int) -> Scratch:
    size, work = most_streams + FACT_CLASSES + 1, np.zeros(1, WORK)
    work["skip"] = work["trail"] = 1
    return Scratch(work, np.zeros(size, VOTE), np.zeros(size, CANDIDATE), np.zeros(size), np.zeros(size))
