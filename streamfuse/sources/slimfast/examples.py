"""An example is a known truth beside what the sources and the fused value said at its time."""

from functools import cached_property

import numpy as np

from streamfuse.model.jit import Table
from streamfuse.sources.records import AGE_STEPS, LEAST_AGE, LOUDEST, SHADOWING, STUCK_VOICE
from streamfuse.sources.slimfast.features import Floats, Integers


class Examples:
    """One attribute's, in time order. What sources said has a row for each example, with `is_present` cells.

    Labels are fingerprints. Numbers that were said or shown are offsets from `value`, the plain one.
    """

    def __init__(self, table: Table, entity_names: list[str], is_label: bool) -> None:
        times = np.maximum(table["stamp"], table["time"])
        order = np.argsort(times, kind="stable")
        table, self.is_label = table[order], is_label
        places: dict[str, int] = {}
        self.entity = np.array(
            [places.setdefault(entity_names[row], len(places)) for row in order.tolist()], np.int64
        )
        self.entity_names = list(places)
        self.time, self.truth, self.value = times[order], table["truth"], table["value"]
        self.shown, self.trend, self.sureness, self.shown_sureness, unit = (
            table[name].astype(np.float64)
            for name in ("shown", "trend", "sureness", "shown_sureness", "unit")
        )
        self.error = 1.0 * (self.truth != self.value) if is_label else self.truth - self.value
        """What the plain value lacked."""
        self.reach = np.maximum(unit, table["scale"])
        """What `reliability` measures errors by."""
        self.has_unit = unit > 0
        self.unit = np.where(self.has_unit, unit, np.median(np.abs(np.append(self.error, 0))) or 1.0)

        width = max(int(table["count"].max(initial=0)), 1)
        self.is_present = np.arange(width) < table["count"][:, None]
        voice = np.where(self.is_present, table["voice"][:, :width], SHADOWING)
        self.said = np.where(self.is_present, table["said"][:, :width], 0).astype(np.float64)
        self.since = table["time"][:, None] - LEAST_AGE * 2 ** (table["age"][:, :width] / AGE_STEPS)
        """Since when each source had said it."""
        self.is_live = voice != SHADOWING
        self.is_heard = self.is_live & (voice != STUCK_VOICE)
        self.voice = np.where(voice <= LOUDEST, voice, 0).astype(np.float64)
        self.source = np.zeros(self.said.shape, np.int64)
        self.name_hashes, self.source[self.is_present] = np.unique(
            table["source"][:, :width][self.is_present], return_inverse=True
        )
        self.source_count = max(len(self.name_hashes), 1)

    def __len__(self) -> int:
        return len(self.time)

    def errors_of(self, said: Floats) -> Floats:
        """Given a column, or columns, of what was said at each example's time."""
        return np.asarray((1.0 * (self.truth != said.T) if self.is_label else said.T - self.error).T)

    @cached_property
    def source_errors(self) -> Floats:
        return np.where(self.is_present, self.errors_of(self.said), 0.0)

    @cached_property
    def is_covered(self) -> Floats:
        """Whether the published interval held the truth."""
        return np.where(
            np.abs(self.errors_of(self.shown)) <= self.shown_sureness + 1e-6 * self.unit, 1.0, 0.0
        )

    def by_source(self, cells: Floats, rows: Integers | slice = slice(None)) -> Floats:
        """Sums the cells of these rows."""
        return np.bincount(self.source[rows].ravel(), cells.ravel(), self.source_count).astype(np.float64)
