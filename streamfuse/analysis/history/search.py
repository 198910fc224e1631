"""The paper's three methods (§4.2, §4.3), with the parameters relearned between passes."""

from typing import Literal

import numpy as np

from streamfuse.analysis.columns import Floats, Integers
from streamfuse.analysis.history import learning
from streamfuse.analysis.history.blocks import solve_all, sweep
from streamfuse.analysis.history.labels import LabelTables
from streamfuse.analysis.history.problem import Problem
from streamfuse.analysis.history.screening import screen
from streamfuse.analysis.history.sweeps import BUILD, CLIMB, SAMPLE

Method = Literal["gibbs+ema", "gibbs", "ema"]

BUILDS = 3  # Z is built again from nothing as the parameters settle, so that early mistakes do not last
SAMPLES = 3  # under the final parameters, of which the likeliest is kept
CLIMBS = 4


def search(
    problem: Problem, tables: LabelTables | None, groups: Integers, method: Method, rounds: int, seed: int
) -> Floats:
    """Leave the best mappings found in `problem`, and return each entity's log-likelihood."""
    random = np.random.default_rng(seed)
    step = CLIMB if method == "ema" else SAMPLE
    crude = problem.reports["slot"].copy(), problem.lengths

    def relearn() -> None:
        solve_all(problem)
        learning.learn(problem)
        if tables:
            tables.learn(problem)

    solve_all(problem)
    learning.learn_misses(problem)
    for _ in range(BUILDS):
        problem.reports["slot"], problem.model.entities["updates"] = crude
        for mode in (BUILD, step):
            sweep(problem, mode, random, daring=mode == BUILD)
            relearn()
    for done in range(rounds):
        sweep(problem, step, random, daring=True)
        sweep(problem, step, random)
        relearn()
        if 2 * done >= rounds - 1:
            screen(problem, groups)

    # From here the parameters stand still, so that likelihoods compare.
    sweep(problem, step, random)
    best = _Best(problem)
    for _ in range(SAMPLES * (method != "ema")):
        sweep(problem, SAMPLE, random)
        best.consider(problem)
    best.restore(problem)
    for _ in range(CLIMBS * (method != "gibbs")):
        sweep(problem, CLIMB, random)
        best.consider(problem)
    best.restore(problem)
    return solve_all(problem)


class _Best:
    """The likeliest mappings so far, for each entity."""

    def __init__(self, problem: Problem) -> None:
        self.scores, self.reports, self.lengths = solve_all(problem), problem.reports.copy(), problem.lengths

    def consider(self, problem: Problem) -> None:
        scores = solve_all(problem)
        better = scores > self.scores
        rows = better[problem.told.entity]
        self.scores[better], self.lengths[better] = scores[better], problem.lengths[better]
        self.reports[rows] = problem.reports[rows]

    def restore(self, problem: Problem) -> None:
        problem.reports[:], problem.model.entities["updates"] = self.reports, self.lengths
