"""A source's lag is a fixed delay plus a wait that varies, whose mean is its jitter."""

import math

from streamfuse.model.constants import (
    FIRST_LAG,
    LAG_ANCHOR,
    LEAST_JITTER,
    LEAST_LEAD,
    LEAST_PROBES,
    OUTLIER_CLIP,
    PROBED_LAGS,
)
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.means import estimate, learn, learn_deviation, restart


@kernel
def delay_of(source: Record) -> float:
    """Only differences of delays can be learned, so this may be a little below zero."""
    return float(source.lag.value - source.jitter.value)


@kernel
def jitter_of(source: Record, pace: float) -> float:
    return max(source.jitter.value, LEAST_JITTER * pace)


@kernel
def guess_lag(source: Record, pace: float) -> None:
    """A lag has no prior until some entity's pace gives it a unit."""
    if source.jitter.prior == 0:
        source.jitter.prior = source.lag.prior = FIRST_LAG * pace
        estimate(source.jitter)
        estimate(source.lag)


@kernel
def learn_lag(source: Record, entity: Record, lag: float, doubt: float) -> None:
    """`doubt` is the variance of the update's time, as the other sources have it."""
    jitter, surprise = jitter_of(source, entity.pace), lag - source.lag.value
    reach = OUTLIER_CLIP * math.sqrt(jitter * jitter + doubt)
    weight = min(max(entity.pace, jitter) ** 2 / doubt, 1.0)
    learn(
        source.lag,
        source.lag.value + min(max(surprise, -reach), reach) - LAG_ANCHOR * entity.least_delay,
        weight,
    )
    learn_deviation(source.jitter, jitter, surprise, doubt)


@kernel
def restart_if_slower(source: Record, pace: float, least_delay: float) -> None:
    """EMA can settle on taking a slow source for a quick and noisy one. Its probes show when it has."""
    errors, best, present = source.probe_errors, 0, 0
    for probe in range(len(PROBED_LAGS)):
        best = probe if errors[probe] < errors[best] else best
        present = probe if PROBED_LAGS[probe] * pace <= source.lag.value - least_delay else present
    lag, error = (
        PROBED_LAGS[best] * pace,
        min(errors[present], errors[min(present + 1, len(PROBED_LAGS) - 1)]),
    )
    is_clear = source.probes > LEAST_PROBES and errors[best] < error * (1 - 1 / math.sqrt(source.probes))
    if is_clear and lag > 1.5 * (source.lag.value - least_delay) + pace / 2:
        restart(source.lag, least_delay + lag, LEAST_PROBES)
        restart(source.jitter, lag / 2, LEAST_PROBES)
        restart(source.lead, LEAST_LEAD, LEAST_PROBES)
        for mean in (source.noise, source.miss, source.wrong):
            restart(mean, mean.prior, LEAST_PROBES)
