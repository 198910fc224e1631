"""A voice's own bookkeeping: where a report belongs among its others, and the rhythm that it keeps."""

import math

from streamfuse.engine.window.ballot import noise_variance
from streamfuse.engine.window.edit import STUCK_AFTER
from streamfuse.engine.window.layout import HELD_REPORTS, UNMAPPED, Window
from streamfuse.model.jit import kernel
from streamfuse.model.likeness import ABBREVIATED, RESPELLED
from streamfuse.trust.estimates import estimate_source
from streamfuse.trust.labels import resemblance
from streamfuse.trust.means import MEMORY, observe
from streamfuse.trust.records import Record

RHYTHM_MEMORY, STATE_MEMORY = 40, 10.0
OVERDUE_BEATS, OVERDUE_SPREADS = 3.0, 15.0
"""A voice is silent after so many of its beats, and so many times their spread."""
REPEATER = 0.05
"""A source of labels that repeats itself less than this sends only on change, so it is never overdue."""
BURST = 3
"""So many first beats may be those of a burst, and far shorter than the rest."""
ROUND_WIDTH = 0.45
"""In beats: just short of halfway to the next round."""


@kernel
def _follow(typical: float, sample: float, samples: int, credible: float) -> float:
    """A running mean that one wild sample cannot carry off, unless a sample of that size is `credible`."""
    most = max(5 * typical, credible) if samples > 1 else math.inf
    return typical + (min(sample, most) - typical) / samples


@kernel
def _sustained_change(window: Window, voice_index: int, value: float) -> float:
    """The least of a voice's last changes. A spike makes only two that are large."""
    held, least = window.voices[voice_index].held, math.inf
    for slot in range(held - 1, max(held - 4, -1), -1):
        earlier = window.reports[voice_index, slot].value
        least, value = min(least, abs(value - earlier)), earlier
    return least


@kernel
def note_beat(window: Window, voice: Record, time: float) -> None:
    source, attribute = window.sources[voice.source], window.attribute
    if voice.held and time > voice.heard:
        voice.beats = min(voice.beats + 1, RHYTHM_MEMORY)
        quiet = time - voice.heard
        if voice.beats > 1:
            off_beat = min(abs(quiet - voice.beat), 20 * voice.beat)
            observe(source.own.habits.on_beat, off_beat < 0.2 * voice.beat, 1.0, MEMORY)
            voice.beat_spread += (off_beat - voice.beat_spread) / (voice.beats - 1)
        voice.beat = _follow(voice.beat, quiet, voice.beats, quiet if voice.beats <= BURST else 0.0)
    voice.heard, voice.unanswered = max(voice.heard, time), 0
    voice.round_width = ROUND_WIDTH * voice.beat if source.on_beat > 0.5 else 0.0
    voice.patience = math.inf
    if voice.beats > 1 and (attribute.is_numeric or source.repeats > REPEATER):
        spread = voice.beat_spread + voice.beat / voice.beats**2
        voice.patience = OVERDUE_BEATS * voice.beat + OVERDUE_SPREADS * spread
    voice.patience = min(voice.patience, attribute.stale_after)
    if window.entity.is_tracked:
        voice.tolerance = window.entity.scale * (3 * math.sqrt(noise_variance(source)) + 0.1)
    else:
        voice.tolerance = window.entity.scale


@kernel
def learn_rhythm(window: Window, voice: Record, repeat: bool) -> None:
    source = window.sources[voice.source]
    habits = source.own.habits
    observe(habits.repeats, repeat, 1.0, MEMORY)
    observe(habits.stuck, repeat and voice.contradictions >= STUCK_AFTER, 1.0, STATE_MEMORY)
    if voice.patience < math.inf:
        observe(habits.patience, voice.patience, 1.0, STATE_MEMORY)
    if source.reports < 20 or (repeat and source.repeats < 2 * REPEATER):
        estimate_source(source, window.attribute)


@kernel
def note_change(window: Window, voice_index: int, time: float, value: float) -> None:
    entity, voice = window.entity, window.voices[voice_index]
    previous = window.reports[voice_index, voice.held - 1]
    voice.changes = min(voice.changes + 1, RHYTHM_MEMORY)
    credible = 5 * entity.pace if entity.is_tracked else math.inf
    voice.interval = _follow(voice.interval, time - previous.time, voice.changes, credible)
    if window.attribute.is_numeric:
        credible = _sustained_change(window, voice_index, value)
        voice.change = _follow(voice.change, abs(value - previous.value), voice.changes, credible)
        return
    # A source keeps to its own spelling, so a change between two spellings says that they differ.
    voice.change, dynamics = 1.0, window.attribute.own.dynamics
    alike = resemblance(window.labels, previous.value, value)
    if alike == RESPELLED:
        observe(dynamics.respelled, 0.0, 0.2, MEMORY)
    elif alike == ABBREVIATED:
        observe(dynamics.abbreviated, 0.0, 0.2, MEMORY)


@kernel
def _keep_vote(window: Window, voice: int) -> None:
    """Fold the oldest report into its update, which then stands without it."""
    report, source = window.reports[voice, 0], window.sources[window.voices[voice].source]
    if report.update < 0 or report.update == window.reports[voice, 1].update:
        return
    if report.is_copy or source.is_shadow or not window.entity.is_tracked:
        return
    update = window.updates[report.update]
    if update.is_known:
        update.kept_value, update.kept_weight = update.value, 1e4
    elif not window.attribute.is_numeric:
        if report.value == update.value:
            odds = update.kept_weight if update.kept_value == update.value and update.kept_weight else 1.0
            update.kept_value = update.value
            update.kept_weight = min(odds * max(source.right / (1 - source.right), 1.0), 1e6)
    elif update.precision > 0:
        value, weight = report.value - window.voices[voice].bias, 1 / noise_variance(source)
        if report.value == update.value or update.kept_weight == 0:
            update.kept_value = update.value if report.value == update.value else value
        if abs(value - update.value) <= window.voices[voice].tolerance:
            update.kept_weight += weight
            if update.kept_value != update.value:
                update.kept_value += (value - update.kept_value) * weight / update.kept_weight


@kernel
def hold_report(window: Window, voice_index: int, slot: int, time: float, value: float) -> int:
    """Insert a report at `slot`, letting go of the oldest if the voice is full. Returns where it went."""
    voice, reports = window.voices[voice_index], window.reports
    if voice.held == HELD_REPORTS:
        _keep_vote(window, voice_index)
        slot -= 1
        for earlier in range(slot):
            reports[voice_index, earlier] = reports[voice_index, earlier + 1]
    else:
        for later in range(voice.held, slot, -1):
            reports[voice_index, later] = reports[voice_index, later - 1]
        voice.held += 1
    report = reports[voice_index, slot]
    report.time, report.until, report.value, report.update = time, time, value, UNMAPPED
    report.is_settled = report.is_judged = report.is_copy = False
    return slot


@kernel
def set_patience(window: Window) -> None:
    """The value is stale once every source is overdue."""
    entity, attribute = window.entity, window.attribute
    entity.patience = attribute.stale_after
    if attribute.stale_after < math.inf or attribute.is_static or entity.is_fixed:
        return
    patience, on_change = 0.0, False
    for voice_index in range(entity.voices.count):
        voice = window.voices[voice_index]
        if voice.patience < math.inf:
            patience = max(patience, voice.heard + voice.patience - entity.time)
        on_change |= voice.patience == math.inf and voice.beats > 1 and voice.held > 0
    if patience > 0 and not on_change:
        entity.patience = patience
