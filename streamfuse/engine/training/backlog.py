"""Which of an attribute's entities were decided under trust that has since shifted."""

import numpy as np

from streamfuse.engine.batch import Ids
from streamfuse.engine.catalog import Attribute
from streamfuse.engine.store import Store
from streamfuse.engine.training.sample import as_ids
from streamfuse.state.columns import Flags
from streamfuse.trust.features import Floats, dot

FACT_SHIFT = 0.001
SHIFT = 0.02
"""In the reliability behind the average report. Ratings of changing values forget, so they always wander."""
SOURCE_SHIFT = 0.1
"""In any one source's reliability."""
RULE_SHIFT = 0.25
"""In the learner, the classes, or the calibration."""


class Backlog:
    def __init__(self) -> None:
        self.waiting: Ids = np.empty(0, np.int64)
        self.turn = 0
        """How often it has been reviewed."""
        self._reliabilities = np.empty(0)
        self._rules = np.empty(0)

    def take(self, most: int) -> Ids:
        taken, self.waiting = self.waiting[:most], self.waiting[most:]
        return taken

    def keep(self, sources: Flags) -> None:
        """Given, for each of the attribute's sources, whether it stays."""
        self._reliabilities = self._reliabilities[sources[: len(self._reliabilities)]]

    def note(self, shifts: Floats) -> None:
        """Of sources whose features have changed, which may be too new to have been seen by `review`."""
        if np.abs(shifts).max(initial=0) > SOURCE_SHIFT:
            self._rules = np.empty(0)

    def review(self, store: Store, attribute: Attribute) -> None:
        """Line up all entities if trust has shifted since they last were. A pass under way ends first."""
        self.turn += 1
        if len(self.waiting):
            return
        sources, facts = as_ids(attribute.sources.values()), store.attributes["facts"][attribute.id]
        reliabilities, reports = store.sources["reliability"][sources], store.sources["reports"][sources]
        calibration = np.log([facts["sharpness"], 1 + facts["vote_weight"], 0.1 + facts["correlation"]])
        rules = np.r_[facts["learner"], facts["classes"], calibration]
        known = len(self._reliabilities)
        shifts = np.abs(reliabilities[:known] - self._reliabilities) * (reports[:known] > 0)
        shifted = dot(shifts, reports[:known]) + reports[known:].sum()
        if (
            not len(self._rules)
            or np.abs(rules - self._rules).max() > RULE_SHIFT
            or shifts.max(initial=0) > SOURCE_SHIFT
            or shifted > (FACT_SHIFT if attribute.settings.static else SHIFT) * reports.sum()
        ):
            self.waiting = as_ids(attribute.entities.values())
            self._reliabilities, self._rules = reliabilities, rules
