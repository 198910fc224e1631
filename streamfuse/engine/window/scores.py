"""Fills the lattice: how well a report fits each update, and each gap between them."""

from itertools import pairwise

from streamfuse.engine.window.edit import BELIEVED, TIME_GRAIN, is_counted, is_queued, jitter_of
from streamfuse.engine.window.labels import next_label_chance
from streamfuse.engine.window.layout import Window
from streamfuse.engine.window.steps import step_density
from streamfuse.model.densities import bell, junk_density, lag_density, lag_quantile, lag_survival
from streamfuse.model.jit import kernel
from streamfuse.model.mapping import SMALLEST, Lattice
from streamfuse.trust.estimates import COINCIDENCE, LEAST_NOISE
from streamfuse.trust.labels import chance, report_chances, step_chance

STRAY_LAGS, STRAY_UPDATES = 0.04, 0.007
"""The shares of reports, and of first reports, whose lag is nothing like their source's usual one."""
LEAST_AGAIN, LEAST_AGAIN_POLLED = 0.003, 0.02
"""The share of changed reports that tell of the same update as the one before."""
MOST_BRIDGE = 50.0
"""How much likelier a value can be for lying on the way between two updates."""
STRATA = (0.0, 0.03, 0.15, 0.5, 1.0)
"""Quantiles of a report's lag, over which the chance that nobody else has reported is integrated."""
MIDDLES = tuple((low + high) / 2 for low, high in pairwise(STRATA))
LEAST_SILENCE = 0.005
"""Sources miss updates together, so their silence is never proof."""

Silences = tuple[float, float, float, float]


@kernel
def _silence(window: Window, family: int, times: Silences) -> tuple[Silences, float]:
    """The chance that no other source has reported an update at each of these times, and that none will."""
    first = second = third = fourth = never = 1.0
    for voice_index in range(window.entity.voices.count):
        voice = window.voices[voice_index]
        source = window.sources[voice.source]
        if source.family == family or source.independence < 0.5 or not is_counted(window, voice):
            continue
        latest = window.reports[voice_index, voice.held - 1].update
        reached = window.updates[latest].time if latest >= 0 else -1e300
        now, jitter, miss = window.entity.time - source.delay, jitter_of(window, source), source.miss
        first *= miss + (1 - miss) * (times[0] > reached) * lag_survival(now - times[0], jitter)
        second *= miss + (1 - miss) * (times[1] > reached) * lag_survival(now - times[1], jitter)
        third *= miss + (1 - miss) * (times[2] > reached) * lag_survival(now - times[2], jitter)
        fourth *= miss + (1 - miss) * (times[3] > reached) * lag_survival(now - times[3], jitter)
        never *= miss
    least = LEAST_SILENCE
    return (first + least, second + least, third + least, fourth + least), never + least


@kernel
def _unreported_mass(silences: Silences, quantile: float, queued: bool) -> float:
    mass = 0.0
    for stratum in range(4):
        odds = MIDDLES[stratum] / (1 - MIDDLES[stratum]) if queued else 1.0
        mass += odds * silences[stratum] * max(0.0, min(quantile, STRATA[stratum + 1]) - STRATA[stratum])
    return mass


@kernel
def _score_times(window: Window, lattice: Lattice, row: int, voice_index: int, slot: int, first: int) -> None:
    """A queued report was ready at any time before it came: its lag has a bound, and no density."""
    entity, updates, count = window.entity, window.updates, window.entity.updates.count
    voice, time = window.voices[voice_index], window.reports[voice_index, slot].time
    queued = is_queued(window, voice_index, slot)
    source = window.sources[voice.source]
    jitter, grain = jitter_of(window, source), TIME_GRAIN * entity.pace
    softness = 0.3 * min(jitter, source.delay)
    latest, spread = time - source.delay + softness, jitter + softness
    silences, never = _silence(
        window,
        source.family,
        (
            latest - lag_quantile(1 - MIDDLES[0], spread),
            latest - lag_quantile(1 - MIDDLES[1], spread),
            latest - lag_quantile(1 - MIDDLES[2], spread),
            latest - lag_quantile(1 - MIDDLES[3], spread),
        ),
    )
    rate, later_mass, later_time = entity.rate * source.earned, 0.0, time
    unreported = 1.0
    for index in range(count - 1, max(first // 2 - 2, -1), -1):
        update = updates[index]
        wait = time - update.time - source.delay
        blur = 0.7 * update.blur
        density = lag_density(wait, jitter + blur * blur / (blur + 2 * jitter), blur + softness + grain / 4)
        if queued:
            density = (1 - lag_survival(wait + blur, jitter)) / (jitter + blur)
        density += STRAY_LAGS * lag_density(time - update.time, 2 * entity.pace + source.delay, grain)
        mass = _unreported_mass(silences, 1 - lag_survival(latest - update.time, spread), queued)
        stray = STRAY_UPDATES * min(max(later_time - update.first_seen, 0.0) / entity.pace, 1.0)
        gap = mass - later_mass + stray * (silences[0] if index == count - 1 else never)
        waiting = lag_survival(wait, jitter + blur)
        if abs(time - update.first_seen) <= voice.round_width:
            density += source.in_round**2 / (
                grain if time == update.first_seen else TIME_GRAIN * voice.round_width
            )
            gap *= (1 - source.in_round) ** 2
            waiting *= 1 - source.in_round
        miss = 1 - update.belief * (1 - source.miss)
        lattice.arrive[row, 2 * index + 2] = (1 - source.miss) * rate * max(gap, 1e-12)
        lattice.arrive[row, 2 * index + 1] = (1 - miss) * density
        # Reports keep their order, so one that is still on its way holds back all later ones.
        lattice.skip[2 * index + 1] = miss
        lattice.trail[2 * index + 1] = miss + (1 - miss) * waiting / unreported
        unreported = miss * unreported + (1 - miss) * waiting
        later_mass, later_time = mass, min(time, update.first_seen)
    if first == 0:
        beyond = lag_survival(latest - later_time, spread) + STRAY_LAGS / 20
        lattice.arrive[row, 0] = (
            (1 - source.miss) * entity.rate * beyond * (1.0 if entity.has_slid else never)
        )


@kernel
def _score_number(window: Window, lattice: Lattice, row: int, voice: int, slot: int, first: int) -> None:
    entity, updates, count = window.entity, window.updates, window.entity.updates.count
    report, source = window.reports[voice, slot], window.sources[window.voices[voice].source]
    value, per_scale = report.value - window.voices[voice].bias, 1 / entity.scale
    right, exact, noise = source.right, min(source.exact, 0.9), source.noise**2 + LEAST_NOISE**2
    own_variance = (1 - exact) * noise
    junk = (1 - right) * junk_density((value - updates[count - 1].value) * per_scale if count else 0.0)
    before = first // 2 - 1
    while before > 0 and updates[before].belief < BELIEVED:
        before -= 1
    for state in range(first, 2 * count + 1):
        index = state // 2
        if state % 2:
            update = updates[index]
            variance = noise + update.variance
            fit = (1 - exact) * bell((value - update.value) * per_scale, variance)
            if report.value == update.reading:
                fit += exact * bell(0.0, variance) / COINCIDENCE
            elif update.precision <= 0:
                fit += 0.1 * bell((value - update.reading) * per_scale, 2 * noise)
            before = index if update.belief >= BELIEVED or before < 0 else before
        elif before < 0:
            far = (value - updates[0].value) * per_scale if count else 0.0
            fit = bell(far, (3 * entity.step**2 + 9 * entity.drift**2) + noise)
        else:
            previous = updates[before]
            step, doubt = (value - previous.value) * per_scale, own_variance + previous.variance
            fit = step_density(window, step, doubt, report.time - previous.time)
            if index < count and updates[index].precision > 0:
                # Between two updates, the value must also lead on to the next.
                variance = entity.step**2 + updates[index].variance + own_variance
                onward = (updates[index].value - value) * per_scale - entity.drift
                direct = (updates[index].value - previous.value) * per_scale - entity.drift
                fit *= min(bell(onward, variance) / (bell(direct, variance) + SMALLEST), MOST_BRIDGE)
        lattice.again[row, state] = right * fit + junk


@kernel
def _label_fit(window: Window, right: float, report: float, truth: float) -> float:
    if_right, if_wrong = report_chances(window.attribute, window.labels, report, truth)
    return right * if_right + (1 - right) * if_wrong


@kernel
def _score_label(window: Window, lattice: Lattice, row: int, voice: int, slot: int, first: int) -> None:
    attribute, updates, count = window.attribute, window.updates, window.entity.updates.count
    label, right = window.reports[voice, slot].value, window.sources[window.voices[voice].source].right
    common = chance(attribute, window.labels, label)
    before = first // 2 - 1
    while before > 0 and updates[before].belief < BELIEVED:
        before -= 1
    for state in range(first, 2 * count + 1):
        index = state // 2
        if state % 2:
            update = updates[index]
            fit = update.confidence * _label_fit(window, right, label, update.value)
            if update.rival_confidence > 1e-3:
                fit += update.rival_confidence * _label_fit(window, right, label, update.reading)
            fit += max(1 - update.confidence - update.rival_confidence, 1e-3) * common
            before = index if update.belief >= BELIEVED or before < 0 else before
        else:
            fit = next_label_chance(window, before, label)
            if before >= 0 and index < count and updates[index].value != label:
                following = updates[index].value
                onward = step_chance(attribute, window.labels, label, following)
                fit *= min(onward / next_label_chance(window, before, following), MOST_BRIDGE)
            fit = right * fit + (1 - right) * common
        lattice.again[row, state] = fit


@kernel
def score_report(window: Window, lattice: Lattice, row: int, voice: int, slot: int, first: int) -> None:
    """Fill one row of the lattice from state `first` on, and the costs of skipping as of this report."""
    entity = window.entity
    _score_times(window, lattice, row, voice, slot, first)
    if window.attribute.is_numeric:
        _score_number(window, lattice, row, voice, slot, first)
    else:
        _score_label(window, lattice, row, voice, slot, first)
    # A source that changes more often than the truth does must be telling of the same updates again.
    changes = 1 / (window.voices[voice].interval or entity.pace)
    least = LEAST_AGAIN_POLLED if window.voices[voice].round_width else LEAST_AGAIN
    again_rate = max(changes - 1.5 * entity.rate, least * changes)
    for state in range(first, 2 * entity.updates.count + 1):
        fit = lattice.again[row, state]
        lattice.arrive[row, state] *= fit
        lattice.again[row, state] = again_rate * fit if state % 2 else lattice.arrive[row, state]
