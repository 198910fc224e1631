"""Reads what release 0.1.0 stored, which was its engine's memory. No other file knows that layout.

Its arrays carry their own field names. The constants and formulas here are that release's, and never change.
"""

import math
from typing import Any

import msgpack
import numpy as np

from streamfuse.state.columns import Document, Floats, picked, values_from
from streamfuse.state.evidence import Attributes, Entities, HeldReports, Page
from streamfuse.state.experience import Experience, Sources

STATUSES = ("ok", "unconfirmed", "disputed", "stale", None)
FIRST_REPORTS = 25
TRUTH_WEIGHT, ERM_CONSENSUS_WEIGHT = 20.0, 0.02
COPYING, LEAST_CHANCES = 0.9, 8.0


def upgrade(name: str, document: Document) -> Document:
    """The document as format 2 has it. Features and the rest of an entry are the same in both."""
    if name.startswith("totals/"):
        return _experience(document).document()
    if name.isdecimal() and "windows" in document:
        document["page"] = _page(document.pop("windows")).document()
    if "senders" in document and "rows" in document and not name.startswith("features/"):
        document["rows"] = _parcel(document["rows"])
    return document


def _parcel(parcel: Document) -> Document:
    """A parcel held whole records, each starting with its topic, partition and offset."""
    records = msgpack.unpackb(parcel["records"], use_list=False)
    origins = [records[index] for index in parcel["origins"]]
    partitions = {each: index for index, each in enumerate(dict.fromkeys(record[:2] for record in origins))}
    return {name: column for name, column in parcel.items() if name not in ("records", "origins")} | {
        "partitions": list(partitions),
        "partition": [partitions[record[:2]] for record in origins],
        "offset": [record[2] for record in origins],
    }


def _page(windows: Document) -> Page:
    entities, voices, labels = windows["entities"], windows["voices"], windows["labels"]
    attribute = entities["attribute"].astype(np.int64)
    is_label = np.array([kind == "label" for kind in windows["kinds"]], bool)[attribute]

    # A voice was one source on one entity. One that holds no report has withdrawn, when it was last heard.
    voice = np.repeat(np.arange(len(voices)), np.maximum(voices["held"], 1))
    entity = np.repeat(np.arange(len(entities)), entities["voices"]["count"])[voice]
    time, until, value = voices["heard"][voice], voices["heard"][voice], np.full(len(voice), math.nan)
    for column, field in ((time, "time"), (until, "until"), (value, "value")):
        column[voices["held"][voice] > 0] = windows["reports"][field]
    source = voices["source"][voice].astype(np.int64)

    published = entities["published"]
    shown = np.where(published["has_value"], published["value"], math.nan)
    # An entity that waited to be published again was marked as having a value, even if it had none.
    shown[published["status"] == STATUSES.index(None)] = math.nan
    sureness = published["sureness"].astype(np.float64)
    return Page(
        Attributes(windows["attributes"], windows["kinds"]),
        Entities(
            name=windows["names"],
            attribute=attribute,
            reports=entities["reports"].copy(),
            newest_time=entities["time"].copy(),
            time=entities["shown_time"].copy(),
            value=values_from(shown, is_label, labels),
            status=picked(STATUSES, published["status"]),
            width=np.where(is_label, math.nan, sureness),
            confidence=np.where(is_label, sureness, math.nan),
        ),
        windows["sources"],
        HeldReports(entity, source, time, values_from(value, is_label[entity], labels), until),
    )


def _experience(totals: Document) -> Experience:
    attribute, count = totals["source_attributes"].astype(np.int64), len(totals["attributes"])
    reports = np.bincount(attribute, totals["source_reports"], count)
    # Whether an attribute was static was not stored. Only one that changes had lessons, and only a static
    # one judged its sources without any.
    lessons = totals["attribute_lessons"] + np.bincount(attribute, totals["source_lessons"], count)
    judgements = np.bincount(attribute, totals["source_totals"]["errors"]["right"]["weight"], count)
    static = [
        False if taught else bool(judged) or None for taught, judged in zip(lessons, judgements, strict=True)
    ]
    attributes = Attributes(
        totals["attributes"], totals["kinds"], static, (reports >= FIRST_REPORTS).tolist()
    )
    sources = Sources(
        totals["sources"],
        attribute,
        totals["source_reports"],
        totals["source_heard"],
        copies=_origins(totals),
        window_share=np.ones(len(attribute)),  # it had no poll
        **_ratings(totals, np.array([each is True for each in static], bool)[attribute]),
    )
    return Experience(attributes, sources)


def _ratings(totals: Document, static: Any) -> dict[str, Floats]:
    """Totals were forgetting means, each a weight and a total. Sizes were in units of each entity's scale."""
    sums, attribute, trainings = totals["source_totals"], totals["source_attributes"], totals["trainings"]
    numeric = np.array([kind == "number" for kind in totals["kinds"]], bool)[attribute]
    is_erm = np.array([bool(each) and each["report"]["learner"] == "erm" for each in trainings], bool)
    consensus = np.where(is_erm[attribute], ERM_CONSENSUS_WEIGHT, 1.0)
    truth = np.where(static & ~numeric, 1.0, TRUTH_WEIGHT)

    def error(name: str, prior: Any = 0.0, strength: Any = 0.0) -> Floats:
        weight, total = (
            consensus * sums["errors"][name][part] + truth * sums["judged"][name][part]
            for part in ("weight", "total")
        )
        return _ratio(total + prior * strength, weight + strength, weight > 0)

    def habit(name: str) -> Floats:
        return _ratio(sums["habits"][name]["total"], weight := sums["habits"][name]["weight"], weight > 0)

    right = error("right", np.where(numeric, 0.97, 0.8), np.where(numeric, 15, 3)).clip(0.02, 0.995)
    exact = error("exact", np.where(static, 0.2, 0.6), 0.5).clip(1e-4, 0.995)
    bias, spread = np.nan_to_num(error("bias", 0.0, 5.0)), np.nan_to_num(error("noise", 0.3, 0.5), nan=0.3)
    # The noise of fixed facts was kept as a mean square.
    spread = np.where(static, np.sqrt(np.maximum(spread - bias**2, 0.02 * np.abs(spread))), spread).clip(0.01)
    fact_scales = np.exp([each["findings"][1][3] if each else math.nan for each in trainings])
    scale = np.where(static, fact_scales[attribute], error("unit"))
    erf = np.vectorize(math.erf, [float])
    near = (erf((0.5 - bias) / spread / math.sqrt(2)) + erf((0.5 + bias) / spread / math.sqrt(2))) / 2
    of_numbers = {
        "noise": spread * np.sqrt(1 - exact) * scale,
        "bias": np.where(static, bias * scale, error("offset")),
        "scale": scale,
        "exact_rate": exact,
    }
    return {name: np.where(numeric, column, math.nan) for name, column in of_numbers.items()} | {
        "reliability": np.where(numeric, right * (exact + (1 - exact) * near), right),
        "accuracy": right,
        "lag_seconds": habit("lag").clip(0),
        "miss_rate": habit("miss").clip(0, 1),
    }


def _ratio(total: Floats, weight: Floats, is_known: Any) -> Floats:
    ratio: Floats = np.divide(total, weight, np.full(len(total), math.nan), where=is_known)
    return ratio


def _origins(totals: Document) -> list[str | None]:
    """Each source had a few suspects, with how often it had shared their errors."""
    suspects = totals["source_suspects"]
    rates = np.where(suspects["chances"] > LEAST_CHANCES, suspects["shared"] / suspects["chances"].clip(1), 0)
    likeliest = suspects["source"][np.arange(len(suspects)), rates.argmax(axis=1)]
    return picked([*totals["sources"], None], np.where(rates.max(axis=1) > COPYING, likeliest, -1))
