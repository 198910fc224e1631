"""The engine's running sums and weights, against slow and obvious ways to work them out.

Reports go through the public `Fuser`. Its records are then read, but never written.
"""

import numpy as np
import pytest

from streamfuse import Fuser
from streamfuse.engine.layout import COUNTED, LIVE_REPORTS, UNMAPPED
from streamfuse.model import constants
from tests.engine.world import START


def records(fuser):
    store = fuser._store
    entity = store.entities[0]
    streams = store.streams[entity["start"] : entity["start"] + entity["streams"]]
    return entity, streams, store.sources[streams["source"]], store.attributes[entity["attribute"]]


def feed(seed, count, is_messy):
    """A walk, told with noise and lags. A messy one has corrections, late reports and withdrawals too."""
    rng = np.random.default_rng(seed)
    noises, lags, rows = rng.uniform(0.02, 0.3, count), rng.uniform(0, 1.5, count), []
    for turn, truth in enumerate(np.cumsum(rng.normal(0, 1, 80))):
        for index in np.flatnonzero(rng.random(count) < 0.8):
            time, value = turn + lags[index] + rng.uniform(0, 0.2), truth + rng.normal(0, noises[index])
            mess = rng.integers(12) if is_messy else None
            rows.append(
                (time + 1.3 * (mess == 0), f"s{index}", None if mess == 1 else float(value), START + time)
            )
            if mess == 2:
                rows.append((time + 0.1, f"s{index}", float(value + 0.5), START + time))
    return [row[1:] for row in sorted(rows, key=lambda row: row[0])]


@pytest.mark.parametrize("is_messy", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_windows_sums_are_those_of_its_mapped_reports(seed, is_messy):
    fuser, mapped, checked = Fuser(), {}, 0
    for row in feed(seed, 3 + seed, is_messy):
        fuser.report("e", *row)
        entity, streams, _, _ = records(fuser)
        # A report that its stream has let go of stays in the sums, so `mapped` keeps it.
        for place, stream in enumerate(streams):
            held = stream["reports"][: stream["held"]]
            for key, (_, slot, _) in list(mapped.items()):
                if key[0] == place and slot < LIVE_REPORTS and not stream["held"]:
                    del mapped[key]  # withdrawn
            for slot, report in enumerate(held):
                is_biased = stream["bias"] != 0 or mapped.get((place, report["time"]), [False])[-1]
                mapped[place, report["time"]] = report.copy(), slot, is_biased
        for update in entity["updates"][: entity["length"]]:
            its = [
                (key[0], *each)
                for key, each in mapped.items()
                if each[0]["update"] == update["serial"] != UNMAPPED
            ]
            weights, values = (np.array([each[1][name] for each in its]) for name in ("weight", "value"))
            assert update["backers"] == len(its)
            assert update["authors"] == np.bitwise_xor.reduce([each[0] for each in its])
            assert update["weight"] == pytest.approx(weights.sum(), rel=0.01)
            assert update["time_weight"] == pytest.approx(
                sum(each[1]["time_weight"] for each in its), rel=0.01
            )
            if not any(each[-1] for each in its):
                assert update["value"].real == pytest.approx(
                    np.average(values.real, weights=weights), abs=0.01
                )
                checked += 1
    assert checked > 500


def kalman_weights(variances, staleness):
    """Of readings of a random walk, the oldest first: what each adds to the filter's last estimate."""
    weights, doubt = np.eye(len(variances))[0], variances[0]
    for place in range(1, len(variances)):
        doubt += staleness[place - 1] - staleness[place]
        gain = doubt / (doubt + variances[place])
        weights, doubt = weights + gain * (np.eye(len(variances))[place] - weights), (1 - gain) * doubt
    return weights, doubt


@pytest.mark.parametrize("seed", range(3))
def test_the_polls_weights_are_those_of_a_kalman_filter(seed):
    fuser, checked = Fuser(), 0
    for row in feed(seed, 3 + 2 * seed, is_messy=False):
        fuser.report("e", *row)
        entity, streams, sources, attribute = records(fuser)
        counted = [place for place in np.argsort(streams["heard"]) if streams["standing"][place] == COUNTED]
        if not entity["beat"]:
            continue
        streams, sources = streams[counted], sources[counted]
        power = np.clip(attribute["power"]["value"], constants.LEAST_POWER, constants.MOST_POWER)
        motion = np.exp(float(attribute["log_motion"]["value"] + entity["log_motion"]))
        stale = motion * ((entity["time"] - streams["heard"]) / entity["beat"]) ** power
        own = sources["variance"] + streams["excess"] + (1 - constants.SHARED_STALENESS) * stale
        weights, doubt = kalman_weights(own / streams["share"], constants.SHARED_STALENESS * stale)
        assert streams["weight"] == pytest.approx(weights, abs=1e-4)
        assert entity["poll_variance"] == pytest.approx(doubt, rel=1e-3)
        checked += 1
    assert checked > 100
