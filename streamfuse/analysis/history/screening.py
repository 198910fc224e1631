"""How much each source counts: once for a set of copiers, and not at all if it fits nothing (§7.2)."""

import numpy as np

from streamfuse.analysis.columns import Flags, Integers
from streamfuse.analysis.history.copiers import families
from streamfuse.analysis.history.problem import Problem

ENOUGH = 10  # reports, before a source can be dropped
USELESS = 0.1  # of what the median source's reports tell


def screen(problem: Problem, groups: Integers) -> None:
    """`groups` gives each source the number of its declared group, which is its own if it has none."""
    streams = problem.model.streams
    if not problem.model.paper:
        is_declared = groups != np.arange(len(groups))
        groups = np.where(is_declared, groups, groups[families(problem)])
    _, together = np.unique(
        [problem.stream_entity, groups[problem.stream_source]], axis=1, return_inverse=True
    )
    company = np.bincount(together)[together]
    kept = (streams["vote"] > 0) & ~_useless(problem)[problem.stream_source]
    # An entity keeps its streams if it has no better ones.
    kept |= np.bincount(problem.stream_entity, kept)[problem.stream_entity] == 0
    streams["vote"] = kept / company


def _useless(problem: Problem) -> Flags:
    """The sources whose values Z explains hardly better than chance."""
    reports = problem.reports
    update = problem.updates[problem.mapping.clip(0)]
    if problem.model.discrete:
        gain = (reports["value"] == update["value"]) - reports["background"]
    else:
        error = np.abs(reports["value"] - update["value"]) + np.sqrt(update["variance"])
        chance = problem.model.entities["quantum"][problem.told.entity] / (4 * error)
        gain = np.log(chance / reports["background"]).clip(-1, 3)
    counted = problem.voting | (reports["stray"] & ~reports["unchanged"])
    count = np.bincount(problem.told.source, counted)
    mean = np.bincount(problem.told.source, problem.voting * gain) / count.clip(1)
    return np.array((count >= ENOUGH) & (mean < USELESS * np.median(mean)) & (np.median(mean) > 0))
