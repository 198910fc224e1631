"""How likely a label is: by chance, as a report of another, and as the next true value."""

from streamfuse.model.jit import kernel
from streamfuse.model.likeness import ABBREVIATED, RESPELLED, SAME, TWO_TYPOS, TYPO, WAYS, likeness
from streamfuse.trust.dynamics import OPEN_LABELS
from streamfuse.trust.records import Record, Table

VARIANT_CHANCE = 0.3
"""The chance of one particular other spelling, where labels have several."""


@kernel
def resemblance(labels: Table, one: float, other: float) -> int:
    return SAME if one == other else likeness(labels[int(one)].spelling, labels[int(other)].spelling)


@kernel
def sameness(attribute: Record, alike: int) -> float:
    """The chance that two labels which are so alike name one value."""
    if alike == RESPELLED:
        return float(attribute.respelled)
    if alike == ABBREVIATED:
        return float(attribute.abbreviated)
    return 1.0 if alike == SAME else 0.0


@kernel
def chance(attribute: Record, labels: Table, label: float) -> float:
    index = labels[int(label)].class_index
    return float(attribute.chance[index] if index >= 0 else attribute.novel / OPEN_LABELS)


@kernel
def report_chances(attribute: Record, labels: Table, report: float, truth: float) -> tuple[float, float]:
    """The chance of this report from a source that is right, and from one that is wrong."""
    alike = resemblance(labels, report, truth)
    if alike == SAME:
        return 1.0, 0.0
    wrong = (1 - attribute.typo - attribute.two_typos) * chance(attribute, labels, report)
    wrong /= 1 - chance(attribute, labels, truth)
    if alike == TYPO:
        wrong += attribute.typo / WAYS[TYPO]
    elif alike == TWO_TYPOS:
        wrong += attribute.two_typos / WAYS[TWO_TYPOS]
    return VARIANT_CHANCE * sameness(attribute, alike), wrong


@kernel
def step_chance(attribute: Record, labels: Table, before: float, after: float) -> float:
    """The chance that an update leads from one label to the other."""
    alike = resemblance(labels, before, after)
    if alike == SAME:
        return float(attribute.still)
    general = (1 - attribute.typo_step) * chance(attribute, labels, after)
    general /= 1 - chance(attribute, labels, before)
    if alike == TYPO:
        general += attribute.typo_step / WAYS[TYPO]
    origin, target = labels[int(before)].class_index, labels[int(after)].class_index
    if origin >= 0 and target >= 0:
        general = attribute.next_chance[origin, target] + attribute.next_rest[origin] * general
    return float((1 - attribute.still) * general)


@kernel
def successor(attribute: Record, labels: Table, label: float) -> float:
    """The label that most often follows, or NOBODY."""
    index = labels[int(label)].class_index
    return float(attribute.successor[index] if index >= 0 else -1)
