"""How likely a step between numbers is, and whether the votes for one are to be believed."""

import math

from streamfuse.engine.window.edit import is_counted
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.model.densities import bell, junk_density, wide_bell
from streamfuse.model.jit import kernel
from streamfuse.model.priors import SOFTNESS, listed_step_density
from streamfuse.trust.records import Record

SECOND_OPINION = 10.0
"""How much likelier one agreeing source makes a surprising step. Junk agrees too, so it is modest."""


@kernel
def step_density(window: Window, step: float, doubt: float, seconds: float) -> float:
    """Of a true step, in scales, that is measured with variance `doubt` and took so many seconds."""
    entity, attribute = window.entity, window.attribute
    surprise, variance = step - entity.drift, entity.step**2 + doubt
    density = (1 - attribute.wide) * bell(surprise, variance) + attribute.wide * wide_bell(surprise, variance)
    if attribute.step_chances[0] > 0:
        listed = listed_step_density(step, doubt, attribute.step_sizes, attribute.step_chances, entity.scale)
        density = (1 - SOFTNESS) * listed + SOFTNESS**3 * density
    if (abs(step) - 2 * math.sqrt(doubt)) * entity.scale > attribute.max_rate * max(seconds, 1e-9):
        density *= SOFTNESS**3
    return float(density)


@kernel
def _most_have_jumped(window: Window, index: int, origin: float, value: float) -> bool:
    """The median's own test, which is hard to fool: have most sources gone from `origin` toward `value`?"""
    movers, moved, stayed = 0, 0.0, 0.0
    for voice_index in range(window.entity.voices.count):
        voice = window.voices[voice_index]
        if is_counted(window, voice):
            source, report = window.sources[voice.source], window.reports[voice_index, voice.held - 1]
            latest, oldest = report.value - voice.bias, window.reports[voice_index, 0].value - voice.bias
            weight = 1.0 if source.family == voice.source else source.independence
            if abs(latest - value) >= abs(latest - origin):
                stayed += weight * (1 if voice.heard >= window.updates[index].first_seen else 1 - source.miss)
            # A slow source may be near the value only because the truth once was.
            elif not 0 <= report.update < index or abs(oldest - origin) < abs(oldest - value):
                movers, moved = movers + 1, moved + weight
    return moved > stayed and (movers > 1 or stayed == 0)


@kernel
def _rival_odds(
    window: Window, ballot: Ballot, count: int, previous: Record, level: float, seconds: float, backers: float
) -> float:
    """How much better the dissenting votes fit as the step than as junk, unless they are outnumbered."""
    odds = dissenters = 0.0
    for position in range(count):
        vote = ballot.votes[position]
        if vote.share > 0 and vote.stale == 0 and vote.agreement <= 0.5:
            sound = vote.right * step_density(window, vote.level, vote.variance + previous.variance, seconds)
            odds += vote.share * sound / ((1 - vote.right) * junk_density(vote.level - level))
            dissenters += vote.share
    return max(odds, 1.0) if dissenters > backers - 0.5 else 1.0


@kernel
def is_plausible(window: Window, ballot: Ballot, count: int, index: int, before: int, level: float) -> bool:
    """Whether the votes that agree on `level` are likelier right than junk."""
    update, previous = window.updates[index], window.updates[before]
    backers, right, variance = 0.0, 0.0, 1e9
    for position in range(count):
        vote = ballot.votes[position]
        if vote.share > 0 and vote.agreement > 0.5:
            backers += vote.share * (abs(vote.level - level) < abs(vote.level))  # a noisy vote fits anything
            right, variance = max(right, vote.right), min(variance, vote.variance)
    if level * level < 9 * (variance + previous.variance):
        return True
    seconds = update.first_seen - previous.first_seen
    sound = right * step_density(window, level, variance + previous.variance, seconds)
    junk = (1 - right) * junk_density(level)
    junk *= _rival_odds(window, ballot, count, previous, level, seconds, backers)
    if sound * (SECOND_OPINION if backers > 1.5 else 1.0) >= junk:
        return True
    value = previous.value + level * window.entity.scale
    update.is_jump = update.is_jump or _most_have_jumped(window, index, previous.value, value)
    return bool(update.is_jump)
