"""Seeded crowds that report on fixed facts, for the tests and benchmarks of SLiMFast."""

from typing import NamedTuple

import numpy as np

from streamfuse import AttributeSettings, Fuser, FusionSettings, Reports
from streamfuse.engine.records import ALWAYS, Features, Value

TIER_LOG_ODDS = {"gold": 2.5, "silver": 1.0, "tin": -0.5}
AGE_LOG_ODDS = 0.5


class Crowd(NamedTuple):
    reports: Reports
    truths: dict[str, Value]
    features: dict[str, Features]
    accuracies: dict[str, float]


def crowd(
    entities: int, sources: int, votes: int = 5, classes: int = 3, own_spread: float = 0.3, seed: int = 0
) -> Crowd:
    """Accuracy is a logistic function of a source's tier, its age and a weight of its own."""
    random = np.random.default_rng(seed)
    tiers, ages = random.choice(list(TIER_LOG_ODDS), sources).tolist(), random.normal(size=sources)
    log_odds = np.array([TIER_LOG_ODDS[tier] for tier in tiers]) + AGE_LOG_ODDS * ages
    accuracies = 1 / (1 + np.exp(-log_odds - random.normal(0, own_spread, sources)))
    truths = random.integers(classes, size=entities)
    entity = np.repeat(np.arange(entities), votes)
    source = np.concatenate([random.choice(sources, votes, replace=False) for _ in range(entities)])
    is_wrong = random.random(len(source)) > accuracies[source]
    said = (truths[entity] + is_wrong * random.integers(1, classes, len(source))) % classes
    names = [f"source-{index}" for index in range(sources)]
    return Crowd(
        Reports(
            [f"entity-{index}" for index in entity],
            [names[index] for index in source],
            [f"class-{index}" for index in said],
            np.arange(len(source), dtype=np.float64),
        ),
        {f"entity-{index}": f"class-{truth}" for index, truth in enumerate(truths)},
        {
            name: {"tier": tier, "age": 30 + 8 * age}
            for name, tier, age in zip(names, tiers, ages.tolist(), strict=True)
        },
        dict(zip(names, accuracies.tolist(), strict=True)),
    )


def as_truths(facts: dict[str, Value]) -> Reports:
    return Reports(list(facts), [None] * len(facts), list(facts.values()), [ALWAYS] * len(facts))


def fact_fuser(features: dict[str, Features] | None = None, every_change: bool = False, **settings) -> Fuser:
    fuser = Fuser(FusionSettings(AttributeSettings(static=True, **settings)), every_change=every_change)
    for source, its_features in (features or {}).items():
        fuser.set_features(source, its_features)
    return fuser


def fuse_facts(
    reports: Reports,
    known: dict[str, Value] | None = None,
    features: dict[str, Features] | None = None,
    **settings,
) -> Fuser:
    """As `streamfuse fuse --static` does it."""
    fuser = fact_fuser(features, **settings)
    fuser.ingest(as_truths(known or {}))
    fuser.ingest(reports)
    fuser.revisit()
    return fuser


def error_rate(fuser: Fuser, truths: dict[str, Value]) -> float:
    return float(np.mean([fuser.get(entity).value != truth for entity, truth in truths.items()]))
