"""From the kernels' answers back to names and values."""

import struct
from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from streamfuse.engine.catalog import Catalog
from streamfuse.engine.records import FusedValue, FusedValues, Status
from streamfuse.engine.store import raw
from streamfuse.model.jit import Table

STATUSES: tuple[Status, ...] = get_args(Status)
RANKED_PAIR = struct.Struct("ii")


def _ranked(names: list[Any], rankings: Table, collect: Callable[[Any], Any]) -> list[Any]:
    """Each ranking as names with scores. Most recur, and are built once."""
    packed = np.frombuffer(rankings.tobytes(), f"V{rankings.itemsize * rankings.shape[1]}").tolist()
    built = {
        ranking: collect(
            [(names[at], score / 1000) for at, score in RANKED_PAIR.iter_unpack(ranking) if at >= 0]
        )
        for ranking in set(packed)
    }
    return list(map(collect, map(built.__getitem__, packed)))


def fused_values(catalog: Catalog, answers: Table) -> FusedValues:
    count, has_value, is_label = len(answers), answers["has_value"].tolist(), answers["is_label"].tolist()
    fused = FusedValues(
        entity=list(map(catalog.entity_names.__getitem__, answers["entity"].tolist())),
        attribute=list(map(catalog.attribute_names.__getitem__, answers["attribute"].tolist())),
        value=catalog.describe(answers["attribute"], answers["value"]),
        low=answers["low"].tolist(),
        high=answers["high"].tolist(),
        confidence=[None] * count,
        alternatives=[None] * count,
        status=list(map(STATUSES.__getitem__, answers["status"].tolist())),
        time=answers["time"].copy(),
        since=answers["since"].copy(),
        sources=_ranked(catalog.source_names, raw(answers["backers"]), dict),
    )
    if True in is_label:
        confidences = answers["confidence"].tolist()
        alternatives = _ranked(catalog.vocabulary.labels, raw(answers["alternatives"]), list)
        for row in np.flatnonzero(answers["is_label"] & answers["has_value"]).tolist():
            fused.confidence[row], fused.alternatives[row] = confidences[row], alternatives[row]
            fused.low[row] = fused.high[row] = None
    for row in np.flatnonzero((answers["value"].imag != 0) & ~answers["is_label"]).tolist():
        ends: Any = (fused.low[row], fused.value[row], fused.high[row])  # a whole number that no float holds
        fused.low[row], fused.high[row] = (ends[1], ends[1]) if ends[0] == ends[2] else (min(ends), max(ends))
    if False in has_value:
        for row in np.flatnonzero(~answers["has_value"]).tolist():
            fused.value[row] = fused.low[row] = fused.high[row] = None
    return fused


def concatenate(parts: list[FusedValues]) -> FusedValues:
    whole = parts[0]
    for name in FusedValue._fields if len(parts) > 1 else ():
        columns = [getattr(part, name) for part in parts]
        joined = np.concatenate(columns) if name in ("time", "since") else [x for c in columns for x in c]
        setattr(whole, name, joined)
    return whole
