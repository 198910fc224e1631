"""What is known of each source and each attribute, as record dtypes that kernels read and write.

Sizes of numbers are in units of each entity's scale (its typical change), so that entities of any
magnitude teach the same lessons.
"""

from typing import Any

import numpy as np

from streamfuse.model.likeness import SPELLING

Record = Any
Table = Any
"""An array of records. numpy's types cannot follow their fields."""

NOBODY = -1
SUSPECTS = 3
"""How many possible origins each source keeps, so that finding copiers is linear in sources."""
CLASSES = 32
"""An attribute's first labels get frequencies and transitions of their own."""
LISTED_STEPS = 32
FACT_CLASSES = 12
"""Fixed facts with up to this many labels get confusion matrices."""
EM, ERM = range(2)
BY_CONSENSUS, BY_TRUTH = range(2)
USUAL_ACCURACY = 0.75
SCALE_PER_DISTANCE = 3.0
"""A fixed fact's scale over the geometric mean of its numbers' distances from their median."""
WITHIN_ENTITY = 1.5
"""About the variance of the logarithms of those distances."""
FIRST_REFIT = 64
"""In reports of one attribute."""
PROBED_LAGS = (0.0, 0.4, 0.99, 1.5, 2.0, 3.0, 4.0, 5.5, 7.5, 10.0, 13.0, 17.0)
"""In paces."""

MEAN = np.dtype([("weight", "f4"), ("total", "f4")])
"""A forgetting mean. Means add up, which is how instances merge what they have learned."""


def _means(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, MEAN) for name in names])


ERRORS = _means(
    "right",  # a label is right, or a number is not junk
    "exact",  # a number equals the truth to the last digit
    "noise",
    "bias",
    "bias_square",
    "offset",  # the bias in the attribute's own units
    "unit",  # the scale of the entities that it reports on
)
HABITS = _means(
    "spread",  # of its errors about their mean on each entity
    "change",  # the size of its own changes, which bounds its noise
    "lag",
    "jitter",
    "miss",
    "confirmed",  # a change that it proposes is later backed by another
    "on_beat",  # a report comes when its rhythm says that it will
    "in_round",  # it comes in the same polling round as its update's first report
    "stale",  # holding out against a proposed change turns out wrong
    "repeats",  # a report repeats the value before it
    "stuck",
    "patience",  # how long it may be quiet before it is silent
)
SOURCE_TOTALS = np.dtype([("errors", ERRORS), ("judged", ERRORS), ("habits", HABITS)])
"""`errors` are measured against the other sources, and `judged` against known truths."""

SOURCE_PRIOR = np.dtype([(name, "f4") for name in ("right", "noise", "lag", "miss", "strength")])
SUSPECT = np.dtype([("source", "i4"), ("shared", "f4"), ("chances", "f4")])

SOURCE = np.dtype(
    [
        ("attribute", "i4"),
        ("is_truth", "?"),  # known truths come in as the reports of a perfect source
        ("is_shadow", "?"),
        ("is_grouped", "?"),  # its family was declared, not found
        ("has_family", "?"),
        ("family", "i4"),  # the source that stands for all who share its origin
        ("family_votes", "i4"),  # scratch
        ("copies", "i4"),
        ("independence", "f4"),
        # Estimates, mostly of the totals of the same names:
        *((name, "f4") for name in ("right", "exact", "noise", "bias", "spread", "reliability")),
        *((name, "f4") for name in ("lag", "jitter", "miss", "on_beat", "in_round", "stale", "repeats")),
        ("delay", "f4"),  # the fixed part of its lag
        ("exact_gain", "f4"),  # the log-odds that its giving a number adds to that number being exact
        ("risk", "f4"),  # the square of its typical error
        ("earned", "f4"),  # how far a change that it alone reports is believed
        ("lessons", "i8"),  # reports learned from since it was last judged afresh
        ("reports", "f8"),
        ("peer_reports", "f8"),
        ("heard", "f8"),
        ("alarm", "f4"),  # the share of its last few numbers that looked like junk
        ("probes", "i8"),
        ("probe_unit", "f4"),  # the pace of its entities
        ("probe_errors", "f4", (len(PROBED_LAGS),)),
        ("mapped_error", "f4"),  # the same error, under its actual mappings
        ("prior", SOURCE_PRIOR),
        ("expected_right", "f4", (2,)),  # of fixed facts, by learner: its accuracy as its features have it
        ("suspects", SUSPECT, (SUSPECTS,)),
        ("own", SOURCE_TOTALS),
        ("peers", SOURCE_TOTALS),
    ],
    align=True,
)

DYNAMICS = _means(
    "step",
    "wide",  # a step is a large one
    "drift",
    "still",  # a proposed change turns out to be none
    "novel",  # a label has no class
    "typo",  # a wrong label is one edit from the truth
    "two_typos",
    "typo_step",  # a true label is one edit from the one before
    "respelled",  # labels that differ in case or spaces are one value
    "abbreviated",
    "log_pace",
)
ATTRIBUTE_TOTALS = np.dtype(
    [("dynamics", DYNAMICS), ("frequency", "f4", (CLASSES,)), ("transitions", "f4", (CLASSES, CLASSES))]
)

FACT_MODEL = np.dtype(
    [
        ("strength", "f8"),  # how many reports a source's expected accuracy is worth
        ("log_share", "f8", (FACT_CLASSES,)),  # of the entities, by true class
        ("ease", "f8", (FACT_CLASSES,)),  # the factor on any source's odds of being right, by true class
        ("slips", "f8", (FACT_CLASSES, FACT_CLASSES)),  # where the wrong reports of each true class go
    ]
)
FACTS = np.dtype(
    [
        ("learner", "i8"),
        ("classes", "i8"),  # zero while the labels are open-ended
        *((name, "f8") for name in ("ways", "vote_weight", "correlation", "sharpness")),
        *((name, "f8") for name in ("log_scale", "log_scale_variance")),  # of numbers, over the entities
        ("models", FACT_MODEL, (2,)),  # by learner
    ]
)

ATTRIBUTE = np.dtype(
    [
        ("is_numeric", "?"),
        ("is_static", "?"),
        ("peer_count", "i4"),  # the other instances
        ("min_sources", "i4"),
        *((name, "f8") for name in ("deadband", "stale_after", "expire_after", "max_rate")),
        ("step_sizes", "f8", (LISTED_STEPS,)),
        ("step_chances", "f8", (LISTED_STEPS,)),
        ("declared_transitions", "f4", (CLASSES, CLASSES)),
        ("consensus_weight", "f4"),  # 1 under EM; near 0 under ERM, which learns from known truths
        *((name, "f4") for name in DYNAMICS.names or ()),
        ("lessons", "i8"),
        ("reports", "i8"),
        ("refit_at", "i8"),
        ("facts", FACTS),
        ("class_labels", "i4", (CLASSES,)),
        ("chance", "f4", (CLASSES,)),
        ("next_chance", "f4", (CLASSES, CLASSES)),
        ("next_rest", "f4", (CLASSES,)),  # what is left for transitions that were never seen
        ("successor", "i4", (CLASSES,)),
        ("own", ATTRIBUTE_TOTALS),
        ("peers", ATTRIBUTE_TOTALS),
    ],
    align=True,
)

LABEL = np.dtype([("spelling", SPELLING), ("class_index", "i8")])
