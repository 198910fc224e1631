"""What a report teaches once its mapping has settled. It is judged by the other sources' reports alone."""

from streamfuse.engine.layout import LIVE_REPORTS, UPDATES, Scene
from streamfuse.engine.window.values import level_of, noise_of, step_of
from streamfuse.kinds.geometry import distance, offset, scaled, shortened, size
from streamfuse.model.constants import BIAS_SAMPLES, ENTITY_MEMORY, OUTLIER_CLIP, PROBED_LAGS, RATING_MEMORY
from streamfuse.model.jit import Record, kernel
from streamfuse.model.mapping import BEFORE
from streamfuse.sources.labels import is_typo, learn_transition
from streamfuse.sources.lags import learn_lag, restart_if_slower
from streamfuse.sources.means import learn, learn_deviation


@kernel
def probe_lags(scene: Scene, index: int) -> None:
    """Compare a report with what Z was at several fixed lags before it, whatever it is mapped to."""
    stream = scene.streams[index]
    entity, source, report = (
        scene.entity,
        scene.sources[stream.source],
        stream.reports[min(stream.held - 1, 1)],
    )
    told = report.time - stream.skew - entity.least_delay
    place, source.probes = entity.length - 1, min(source.probes + 1, int(RATING_MEMORY))
    for probe in range(len(PROBED_LAGS)):
        while place > 0 and (
            entity.updates[place].time > told - PROBED_LAGS[probe] * entity.pace
            or (entity.updates[place].backers == 1 and entity.updates[place].authors == index)
        ):
            place -= 1
        error = min(
            distance(scene.attribute, report.value, entity.updates[place].value) / entity.scale, OUTLIER_CLIP
        )
        source.probe_errors[probe] += (error - source.probe_errors[probe]) / source.probes
    learn(source.pace, min(entity.pace, OUTLIER_CLIP * source.pace.value or entity.pace))
    restart_if_slower(source, source.pace.value, entity.least_delay)


@kernel
def _learn_step(scene: Scene, before: Record, update: Record) -> None:
    entity, attribute = scene.entity, scene.attribute
    learn(attribute.interval, min(max(update.time - before.time, 0.0) / entity.pace, OUTLIER_CLIP))
    if attribute.is_label:
        learn_transition(attribute, scene.labels, before.value.real, update.value.real)
        return
    surprise, doubt = (
        offset(attribute, update.value, before.value) - entity.drift,
        1 / update.weight + 1 / before.weight,
    )
    drift_is_known = min(entity.steps / BIAS_SAMPLES, 1.0)
    learn_deviation(attribute.step, step_of(attribute), size(surprise) / entity.scale, doubt, drift_is_known)
    entity.steps = min(entity.steps + 1, int(ENTITY_MEMORY))
    entity.drift += scaled(shortened(surprise, OUTLIER_CLIP * entity.scale), 1 / (entity.steps + 1))


@kernel
def _learn_error(scene: Scene, source: Record, level: complex, place: int) -> None:
    attribute, truth, doubt = scene.attribute, scene.work.mean[place], scene.work.variance[place]
    if not attribute.is_label:
        learn(source.wrong, 0.0)
        learn_deviation(source.noise, noise_of(source), size(level - truth), doubt)
        return
    learn(source.wrong, level != truth, 1 - doubt)
    if level != truth:
        learn(attribute.typo, is_typo(scene.labels, level.real, truth.real), 1 - doubt)


@kernel
def learn_from_mapping(scene: Scene, stream: Record, start: int) -> None:
    """For the older of the stream's live reports, while both are still taken out.

    `start` is its mapping before.
    """
    entity, source, report = scene.entity, scene.sources[stream.source], stream.reports[LIVE_REPORTS - 1]
    state = scene.work.path[0]
    if state == start:
        learn(source.wrong, 1.0)
    elif state == 0 and entity.length >= UPDATES - LIVE_REPORTS:
        learn(source.lead, 0.0)
    if state == start or state % 2 == 0:  # no other source has confirmed it
        return
    place, told = state // 2, report.time - stream.skew
    update = entity.updates[place]
    _learn_error(scene, source, level_of(scene, stream, report), place)
    learn_lag(source, entity, told - update.time, scene.work.blur[place] ** 2)
    learn(source.lead, told <= update.first_seen)
    if start != BEFORE:  # an update with one backer may be a false one, so it counts neither way
        missed = 0.0
        for skipped in range(start // 2 + 1, place):
            missed += entity.updates[skipped].backers > 1
        chances = missed + (update.backers > 1)
        if chances:
            learn(source.miss, missed / chances, chances)
    if told <= update.first_seen and place > 0:
        _learn_step(scene, entity.updates[place - 1], update)
