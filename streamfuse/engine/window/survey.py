"""An entity's scale, pace and other bearings. They are medians over its voices, so no minority sets them."""

import math

from streamfuse.engine.learning.offsets import centre_biases
from streamfuse.engine.window.edit import is_counted
from streamfuse.engine.window.lags import measure_lags, measure_rate
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.model.jit import kernel
from streamfuse.model.order import median
from streamfuse.trust.means import MEMORY, observe

SMALLEST_SCALE = 1e-30
ENOUGH_CHANGES = 8
"""Where just half of the sources change, they are believed after this many."""
CROWD = 12


@kernel
def _spread_of_values(window: Window, ballot: Ballot) -> float:
    """The typical distance between the sources' values, for an entity that has yet to change."""
    count = 0
    for voice_index in range(window.entity.voices.count):
        voice = window.voices[voice_index]
        if is_counted(window, voice):
            ballot.keys[count] = window.reports[voice_index, voice.held - 1].value
            count += 1
    if count == 0:
        return 1.0
    middle = median(ballot.keys, ballot.order, count)
    apart = 0
    for position in range(count):
        ballot.keys[apart] = abs(ballot.keys[position] - middle)
        apart += ballot.keys[apart] > 0
    if 2 * apart <= count or count < 3:
        return 1e-6 * abs(middle)
    return 3 * median(ballot.keys, ballot.order, apart)


@kernel
def _measure_changes(window: Window, ballot: Ballot, may_begin: bool) -> None:
    entity, attribute = window.entity, window.attribute
    changing = voters = changes = passing = 0
    first = entity.time
    for voice_index in range(entity.voices.count):
        voice = window.voices[voice_index]
        if is_counted(window, voice):
            voters += voice.beats > 0 or entity.reports < 3 * entity.voices.count
            passing, first = passing + (voice.beats == 0), min(first, voice.heard)
            if voice.changes:
                ballot.keys[changing], ballot.weights[changing] = voice.change, voice.interval
                changing, changes = changing + 1, changes + voice.changes
    if 2 * changing > voters or (2 * changing == voters and changes >= ENOUGH_CHANGES):
        if not (may_begin or entity.is_tracked):
            return
        entity.is_tracked = True
        entity.pace = max(median(ballot.weights, ballot.order, changing), 1e-6)
        entity.scale = max(median(ballot.keys, ballot.order, changing), SMALLEST_SCALE)
        observe(attribute.own.dynamics.log_pace, math.log(entity.pace), 1.0, MEMORY)
    elif passing >= CROWD and 2 * passing > voters and first < entity.time:
        # Sources that each speak once have no changes of their own to go by.
        entity.is_tracked, entity.pace = True, CROWD / 2 * (entity.time - first) / passing
        if attribute.is_numeric:
            entity.scale = max(_spread_of_values(window, ballot) / 3, SMALLEST_SCALE)
    elif (
        attribute.lessons > CROWD
        and not attribute.is_numeric
        and entity.updates.count
        and not entity.is_tracked
    ):
        entity.is_tracked, entity.pace = True, math.exp(attribute.log_pace)


@kernel
def survey(window: Window, ballot: Ballot, may_begin: bool) -> None:
    """Tracking `may_begin` with a source's second change, which is never in the middle of a round."""
    entity, attribute = window.entity, window.attribute
    if not attribute.is_static and not entity.is_fixed:
        _measure_changes(window, ballot, may_begin)
    entity.step, entity.drift, entity.voters = attribute.step, 0.0, 0
    for voice in range(entity.voices.count):
        source = window.sources[window.voices[voice].source]
        entity.voters += not (source.is_shadow or source.is_truth)
    if entity.is_tracked:
        measure_rate(window, ballot)
        measure_lags(window, ballot)
        if attribute.is_numeric:
            drift = (entity.drift_total / entity.scale + 5 * attribute.drift) / (entity.drift_weight + 5)
            chance = 4 * entity.step**2 / (entity.drift_weight + 5)
            entity.drift = min(max(drift - chance / drift, -3.0), 3.0) if drift * drift > chance else 0.0
    elif attribute.is_numeric:
        entity.scale = max(_spread_of_values(window, ballot), SMALLEST_SCALE)
    if attribute.is_numeric:
        entity.decimals = 10.0 ** (3.0 - math.floor(math.log10(entity.scale)))
        centre_biases(window, ballot)
    entity.survey_in = min(entity.reports // 8, 4 * entity.voices.count) if entity.is_tracked else 0
