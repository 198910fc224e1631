"""Reports, truths and histories as lines of JSON, which `formats` can read again."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from streamfuse.engine.records import NO_ATTRIBUTE, Reports


def encode_rows(rows: Reports, extras: Iterable[dict[str, Any]] | None = None) -> Iterator[bytes]:
    """One document a row, with its `extras` after the usual fields."""
    moments = np.rint(np.asarray(rows.time) * 1e6).astype(np.int64).view("datetime64[us]").tolist()
    values = rows.value.tolist() if isinstance(rows.value, np.ndarray) else rows.value
    columns = (rows.entity, rows.attribute or repeat(NO_ATTRIBUTE), rows.source, values, moments)
    for entity, attribute, source, value, time, extra in zip(*columns, extras or repeat({}), strict=False):
        document = {"entity": entity, "attribute": attribute, "source": source, "value": value, "time": time}
        if not attribute:
            del document["attribute"]
        if source is None:
            del document["source"]
        yield orjson.dumps(document | extra, option=orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z)


def lines(documents: Iterable[bytes]) -> Iterator[bytes]:
    return (document + b"\n" for document in documents)
