"""How likely a label is: by chance, as a mistake for another, and as the next true value. Labels are ids."""

from streamfuse.model.constants import MEMORY, OPEN_LABELS, SOFTNESS, UNSEEN_TRANSITIONS
from streamfuse.model.jit import Record, Table, kernel
from streamfuse.model.likeness import TYPO, WAYS, likeness
from streamfuse.sources.means import learn
from streamfuse.sources.records import CLASSES, NOBODY

DECLARED_STRENGTH = 500.0
"""A declared row of transitions counts as this many observed ones."""


@kernel
def label_chance(attribute: Record, labels: Table, label: float) -> float:
    index, novel = labels[int(label)].class_index, attribute.novel.value
    seen = 0.0 if index == NOBODY else attribute.frequency[index] / (attribute.frequency[CLASSES] + 2)
    return float((1 - novel) * seen + novel / OPEN_LABELS)


@kernel
def is_typo(labels: Table, one: float, other: float) -> bool:
    return likeness(labels[int(one)].spelling, labels[int(other)].spelling) == TYPO


@kernel
def other_label_chance(attribute: Record, labels: Table, label: float, origin: float, typos: float) -> float:
    """The chance of this label among all but `origin`, of which a share of `typos` are one edit from that."""
    chance = (
        (1 - typos) * label_chance(attribute, labels, label) / (1 - label_chance(attribute, labels, origin))
    )
    return chance + (typos / WAYS[TYPO] if typos > SOFTNESS and is_typo(labels, label, origin) else 0.0)


@kernel
def transition_chance(attribute: Record, labels: Table, before: float, after: float) -> float:
    if before == after:
        return SOFTNESS
    chance = other_label_chance(attribute, labels, after, before, attribute.typo_step.value)
    origin, target = labels[int(before)].class_index, labels[int(after)].class_index
    if origin == NOBODY or target == NOBODY:
        return chance
    seen, declared = attribute.transitions, attribute.declared_transitions
    count = seen[origin, target] + DECLARED_STRENGTH * declared[origin, target] + UNSEEN_TRANSITIONS * chance
    return float(
        count / (seen[origin, CLASSES] + DECLARED_STRENGTH * declared[origin, CLASSES] + UNSEEN_TRANSITIONS)
    )


@kernel
def _count(counts: Table, index: int) -> None:
    counts[index] += 1
    counts[CLASSES] += 1
    if counts[CLASSES] > 10 * MEMORY:
        for each in range(CLASSES + 1):
            counts[each] /= 2


@kernel
def learn_label(attribute: Record, labels: Table, label: float) -> None:
    index = labels[int(label)].class_index
    learn(attribute.novel, index == NOBODY or attribute.frequency[index] == 0)
    if index != NOBODY:
        _count(attribute.frequency, index)


@kernel
def learn_transition(attribute: Record, labels: Table, before: float, after: float) -> None:
    origin, target = labels[int(before)].class_index, labels[int(after)].class_index
    learn(attribute.typo_step, is_typo(labels, before, after))
    if origin != NOBODY and target != NOBODY:
        _count(attribute.transitions[origin], target)
