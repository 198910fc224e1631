"""What a settled update teaches about its attribute: the rate and size of steps, and transitions."""

from streamfuse.engine.window.ballot import gather
from streamfuse.engine.window.edit import agrees, is_firm
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.model.densities import bell, wide_bell
from streamfuse.model.jit import kernel
from streamfuse.model.likeness import TYPO
from streamfuse.trust.dynamics import estimate_attribute
from streamfuse.trust.labels import resemblance
from streamfuse.trust.means import MEMORY, memory_after, observe, observe_spread
from streamfuse.trust.records import CLASSES, NOBODY, Record

DRIFT_MEMORY = 100.0
CLASS_MEMORY = 5000.0


@kernel
def _learn_step(window: Window, previous: Record, update: Record, memory: float) -> None:
    entity, attribute, dynamics = window.entity, window.attribute, window.attribute.own.dynamics
    step = (update.reading - previous.reading) / entity.scale
    surprise, doubt = step - entity.drift, 1 / update.precision + 1 / previous.precision
    large = attribute.wide * wide_bell(surprise, entity.step**2 + doubt)
    large /= large + (1 - attribute.wide) * bell(surprise, entity.step**2 + doubt)
    observe(dynamics.wide, large, 1.0, memory)
    observe_spread(dynamics.step, attribute.step, surprise, doubt, 1 - 0.9 * large, memory)
    step = min(max(step, entity.drift - 3), entity.drift + 3)
    observe(dynamics.drift, step, 1.0, memory)
    entity.drift_weight = entity.drift_weight * (1 - 1 / DRIFT_MEMORY) + 1
    entity.drift_total = entity.drift_total * (1 - 1 / DRIFT_MEMORY) + step * entity.scale


@kernel
def _learn_transition(window: Window, previous: Record, update: Record, memory: float) -> None:
    own, weight = window.attribute.own, previous.confidence * update.confidence
    origin = window.labels[int(previous.value)].class_index
    target = window.labels[int(update.value)].class_index
    observe(own.dynamics.still, update.value == previous.value, 1.0, memory)
    if update.value == previous.value:
        return
    alike = resemblance(window.labels, previous.value, update.value)
    observe(own.dynamics.typo_step, alike == TYPO, weight, memory)
    observe(own.dynamics.novel, target < 0 or own.frequency[target] < 0.5, update.confidence, memory)
    if target >= 0:
        for label in range(CLASSES):
            own.frequency[label] *= 1 - 1 / CLASS_MEMORY
        own.frequency[target] += update.confidence
    if origin >= 0 and target >= 0:
        for label in range(CLASSES):
            own.transitions[origin, label] *= 1 - 1 / MEMORY
        own.transitions[origin, target] += weight


@kernel
def _learn_holdouts(window: Window, ballot: Ballot, index: int, previous: Record) -> None:
    """Judged by a plain count, as weights that judged themselves would only grow or only shrink."""
    count, movers, holders = gather(window, ballot, index, NOBODY), 0.0, 0.0
    for position in range(count):
        vote = ballot.votes[position]
        if vote.stale > 0:
            holders += vote.share
        else:
            movers += vote.share
    if holders == 0:
        return
    update = window.updates[index]
    for position in range(count):
        vote = ballot.votes[position]
        if vote.stale > 0:
            right = agrees(window, window.voices[vote.voice], vote.value, update.value)
            if not update.is_known and holders > movers + 1:
                right = agrees(window, window.voices[vote.voice], vote.value, previous.value)
            observe(window.sources[vote.source].own.habits.stale, not right, 1.0, MEMORY)


@kernel
def review(window: Window, ballot: Ballot, index: int) -> None:
    attribute, update = window.attribute, window.updates[index]
    before = index - 1
    while before >= 0 and not is_firm(window.updates[before]):
        before -= 1
    if before < 0 or not is_firm(update):
        return
    previous, memory = window.updates[before], memory_after(attribute.lessons, attribute)
    _learn_holdouts(window, ballot, index, previous)
    if attribute.is_numeric:
        _learn_step(window, previous, update, memory)
    else:
        _learn_transition(window, previous, update, memory)
    attribute.lessons += 1
    if attribute.lessons < 200 or attribute.lessons % 32 == 0:
        estimate_attribute(attribute)
