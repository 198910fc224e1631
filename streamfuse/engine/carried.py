"""Published values that outlast a rebuilt window, until their entity is next decided."""

import math

import numpy as np

from streamfuse.engine.batch import Ids
from streamfuse.engine.window.layout import STALE, UNPUBLISHED
from streamfuse.trust.records import NOBODY, Table


class Carried:
    def __init__(self) -> None:
        self._values, self._statuses = np.zeros(0), np.zeros(0, np.int8)

    def start(self, entities: Ids, published: Table) -> None:
        if (more := entities.max(initial=-1) + 1 - len(self._values)) > 0:
            self._values = np.pad(self._values, (0, more), constant_values=math.nan)
            self._statuses = np.pad(self._statuses, (0, more))
        is_out = published["has_value"] & (published["status"] != UNPUBLISHED)
        self._values[entities] = np.where(is_out, published["value"], math.nan)
        self._statuses[entities] = published["status"]

    def end(self, entities: Ids) -> None:
        if len(self._values):
            self._values[entities[entities < len(self._values)]] = math.nan

    def among(self, entities: Ids) -> Table:
        found = entities < len(self._values)
        found[found] = ~np.isnan(self._values[entities[found]])
        return found

    def show(self, answers: Table) -> Table:
        """Puts the carried values into these answers, and returns those that it applies to."""
        if not len(self._values):
            return answers[:0]
        rows = np.flatnonzero(self.among(answers["entity"]) & answers["has_value"])
        values, statuses = self._values[answers["entity"][rows]], self._statuses[answers["entity"][rows]]
        answers["alternatives"]["id"][rows[answers["value"][rows] != values]] = NOBODY
        answers["value"][rows] = values
        answers["low"][rows] = np.minimum(answers["low"][rows], values)
        answers["high"][rows] = np.maximum(answers["high"][rows], values)
        answers["status"][rows] = np.where(answers["status"][rows] == STALE, STALE, statuses)
        return answers[rows]
