"""A source's bias on one entity."""

import math

from streamfuse.engine.window.ballot import noise_variance
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.model.jit import kernel
from streamfuse.model.order import median, middle_mean
from streamfuse.trust.means import MEMORY, observe
from streamfuse.trust.records import Record

OFFSET_MEMORY, YOUNG = 60, 10
SIGNIFICANCE = 6.0
"""The squared standard errors by which an offset must stand out before any of it is taken off."""
MIDDLE = 0.08
"""The sources within this much weight of the median are taken to have no bias on average."""


@kernel
def estimate_bias(window: Window, voice: Record) -> None:
    """The source's bias on all entities, moved toward this entity's as far as that is significant."""
    general = window.sources[voice.source].bias * window.entity.scale if window.entity.is_tracked else 0.0
    excess = voice.offset - general
    chance = SIGNIFICANCE * (1.25 * voice.offset_spread) ** 2 / max(voice.offsets - 1, 1)
    voice.bias = general
    if voice.offsets > 2 and excess * excess > chance:
        voice.bias += excess - chance / excess
    # A source that is often exactly right has errors, but no bias.
    voice.bias *= max(0.0, 1 - 3 * window.sources[voice.source].exact)


@kernel
def learn_offset(window: Window, voice: Record, error: float) -> None:
    if (
        voice.offsets > YOUNG
        and abs(error - voice.offset) > 6 * voice.offset_spread + 2 * window.entity.scale
    ):
        return  # junk, which would otherwise be corrected by degrees into something plausible
    if voice.offsets == 2 and window.entity.is_tracked:
        # Of the first three errors, one far from the other two is junk.
        nearer = voice.offset + math.copysign(voice.offset_spread / 2, error - voice.offset)
        if voice.offset_spread > 4 * abs(error - nearer) + 2 * window.entity.scale:
            voice.offsets, voice.offset, voice.offset_spread = 1, nearer, 0.0
    voice.offsets = min(voice.offsets + 1, OFFSET_MEMORY)
    surprise = error - voice.offset
    if voice.offsets > 2:
        bound = 3 * voice.offset_spread + 0.1 * window.entity.scale
        surprise = min(max(surprise, -bound), bound)
    gain = max(1 / voice.offsets, 2 / (voice.offsets + 4))
    voice.offset += gain * surprise
    if voice.offsets > 1:
        voice.offset_spread += max(gain, 1 / (voice.offsets - 1)) * (abs(surprise) - voice.offset_spread)
    if voice.offsets > 4 and window.entity.is_tracked:
        source, spread = window.sources[voice.source], voice.offset_spread / window.entity.scale
        observe(source.own.habits.spread, min(spread, 10.0), 1.0, MEMORY)
        ratio = min((spread + 0.02) / (source.spread + 0.02), 10.0)
        voice.roughness = 1 + (ratio - 1) * voice.offsets / (voice.offsets + YOUNG)
    estimate_bias(window, voice)


@kernel
def centre_biases(window: Window, ballot: Ballot) -> None:
    """A bias that all sources share cannot be seen, so the middle source is taken to have none."""
    count = 0
    for voice_index in range(window.entity.voices.count):
        voice = window.voices[voice_index]
        source = window.sources[voice.source]
        if voice.is_anchored or source.own.judged.bias.weight + source.peers.judged.bias.weight > 0:
            window.entity.disunity = 0.0
            return
        if voice.offsets and not source.is_shadow and source.independence > 0.5:
            ballot.keys[count] = voice.bias
            ballot.weights[count] = 1 / (noise_variance(source) * voice.roughness)
            count += 1
    shared = middle_mean(ballot.keys, ballot.weights, ballot.order, count, MIDDLE) if count else 0.0
    if shared:
        for voice_index in range(window.entity.voices.count):
            window.voices[voice_index].offset -= shared
            estimate_bias(window, window.voices[voice_index])
    for position in range(count):
        ballot.keys[position] = abs(ballot.keys[position] - shared) / window.entity.scale
    window.entity.disunity = min(median(ballot.keys, ballot.order, count), 100.0) if count else 0.0
