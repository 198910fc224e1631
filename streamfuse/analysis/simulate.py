"""Seeded feeds with their truth, drawn from the paper's generative model (§3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.engine.records import Reports, Value
from streamfuse.kinds.interface import KindName

START = 1_700_000_000.0
LABELS = ("red", "orange", "yellow", "green", "blue", "violet", "black", "white")


class SourceProfile(NamedTuple):
    name: str
    noise: float
    """For numbers, the standard deviation of its error. For labels, the chance of a wrong one."""
    lag: float
    """Mean seconds from an update to its report."""
    miss: float
    """The chance that it never reports an update."""


@dataclass(frozen=True)
class Simulation:
    reports: Reports
    """In time order."""
    truth: Reports
    """Every true update, in time order, without a source."""
    sources: list[SourceProfile]


def simulate(
    entities: int = 10,
    sources: int | Sequence[SourceProfile] = 8,
    updates: int = 100,
    *,
    kind: KindName = "number",
    interval: float = 60.0,
    start: float = START,
    seed: int = 0,
    attribute: str | None = None,
) -> Simulation:
    """Each entity changes `updates` times, `interval` seconds apart on average.

    Numbers walk in steps of standard deviation 1. Drawn sources give about 0.75 reports an update each.
    """
    random = np.random.default_rng(seed)
    profiles = draw_sources(random, sources, kind, interval) if isinstance(sources, int) else list(sources)
    if min(entities, updates, len(profiles)) < 1 or not interval > 0:
        raise ValueError("entities, sources and updates must be 1 or more, and interval above 0")
    shape = (entities, updates)
    times = np.round(start + np.cumsum(random.exponential(interval, shape) + 0.001, axis=1), 3)
    if kind == "number":
        values = np.round(
            random.uniform(50, 150, (entities, 1)) + random.normal(size=shape).cumsum(axis=1), 4
        )
    else:
        values = random.integers(1, len(LABELS), shape).cumsum(axis=1) % len(LABELS)

    feeds = [_observe(random, profile, times, values, kind) for profile in profiles]
    entity, time, value = (np.concatenate(column) for column in zip(*feeds, strict=True))
    source = np.repeat(np.arange(len(profiles)), [len(feed[0]) for feed in feeds])
    entity_names = np.array([f"entity-{index}" for index in range(entities)], dtype=object)

    def columns(
        entity: NDArray[Any], source: NDArray[Any], value: NDArray[Any], time: NDArray[Any]
    ) -> Reports:
        order = np.argsort(time, kind="stable")
        spelled: NDArray[np.float64] | list[Value] = (
            value[order] if kind == "number" else np.array(LABELS, dtype=object)[value[order]].tolist()
        )
        attributes = None if attribute is None else [attribute] * len(order)
        return Reports(
            entity_names[entity[order]].tolist(), source[order].tolist(), spelled, time[order], attributes
        )

    source_names = np.array([profile.name for profile in profiles], dtype=object)
    return Simulation(
        columns(entity, source_names[source], value, time),
        columns(
            np.repeat(np.arange(entities), updates), np.full(times.size, None), values.ravel(), times.ravel()
        ),
        profiles,
    )


def draw_sources(
    random: np.random.Generator, count: int, kind: KindName, interval: float
) -> list[SourceProfile]:
    """From good to bad, with noise, lag and misses shuffled apart: the quickest is seldom the most exact."""
    least, most = (0.05, 1.0) if kind == "number" else (0.02, 0.35)
    noise = random.permutation(np.geomspace(least, most, count))
    lag = random.permutation(np.geomspace(0.03, 1.0, count)) * interval
    miss = random.permutation(np.linspace(0.05, 0.45, count))
    rows = np.column_stack([noise, lag, miss]).tolist()
    return [SourceProfile(f"source-{index}", *row) for index, row in enumerate(rows)]


def report_times(due: NDArray[np.float64], seen: NDArray[np.bool_]) -> Any:
    """A source keeps the order of updates (Definition 3), so a report waits for the one before it."""
    spacing = 0.002 * np.cumsum(seen, axis=-1)
    return np.round(np.maximum.accumulate(np.where(seen, due - spacing, -np.inf), axis=-1) + spacing, 3)


def _observe(
    random: np.random.Generator,
    profile: SourceProfile,
    times: NDArray[np.float64],
    values: NDArray[Any],
    kind: KindName,
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """One source's reports: their entities, times and values."""
    seen = random.random(times.shape) >= profile.miss
    sent = report_times(times + random.exponential(profile.lag, times.shape), seen)[seen]
    true = values[seen]
    if kind == "number":
        told = np.round(true + random.normal(0, profile.noise, len(true)), 4)
    else:
        wrong = random.random(len(true)) < profile.noise
        told = (true + wrong * random.integers(1, len(LABELS), len(true))) % len(LABELS)
    return np.nonzero(seen)[0], sent, told
