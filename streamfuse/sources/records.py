"""What is known of each source and each attribute, as records that kernels read and write.

Sizes are in each entity's own scale or spread, so that entities of any magnitude teach the same lessons.
"""

import math
from functools import cache

import numpy as np

from streamfuse.model.constants import MEMORY, PROBED_LAGS, YOUTH
from streamfuse.model.jit import Table
from streamfuse.model.likeness import SPELLING
from streamfuse.sources.means import MEAN

NOBODY = -1
SUSPECTS = 3
"""How many possible origins each source keeps, so that finding copiers is linear in sources."""
CLASSES = 32
"""An attribute's first labels get frequencies and transitions of their own."""
LISTED_STEPS = 32
FACT_CLASSES = 12
"""Fixed facts with up to this many labels get confusion matrices."""
FIRST_REFIT = 64
"""In reports of one attribute."""
WINDOW, POLL, SMOOTHED = ESTIMATORS = range(3)
EM, ERM = range(2)
BY_CONSENSUS, BY_TRUTH = range(2)

USUAL_ACCURACY, USUAL_STRENGTH, USUAL_WAYS = 0.75, 4.0, 4.0
"""Of a source of fixed facts: its accuracy, how many reports that guess is worth, and its ways to be
wrong."""
UNLIKE = 1e6
"""The variance of entities' log scales while nothing is known of it."""

NO_PRIOR = (0.0, 1e-6)
SOURCE_PRIORS = {
    # For the fence:
    "borne_out": (0.75, 1.0),  # the share of its departures from a close majority that the majority followed
    # For the poll:
    "log_variance": (0.0, 0.1),  # of a fresh report, in squared spreads
    # For the window:
    "noise": (0.3, 0.5),  # in scales
    "wrong": (0.05, 10.0),  # the share of junk numbers, or of wrong labels
    "lag": (0.0, 0.3),  # in seconds
    "jitter": (0.0, 0.3),  # the part of the lag that varies; the rest is its delay
    "miss": (0.2, 3.0),
    "lead": (0.3, 2.0),  # the share of its reports that are the first on their update
    "pace": NO_PRIOR,  # of the entities that it reports on
    # For its rating, in the attribute's units or in seconds:
    "error": NO_PRIOR,
    "offset": NO_PRIOR,
    "unit": NO_PRIOR,  # the scale of the entities that it reports on
    "lateness": NO_PRIOR,  # its lag, beyond the delay of the quickest source
    "skew": NO_PRIOR,  # how far its clock is ahead
    "beat": NO_PRIOR,
    "stuck": NO_PRIOR,
}
"""Each mean of a source, with its prior and the number of samples that the prior is worth."""
LABEL_PRIORS = {"log_variance": (-2.0, 1.0), "wrong": (0.15, 3.0)}

RECORD = np.dtype([(name, MEAN) for name in ("right", "exact", "square", "bias")])
"""How a source's reports have turned out. Only fixed numbers use the last three, which are in scales."""
SUSPECT = np.dtype([("source", "i4"), ("shared", "f4"), ("mistakes", "f4")])
FACT_SOURCE = np.dtype(
    [
        *((name, "f4") for name in ("right", "exact", "noise", "bias")),
        ("expected_right", "f4", (2,)),  # by learner: its accuracy as its features have it
    ]
)

OUTVOTED, LOUDEST, STUCK_VOICE, SHADOWING = 0, 253, 254, 255
"""A source's voice at a moment. Those from 1 to LOUDEST are weights."""
AGE_STEPS, LEAST_AGE = 8, 0.001
"""An age takes one byte: so many steps for each doubling, from this many seconds."""
TRAITS = ("bias", "gain", "noise", "delay")
TAUGHT_SOURCE = np.dtype([(name, "f4") for name in ("precision", "pull", "low", "high", *TRAITS)])
"""What known truths have taught of it: its part in a correction, and the figures for its rating."""
TAUGHT = np.dtype(
    [
        *((name, "f8") for name in ("poll", "offset", "gain", "centre", "trend", "usual_precision")),
        *((name, "f8") for name in ("stretch", "usual_error", "log_odds", "overruling_accuracy")),
        ("has_correction", "?"),
        ("has_sureness", "?"),
    ],
    align=True,
)
"""The same for an attribute. See `slimfast.corrections`."""

SOURCE = np.dtype(
    [
        ("attribute", "i4"),
        ("name_hash", "u4"),  # the same under every attribute
        ("family", "i4"),  # the source that stands for all who share its origin
        ("family_size", "i4"),  # scratch
        ("copies", "i4"),
        ("is_truth", "?"),  # known truths come in as the reports of a perfect source
        ("is_shadow", "?"),
        ("is_grouped", "?"),  # its family was declared, not found
        ("has_family", "?"),
        ("has_features", "?"),  # its priors come from a regression on them
        ("was_missed", "?"),  # an entity has found it silent since its last report
        ("variance", "f8"),
        ("reliability", "f8"),
        ("reports", "f8"),
        ("peer_reports", "f8"),
        ("heard", "f8"),
        *((name, MEAN) for name in SOURCE_PRIORS),
        ("probes", "i4"),
        ("probe_errors", "f4", (len(PROBED_LAGS),)),
        ("suspects", SUSPECT, (SUSPECTS,)),
        ("agreed", RECORD),  # against the other sources
        ("judged", RECORD),  # against known truths
        ("facts", FACT_SOURCE),
        ("taught", TAUGHT_SOURCE),
    ],
    align=True,
)

ATTRIBUTE_PRIORS = {
    # For the poll:
    "log_motion": (0.0, 1.0),  # the variance that a beat of age adds to a report, in squared spreads
    "power": (1.0, 20.0),  # of age, in that variance
    # For the referee:
    "window_loss": NO_PRIOR,
    "poll_loss": NO_PRIOR,
    "smoothed_loss": NO_PRIOR,
    # For the window:
    "step": (1.0, 1.0),  # the deviation of true steps, in scales
    "interval": (1.0, 3.0),  # between true updates, in paces
    "novel": (0.5, 4.0),  # the share of labels that were never seen before
    "typo": (0.2, 3.0),  # the share of wrong labels that are one edit from the truth
    "typo_step": (0.1, 5.0),  # the same, for a true label and the one before it
}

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
        ("classes", "i8"),  # zero while the labels are open-ended
        *((name, "f8") for name in ("ways", "vote_weight", "correlation", "sharpness")),
        *((name, "f8") for name in ("log_scale", "log_scale_variance")),  # of numbers, over the entities
        ("models", FACT_MODEL, (2,)),  # by learner
    ]
)

ATTRIBUTE = np.dtype(
    [
        ("is_label", "?"),
        ("is_static", "?"),
        ("has_priors", "?"),  # on its steps, from the settings
        ("has_truths", "?"),  # so its entities keep their past
        ("truths_to_refit", "i8"),
        ("min_sources", "i4"),
        ("learner", "i8"),
        ("reports", "i8"),
        ("refit_at", "i8"),
        *((name, "f8") for name in ("deadband", "stale_after", "expire_after", "max_rate")),
        *((name, MEAN) for name in ATTRIBUTE_PRIORS),
        ("shares", "f8", (len(ESTIMATORS),)),  # the referee's
        # By class, and from each class to each. A last column has their sum.
        ("frequency", "f4", (CLASSES + 1,)),
        ("transitions", "f4", (CLASSES, CLASSES + 1)),
        ("declared_transitions", "f4", (CLASSES, CLASSES + 1)),
        ("step_sizes", "f8", (LISTED_STEPS,)),
        ("step_chances", "f8", (LISTED_STEPS,)),
        ("facts", FACTS),
        ("taught", TAUGHT),
    ],
    align=True,
)

LABEL = np.dtype([("spelling", SPELLING), ("class_index", "i8")])


def _set_priors(record: Table, priors: dict[str, tuple[float, float]]) -> None:
    for name, (prior, strength) in priors.items():
        record[name]["value"], record[name]["prior"], record[name]["strength"] = prior, prior, strength


@cache
def blank_source(is_label: bool, is_truth: bool) -> Table:
    source: Table = np.zeros((), SOURCE)
    _set_priors(source, SOURCE_PRIORS | (LABEL_PRIORS if is_label else {}))
    for name in TRAITS:
        source["taught"][name] = math.nan
    for group in ("agreed", "judged"):
        _set_priors(source[group], dict.fromkeys(RECORD.names or (), NO_PRIOR))
    _set_priors(source["agreed"], {"right": (USUAL_ACCURACY, USUAL_STRENGTH)})
    source["is_truth"], source["heard"] = is_truth, -math.inf
    source["copies"] = source["suspects"]["source"] = NOBODY
    source["variance"] = np.exp(source["log_variance"]["value"])
    source["reliability"] = source["facts"]["expected_right"] = 1.0 if is_truth else USUAL_ACCURACY
    source["facts"]["right"], source["facts"]["noise"] = USUAL_ACCURACY, 1.0
    return source


def blank_attribute() -> Table:
    attribute: Table = np.zeros((), ATTRIBUTE)
    _set_priors(attribute, ATTRIBUTE_PRIORS)
    for name in (
        "window_loss",
        "poll_loss",
        "smoothed_loss",
    ):  # the referee needs all its evidence, young or not
        attribute[name]["samples"] = MEMORY / YOUTH
    attribute["shares"][POLL], attribute["refit_at"], attribute["truths_to_refit"] = 1, FIRST_REFIT, 1
    facts = attribute["facts"]
    facts["ways"], facts["sharpness"], facts["models"]["strength"] = USUAL_WAYS, 1, USUAL_STRENGTH
    facts["log_scale_variance"] = UNLIKE
    return attribute
