"""From an attribute's totals to what is believed of its truth: steps, label frequencies and transitions."""

from streamfuse.model.jit import kernel
from streamfuse.trust.means import blend
from streamfuse.trust.records import CLASSES, NOBODY, Record

OPEN_LABELS = 2000.0
"""How many labels an open vocabulary is taken to have."""
UNSEEN_TRANSITIONS = 3.0
HABITUAL = 5.0
"""A label that nobody has reported is guessed only if it has followed the last one this often."""


@kernel
def estimate_attribute(attribute: Record) -> None:
    own, peers = attribute.own.dynamics, attribute.peers.dynamics
    attribute.step = min(max(blend(own.step, peers.step, 1.0, 1.0), 0.1), 1.25)
    attribute.wide = min(max(blend(own.wide, peers.wide, 0.05, 10.0), 0.01), 0.5)
    attribute.drift = blend(own.drift, peers.drift, 0.0, 10.0)
    attribute.still = min(max(blend(own.still, peers.still, 0.1, 5.0), 0.01), 0.9)
    attribute.novel = min(max(blend(own.novel, peers.novel, 0.5, 4.0), 0.01), 0.999)
    attribute.typo = min(blend(own.typo, peers.typo, 0.2, 3.0), 0.97)
    attribute.two_typos = min(blend(own.two_typos, peers.two_typos, 0.05, 3.0), 0.99 - attribute.typo)
    attribute.typo_step = min(blend(own.typo_step, peers.typo_step, 0.1, 5.0), 0.9)
    attribute.respelled = blend(own.respelled, peers.respelled, 0.95, 10.0)
    attribute.abbreviated = blend(own.abbreviated, peers.abbreviated, 0.8, 5.0)
    attribute.log_pace = blend(own.log_pace, peers.log_pace, 0.0, 1e-9)
    if not attribute.is_numeric:
        _estimate_classes(attribute)


@kernel
def _estimate_classes(attribute: Record) -> None:
    own, peers = attribute.own, attribute.peers
    seen = 2.0
    for label in range(CLASSES):
        declared = 0.0
        for other in range(CLASSES):
            declared += (
                attribute.declared_transitions[label, other] + attribute.declared_transitions[other, label]
            )
        attribute.chance[label] = (
            own.frequency[label] + peers.frequency[label] + (HABITUAL if declared else 0.0)
        )
        seen += attribute.chance[label]
    for label in range(CLASSES):
        attribute.chance[label] = (1 - attribute.novel) * attribute.chance[
            label
        ] / seen + attribute.novel / OPEN_LABELS
    for label in range(CLASSES):
        total, most = UNSEEN_TRANSITIONS, HABITUAL
        attribute.successor[label] = NOBODY
        for following in range(CLASSES):
            count = own.transitions[label, following] + peers.transitions[label, following]
            if count > most:
                most, attribute.successor[label] = count, attribute.class_labels[following]
            count += attribute.declared_transitions[label, following]
            attribute.next_chance[label, following] = count
            total += count
        attribute.next_rest[label] = UNSEEN_TRANSITIONS / total
        for following in range(CLASSES):
            attribute.next_chance[label, following] /= total
