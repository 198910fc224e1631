"""Which of an attribute's fixed facts were decided under trust that has since shifted."""

import numpy as np

from streamfuse.engine.catalog import Attribute
from streamfuse.engine.store import Store
from streamfuse.engine.tables import Ids
from streamfuse.engine.training.sample import as_ids
from streamfuse.sources.slimfast.features import Floats, dot
from streamfuse.state.columns import Flags

SHIFT = 0.001
"""In the reliability behind the average report."""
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
        rules = np.r_[store.attributes["learner"][attribute.id], facts["classes"], calibration]
        known = len(self._reliabilities)
        shifts = np.abs(reliabilities[:known] - self._reliabilities) * (reports[:known] > 0)
        shifted = dot(shifts, reports[:known]) + reports[known:].sum()
        if (
            not len(self._rules)
            or np.abs(rules - self._rules).max() > RULE_SHIFT
            or shifts.max(initial=0) > SOURCE_SHIFT
            or shifted > SHIFT * reports.sum()
        ):
            self.waiting = as_ids(attribute.entities.values())
            self._reliabilities, self._rules = reliabilities, rules
