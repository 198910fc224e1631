"""The engine's running sums and weights, against slow and obvious ways to work them out.

Reports go through the public `Fuser`. Its records are then read, but never written.
"""

from collections import namedtuple
from functools import reduce
from math import isclose
from operator import xor

import numpy as np
import pytest

from streamfuse import Fuser
from streamfuse.engine.layout import COUNTED, LIVE_REPORTS, REPORT
from streamfuse.model import constants
from tests.engine.world import START

Held = namedtuple("Held", ["place", "is_live", "is_biased", *REPORT.names])


def records(fuser):
    store = fuser._store
    entity = store.entities[0]
    streams = store.streams[entity["start"] : entity["start"] + entity["streams"]]
    return entity, streams, store.sources[streams["source"]], store.attributes[entity["attribute"]]


def feed(seed, count, is_messy):
    """A walk, told with noise and lags. A messy one has corrections, late reports and withdrawals too."""
    rng = np.random.default_rng(seed)
    noises, lags, rows = rng.uniform(0.02, 0.3, count), rng.uniform(0, 1.5, count), []
    for turn, truth in enumerate(np.cumsum(rng.normal(0, 1, 60))):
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
    for source, value, time in feed(seed, 3 + seed, is_messy):
        fuser.report("e", source, value, time)
        entity, streams, _, _ = records(fuser)
        # A report that its stream has let go of stays in the sums, so `mapped` keeps it.
        for place, stream in enumerate(streams):
            if not stream["held"]:  # a withdrawal takes the live reports out
                mapped = {key: each for key, each in mapped.items() if key[0] != place or not each.is_live}
            for slot, report in enumerate(stream["reports"][: stream["held"]].tolist()):
                key, is_biased = (place, report[0]), stream["bias"] != 0
                is_biased |= key in mapped and mapped[key].is_biased
                mapped[key] = Held(place, slot < LIVE_REPORTS, is_biased, *report)
        for update in entity["updates"][: entity["length"]][-5:]:
            serial = int(update["serial"])
            its = [each for each in mapped.values() if each.update == serial]
            weight = sum(each.weight for each in its)
            assert update["backers"] == len(its)
            assert update["authors"] == reduce(xor, (each.place for each in its))
            assert isclose(update["weight"], weight, rel_tol=0.01)
            assert isclose(update["time_weight"], sum(each.time_weight for each in its), rel_tol=0.01)
            if not any(each.is_biased for each in its):
                assert abs(update["value"] - sum(each.weight * each.value for each in its) / weight) < 0.01
                checked += 1
    assert checked > 300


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
        own = sources["variance"] + (1 - constants.SHARED_STALENESS) * stale
        weights, doubt = kalman_weights(own / streams["share"], constants.SHARED_STALENESS * stale)
        assert streams["weight"] == pytest.approx(weights, abs=1e-4)
        assert entity["poll_variance"] == pytest.approx(doubt, rel=1e-3)
        checked += 1
    assert checked > 100
