"""Which sources copy which, by the engine's test, with Z to say what was a mistake."""

import numpy as np

from streamfuse.analysis.columns import Flags, Floats, Integers
from streamfuse.analysis.history.problem import Problem
from streamfuse.model.jit import Table, entry
from streamfuse.sources.copying import name_origin, witness
from streamfuse.sources.records import SOURCE, blank_source


def families(problem: Problem) -> Integers:
    """For each source, the one that stands for all who share its origin."""
    told, mapping = problem.told, problem.mapping.clip(0)
    update, margin = problem.updates[mapping], 0.0
    if not problem.model.discrete:
        margin = 2 * np.sqrt(update["variance"]) + problem.model.entities["quantum"][told.entity]
    is_wrong = np.abs(told.value - update["value"]) > margin

    sources = np.full(problem.stream_source.max() + 1, blank_source(False, False), SOURCE)
    sources["family"] = np.arange(len(sources))
    rows = np.flatnonzero(problem.voting)
    rows = rows[np.argsort(mapping[rows], kind="stable")]
    bounds = np.flatnonzero(np.diff(mapping[rows], prepend=-1, append=-1))
    _compare_mistakes(sources, bounds, told.source[rows], told.value[rows], is_wrong[rows])
    return np.array(sources["family"], np.int64)


@entry
def _compare_mistakes(
    sources: Table, bounds: Integers, source: Integers, value: Floats, is_wrong: Flags
) -> None:
    """Update i has the reports from bounds[i] to bounds[i + 1]."""
    for update in range(len(bounds) - 1):
        for row in range(bounds[update], bounds[update + 1]):
            if is_wrong[row]:
                for other in range(bounds[update], bounds[update + 1]):
                    witness(sources, source[row], source[other], value[other] == value[row])
    for index in range(len(sources)):
        name_origin(sources, index)
