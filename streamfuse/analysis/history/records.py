"""The arrays that history's kernels work on. Times are seconds since each entity's first report."""

from typing import Any, NamedTuple

import numpy as np

from streamfuse.analysis.columns import Floats, Integers
from streamfuse.model.values import Chain, new_chain

Records = Any  # an array of one of the record types below, which the type checker cannot see into
Record = Any


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


# Sorted by stream and then by time. `slot` is the mapping vector: updates are numbered from 1, and a stray
# report, which tells of no update, has the slot of the update before it.
REPORT = _record(
    time="f8",
    value="f8",  # a number less its stream's bias, or a label's code
    background="f8",  # the chance of this value, knowing only the entity
    silence="f8",  # the log chance that every stream misses an update at about this time
    weight="f8",  # its precision in Eq. 9, less for an outlier
    ordinary="f8",  # the chance that its error is ordinary noise
    stream="i4",
    slot="i4",
    next="i4",  # the next report that votes on its update, or -1
    stray="?",
    unchanged="?",  # it equals the stream's report before it
    pinned="?",  # it holds the edge of a block in place
)

# One source's reports on one entity.
STREAM = _record(
    lag="f8",  # mean seconds
    variance="f8",  # of its noise
    wild="f8",  # the chance of a wrong label, or of a number far outside its noise
    vote="f8",  # below 1 for a copier, and 0 once it is dropped
    odds="f8",  # of reporting an update against missing it
    stride="f8",  # the mean of the paper's Poisson steps
    stray_rate="f8",  # these three are reports a second
    repeat_rate="f8",
    revise_rate="f8",  # another value for the same update
)

ENTITY = _record(
    rate="f8",  # updates a second
    step="f8",  # the scale of an ordinary step
    drift="f8",  # the mean step
    quantum="f8",  # the resolution of its numbers, which turns a density into a chance
    updates="i8",
)

UPDATE = _record(
    first="f8",  # the time of its earliest report
    latest="f8",  # the latest time that it can have happened (Algorithm 2)
    time="f8",
    haste="f8",  # the sum of its reports' lag rates
    value="f8",
    variance="f8",
    confidence="f8",  # labels only, as is the runner-up
    runner_up="f8",
    head="i4",  # its earliest report
    choices="i4",
)

# A run of one entity's updates, with the reports on them, which can be realigned apart from the rest.
BLOCK = _record(start="i8", end="i8", entity="i8", updates="i8", pinned_first="?", pinned_last="?")


class PairTable(NamedTuple):
    """The chance of one label given another: listed for some pairs, and by frequency for the rest."""

    starts: Integers
    others: Integers
    log_chances: Floats
    log_rest: Floats
    log_frequency: Floats


class Model(NamedTuple):
    streams: Records
    entities: Records
    transitions: PairTable
    confusions: PairTable
    step_sizes: Floats
    step_chances: Floats
    max_rate: float
    """Zero for no limit."""
    length: float
    """The prior's mean for |Z|, or zero for no prior."""
    discrete: bool
    paper: bool


class Window(NamedTuple):
    """Z for one block or one entity, and room to solve it. Row 0 stands for the time before any update."""

    updates: Records
    chain: Chain
    candidates: Floats
    fits: Floats
    """The log chance of each update's reports under each of its candidate values."""
    scores: Floats


def new_window(updates: int, candidates: int) -> Window:
    shape = (updates + 2, candidates)
    tables = (np.empty(shape), np.empty(shape), np.empty(shape))
    return Window(np.zeros(updates + 2, UPDATE), new_chain(updates + 2), *tables)
