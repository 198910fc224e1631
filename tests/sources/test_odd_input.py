"""Seeded mixtures of all that can happen to an attribute, with no number ever lost to NaN."""

import math

import numpy as np
import pytest

from streamfuse import AttributeSettings, Fuser, FusionSettings, Limits, Reports
from streamfuse.engine.records import ALWAYS, Key

VALUES = {
    "number": [0.0, 0.0, 1.5, 1.5, 1.6, -3.0, 1e-200, 1e25, None],
    "constant": [7.0],
    "label": ["yes", "yes", "Yes", "no", "no", "none", None],
    "unanimous": ["yes"],
    "open": [f"label {index * 7919}" for index in range(40)],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_answers_and_ratings_stay_finite(static, seed):
    random = np.random.default_rng(seed)
    settings = FusionSettings(AttributeSettings(static=static), limits=Limits(sources_per_entity=6))
    fuser, peer = Fuser(settings), Fuser(settings)

    def pick(options):
        return options[random.integers(len(options))]

    def row(time):
        attribute, entity = pick(list(VALUES)), f"e{random.integers(60)}"
        source = None if random.random() < 0.02 else f"s{random.integers(12)}"
        return (
            entity,
            source,
            pick(VALUES[attribute]),
            time if source or random.random() < 0.5 else ALWAYS,
            attribute,
        )

    for step in range(8):
        for each in (fuser, peer):
            each.ingest(Reports(*zip(*map(row, range(500 * step, 500 * step + 500)), strict=True)))
        for _ in range(6):
            features = {"size": pick([0, 1, 1e300, "large", True]), "same": 5}
            fuser.set_features(f"s{random.integers(12)}", pick([features, features, {}]))
        fuser.delete([Key(f"e{random.integers(60)}", attribute) for attribute in VALUES])
        fuser.set_peers([peer.experience()] * (step % 2))
        fuser.load(peer.dump(peer.keys()[step::20]))
        fuser.revisit(pick([50, 20_000]))
        for fused in fuser.drain():
            figures = (fused.low, fused.high, fused.confidence, *fused.sources.values())
            assert all(math.isfinite(figure) for figure in figures if figure is not None), fused
        for rating in fuser.ratings():
            assert 0 <= (rating.reliability or 0) <= 1, rating
            assert 0 <= (rating.noise or 0) < math.inf, rating
