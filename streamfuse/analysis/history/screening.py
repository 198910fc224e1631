"""How much each source counts: once for a set of copiers, and not at all if it fits nothing (§7.2)."""

import numpy as np

from streamfuse.analysis.columns import Flags, Floats, Integers
from streamfuse.analysis.history.problem import Problem

ENOUGH = 10  # reports, before a source can be dropped
USELESS = 0.1  # of what the median source's reports tell


def screen(problem: Problem, groups: Integers) -> None:
    """`groups` gives each source the number of its declared group, which is its own if it has none."""
    streams = problem.model.streams
    together = np.unique([problem.stream_entity, groups[problem.stream_source]], axis=1, return_inverse=True)[
        1
    ]
    company = np.bincount(together)[together].astype(np.float64)
    if not problem.model.paper:
        company = np.maximum(company, _echoes(problem))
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


def _echoes(problem: Problem) -> Floats:
    """By stream: how many sources make each of its mistakes, against the number that chance gives."""
    mapping = problem.mapping.clip(0)
    update, told = problem.updates[mapping], problem.told.value
    margin = 0.0
    if not problem.model.discrete:
        margin = 2 * np.sqrt(update["variance"]) + problem.model.entities["quantum"][problem.told.entity]
    wrong = problem.voting & (np.abs(told - update["value"]) > margin)
    same = np.unique(mapping[wrong] + 1j * told[wrong], return_inverse=True)[1]
    source, sources = problem.told.source[wrong], problem.stream_source.max() + 1
    echoes = (np.bincount(source, np.bincount(same)[same], sources) + 3) / (
        np.bincount(source, minlength=sources) + 3
    )
    return np.array(np.maximum(echoes / (1.25 * np.quantile(echoes, 0.25)), 1)[problem.stream_source])
