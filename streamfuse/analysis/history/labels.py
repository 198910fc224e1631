"""Which label follows which, and which is mistaken for which: declared, or learned from Z."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from streamfuse.analysis.columns import Floats, Integers, Names, Track, run_starts
from streamfuse.analysis.history.chances import likenesses
from streamfuse.analysis.history.problem import Problem
from streamfuse.analysis.history.records import PairTable
from streamfuse.engine.records import Value
from streamfuse.engine.settings import AttributeSettings
from streamfuse.model.constants import SOFTNESS, UNSEEN_TRANSITIONS
from streamfuse.model.likeness import SPELLING, UNLIKE, WAYS, spell

SELF_STEP = 1e-3  # an update to the same label, which shows only when all sources missed the one between
UNREPORTED = (0.8, 0.16, 0.04)  # the chance that one step seen is one, two or three true steps
NEARBY = 4  # reports; labels further apart in time are not checked for likeness


class LabelTables:
    def __init__(self, problem: Problem, labels: list[Value], settings: AttributeSettings) -> None:
        self._size = len(labels)
        told = problem.told.value.astype(np.int64)
        # The root flattens it: a label is frequent here partly because it was true.
        counts = np.sqrt(np.bincount(told, minlength=self._size))
        self._frequency = (counts + 0.1) / (counts + 0.1).sum()
        problem.reports["background"] = self._frequency[told]
        self._declared = self._matrix(*np.array(list(_declared(labels, settings))).reshape(-1, 3).T)
        self._ruled = np.array(
            [_name(label) in settings.transitions or bool(settings.steps) for label in labels]
        )

        self._spellings = np.frombuffer(bytearray().join(spell(str(label)) for label in labels), SPELLING)
        timed = told[np.lexsort((problem.told.time, problem.told.entity))]
        near = sum(
            (self._matrix(timed[:-apart], timed[apart:]) for apart in range(1, NEARBY + 1)),
            self._matrix([], []),
        )
        one, other = (near + near.T).nonzero()
        ways = likenesses(self._spellings, one.astype(np.int64), other.astype(np.int64))
        alike = (ways != UNLIKE) & (one != other)
        self._alike = one[alike], other[alike], ways[alike]
        none = np.zeros(0, np.int64)
        self._set(problem, none, none, none, none)

    def learn(self, problem: Problem) -> None:
        z = problem.updates["value"].astype(np.int64)
        within = (np.diff(problem.update_entity) == 0) & (np.diff(z) != 0)
        voting = problem.voting
        true, told = z[problem.mapping[voting]], problem.told.value[voting].astype(np.int64)
        self._set(problem, z[:-1][within], z[1:][within], true[true != told], told[true != told])

    def _set(
        self, problem: Problem, before: Integers, after: Integers, true: Integers, told: Integers
    ) -> None:
        problem.model = problem.model._replace(
            transitions=self._transitions(before, after, problem.model.paper),
            confusions=self._confusions(true, told, problem.model.paper),
        )

    def _transitions(self, before: Integers, after: Integers, paper: bool) -> PairTable:
        learned = ~self._ruled[before] & (not paper)
        listed, rest = self._smoothed(before[learned], after[learned])
        return self._table(listed + (1 - SOFTNESS) * self._declared, np.where(self._ruled, SOFTNESS, rest))

    def _confusions(self, true: Integers, told: Integers, paper: bool) -> PairTable:
        if paper:
            return self._table(self._matrix([], []), np.ones(self._size))
        listed, rest = self._smoothed(true, told)
        seen = np.bincount(likenesses(self._spellings, true, told), minlength=len(WAYS)) + 1
        one, other, ways = self._alike
        worth = rest[one] * (seen / seen.sum() / WAYS)[ways]
        return self._table(
            listed + self._matrix(one, other, worth), rest * (seen[UNLIKE] + 3) / (seen.sum() + 3)
        )

    def _smoothed(self, given: Integers, label: Integers) -> tuple[sparse.csr_array, Floats]:
        """A pair's first sighting counts for nothing, or every mistake in Z would confirm itself."""
        counts = self._matrix(given, label)
        total = np.bincount(given, minlength=self._size) + UNSEEN_TRANSITIONS
        counts.data = (counts.data - 1) / np.repeat(total, np.diff(counts.indptr))
        return counts, 1 - counts.sum(axis=1)

    def _table(self, listed: sparse.csr_array, rest: Floats) -> PairTable:
        every = np.arange(self._size)
        table = sparse.csr_array(listed + self._matrix(every, every, SELF_STEP * rest * self._frequency))
        table.sort_indices()
        given, others = np.repeat(every, np.diff(table.indptr)), table.indices.astype(np.int64)
        rest = rest / np.maximum(1 - self._frequency, 0.5)
        chances = table.data + (given != others) * rest[given] * self._frequency[others]
        return PairTable(
            table.indptr.astype(np.int64), others, np.log(chances), np.log(rest), np.log(self._frequency)
        )

    def _matrix(self, given: ArrayLike, label: ArrayLike, weights: Floats | None = None) -> sparse.csr_array:
        pairs = np.asarray(given, np.int64), np.asarray(label, np.int64)
        return sparse.csr_array(
            (np.ones(len(pairs[0])) if weights is None else weights, pairs), (self._size,) * 2
        )


def unify_spellings(track: Track, labels: list[Value]) -> Track:
    """Give labels that differ only in case or spacing the commonest spelling. `track.value` indexes `labels`.

    They stay apart if two sources switch straight from one to another, as they would on a true change.
    """
    folded = Names[object]().codes(
        spell(label) if isinstance(label, str) else code for code, label in enumerate(labels)
    )
    told = track.take(np.lexsort((track.source, track.entity)))
    codes = told.value.astype(np.int64)
    switches = run_starts(codes) & ~run_starts(told.entity, told.source, folded[codes])
    switchers = np.unique([folded[codes][switches], told.source[switches]], axis=1)[0]
    apart = np.bincount(switchers, minlength=len(labels)) > 1
    order = np.lexsort((-np.bincount(codes), folded))
    commonest = order[run_starts(folded[order])]
    unified = np.where(apart[folded], np.arange(len(labels)), commonest[folded])
    return track._replace(value=unified[track.value.astype(np.int64)].astype(np.float64))


def _name(label: Value) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _declared(labels: list[Value], settings: AttributeSettings) -> Iterator[tuple[int, int, float]]:
    """The declared chance of each label after another."""
    codes = {_name(label): code for code, label in enumerate(labels)}
    for before, row in settings.transitions.items():
        for after, weight in row.items():
            if before in codes and after in codes:
                yield codes[before], codes[after], weight / sum(row.values())
    if not settings.steps:
        return
    scores = {
        score: code for code, label in enumerate(labels) if (score := _parts(label, settings.either_order))
    }
    steps = {step: weight / sum(settings.steps.values()) for step, weight in settings.steps.items()}
    for score, code in scores.items():
        reached = {score: 1.0}
        for share in UNREPORTED:
            reached = _step(reached, steps)
            yield from (
                (code, scores[after], share * chance) for after, chance in reached.items() if after in scores
            )


def _step(
    reached: dict[tuple[float, ...], float], steps: dict[float, float]
) -> dict[tuple[float, ...], float]:
    """One part of a score takes one step."""
    onward: dict[tuple[float, ...], float] = defaultdict(float)
    for score, chance in reached.items():
        for part in range(len(score)):
            for step, share in steps.items():
                moved = (*score[:part], score[part] + step, *score[part + 1 :])
                onward[tuple(sorted(moved))] += chance * share / len(score)
    return onward


def _parts(label: Value, separator: str | None) -> tuple[float, ...]:
    try:
        return tuple(sorted(map(float, str(label).split(separator))))
    except ValueError:
        return ()
