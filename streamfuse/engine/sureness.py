"""How sure an answer is.

It holds while its record stands, so it allows for a change that nobody has told of yet.
"""

import math

from streamfuse.engine.layout import COUNTED, NO_ESTIMATE, Scene
from streamfuse.engine.lessons import window_share
from streamfuse.engine.window.scores import update_rate
from streamfuse.engine.window.values import step_of
from streamfuse.kinds.geometry import distance, size
from streamfuse.model.constants import COVERAGE, LEAST_PART, SETTLED_REPEATS, UNNAMED_LABELS, UNSEEN_DELAY
from streamfuse.model.densities import student_tail
from streamfuse.model.jit import kernel
from streamfuse.sources.means import NORMAL_SIZE
from streamfuse.sources.pairs import staleness

INTERVAL = 1.9
"""Half of an interval, in deviations of `densities.student`."""


@kernel
def _unseen_chance(scene: Scene) -> float:
    """That the truth has changed, and its first report is still on its way."""
    return 1 - math.exp(-update_rate(scene) * (scene.entity.first_lag + UNSEEN_DELAY * scene.entity.pace))


@kernel
def _window_half_width(scene: Scene) -> float:
    """The truth is near the newest update or, if a change is still unseen, a step away from it."""
    entity, unseen = scene.entity, _unseen_chance(scene)
    near = math.sqrt(entity.window_variance) + 1e-9
    far = math.sqrt(
        entity.window_variance + step_of(scene.attribute) ** 2 + (size(entity.drift) / entity.scale) ** 2
    )
    low, high = INTERVAL * near, INTERVAL * far
    for _ in range(6):
        middle = math.sqrt(low * high)
        outside = 2 * ((1 - unseen) * student_tail(middle / near) + unseen * student_tail(middle / far))
        low, high = (middle, high) if outside > 1 - COVERAGE else (low, middle)
    return float(math.sqrt(low * high) * entity.scale)


@kernel
def _poll_half_width(scene: Scene) -> float:
    """The poll's own error and the movement until the next report, and how far the sources stand apart."""
    entity, apart, voices, differing = scene.entity, 0.0, 1e-300, False
    for vote in scene.votes[: scene.work.voters]:
        stream = scene.streams[vote.stream]
        if stream.standing == COUNTED:
            voice = math.sqrt(math.sqrt(vote.weight))  # the source that sets the value may be the biased one
            apart += voice * distance(scene.attribute, stream.reports[0].value, entity.value)
            voices += voice
            differing |= stream.repeats < SETTLED_REPEATS
    variance = (
        entity.poll_variance * differing
        + staleness(scene.attribute, entity, entity.beat / (2 * scene.work.voters)) * differing
    )
    return float(
        INTERVAL * math.hypot(entity.spread.value * math.sqrt(variance), apart / voices) / NORMAL_SIZE
    )


@kernel
def half_width(scene: Scene) -> float:
    entity = scene.entity
    if scene.attribute.is_static:
        if entity.confidence > COVERAGE:
            return 0.0
        return float(INTERVAL * entity.scale / math.sqrt(entity.precision) / scene.attribute.facts.sharpness)
    share = 0.0 if entity.window_variance == NO_ESTIMATE else window_share(scene)
    by_window = _window_half_width(scene) if share > LEAST_PART else 0.0
    return share * by_window + ((1 - share) * _poll_half_width(scene) if share < 1 - LEAST_PART else 0.0)


@kernel
def label_confidence(scene: Scene, backing: float, rest: float) -> float:
    """Given the weights for the label and for others."""
    entity = scene.entity
    confidence = backing / (backing + rest + UNNAMED_LABELS)
    if window_share(scene) > 0.5 and entity.window_variance != NO_ESTIMATE:
        confidence = (1 - entity.window_variance) * (1 - _unseen_chance(scene))
    return confidence
