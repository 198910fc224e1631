"""Fused values, ratings and their keys, to bytes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from urllib.parse import unquote

import numpy as np
import orjson
from numpy.typing import NDArray

from streamfuse.engine.records import FusedValues, Key, Rating
from streamfuse.formats.times import EARLIEST, LATEST

_OPTIONS = orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY


def fused_documents(fused: FusedValues) -> list[dict[str, Any]]:
    """Times are naive datetimes in UTC."""
    rows = zip(
        fused.entity,
        fused.attribute,
        fused.value,
        fused.low,
        fused.high,
        fused.confidence,
        fused.alternatives,
        fused.status,
        _moments(fused.time),
        _moments(fused.since),
        fused.sources,
        strict=True,
    )
    documents = []
    for entity, attribute, value, low, high, confidence, alternatives, status, time, since, sources in rows:
        document: dict[str, Any]
        if attribute:
            document = {"entity": entity, "attribute": attribute, "value": value}
        else:
            document = {"entity": entity, "value": value}
        if low is not None:
            document["low"], document["high"] = low, high
        elif confidence is not None:
            document["confidence"] = confidence
            document["alternatives"] = [{"value": v, "confidence": c} for v, c in alternatives or ()]
        document["status"], document["time"], document["since"] = status, time, since
        document["sources"] = sources
        documents.append(document)
    return documents


def fused_lines(fused: FusedValues) -> bytes:
    if not len(fused):
        return b""
    # One call for the batch, since each result of orjson holds kilobytes. JSON escapes the quotes within
    # a string, so these bytes stand only between two documents.
    array = orjson.dumps(fused_documents(fused), option=_OPTIONS)
    return array[1:-1].replace(b'},{"entity":', b'}\n{"entity":') + b"\n"


def encode_fused(fused: FusedValues) -> list[bytes]:
    return fused_lines(fused).split(b"\n")[:-1]


def rating_document(rating: Rating) -> dict[str, Any]:
    """An unknown figure is null. Once one figure shows the kind, those of the other kind are left out."""
    document = rating._asdict()
    if rating.accuracy is not None:
        del document["noise"], document["bias"]
    elif rating.noise is not None or rating.bias is not None:
        del document["accuracy"]
    if rating.gain is None:
        del document["gain"]
    if not rating.attribute:
        del document["attribute"]
    return document


def encode_rating(rating: Rating) -> bytes:
    return orjson.dumps(rating_document(rating), option=_OPTIONS)


def encode_keys(names: Sequence[str], attributes: Sequence[str]) -> list[bytes]:
    """The keys of fused values, by entity, or of ratings, by source."""
    if "/" in (text := "".join(names) + "".join(attributes)) or "%" in text:
        names, attributes = list(map(_escaped, names)), list(map(_escaped, attributes))
    pairs = zip(names, attributes, strict=True)
    return [(f"{name}/{attribute}" if attribute else name).encode() for name, attribute in pairs]


def decode_key(key: bytes) -> Key:
    entity, _, attribute = key.decode(errors="replace").partition("/")
    return Key(unquote(entity), unquote(attribute))


def format_time(seconds: float) -> str:
    return f"{_moments(np.array([seconds]))[0].isoformat()}Z"


def _escaped(name: str) -> str:
    return name.replace("%", "%25").replace("/", "%2F")


def _moments(seconds: NDArray[np.float64]) -> list[datetime]:
    """A fixed fact has no time, and shows the epoch."""
    bounded = np.where(np.isfinite(seconds), seconds, 0.0).clip(EARLIEST, LATEST)
    moments: list[datetime] = np.rint(bounded * 1e6).astype(np.int64).view("datetime64[us]").tolist()
    return moments
