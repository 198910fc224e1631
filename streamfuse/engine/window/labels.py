"""The label that an update's votes point to, given the label before it."""

import math
from typing import NamedTuple

from streamfuse.engine.window.ballot import run_end, sort_by_value
from streamfuse.engine.window.edit import believed_before
from streamfuse.engine.window.layout import NO_LABEL, Ballot, Window
from streamfuse.model.jit import kernel
from streamfuse.trust.labels import chance, report_chances, resemblance, sameness, step_chance, successor

MOST_CANDIDATES = 10
OUTDATED = 0.3
"""The share of wrong reports that give the label before."""
HOLD = 0.3
"""Scales the odds that a source which holds out against a change is merely behind."""


class Election(NamedTuple):
    label: float
    confidence: float
    rival: float
    rival_confidence: float


@kernel
def next_label_chance(window: Window, before: int, label: float) -> float:
    """The chance that the update after `before` has this label."""
    attribute, labels = window.attribute, window.labels
    if before < 0:
        return chance(attribute, labels, label)
    previous = window.updates[before]
    total = previous.confidence * step_chance(attribute, labels, previous.value, label)
    rest = 1 - previous.confidence
    if previous.rival_confidence > 0.02:
        total += previous.rival_confidence * step_chance(attribute, labels, previous.reading, label)
        rest -= previous.rival_confidence
    return float(total + max(rest, 0.002) * chance(attribute, labels, label))


@kernel
def _log_likelihood(window: Window, ballot: Ballot, count: int, label: float, outdated: float) -> float:
    """Of the votes, sorted by value, if `label` is true. NO_LABEL stands for any that nobody named."""
    total, product, last, if_right, if_wrong = 0.0, 1.0, NO_LABEL, 0.0, 0.0
    for rank in range(count):
        vote = ballot.votes[ballot.order[rank]]
        if vote.value != last:
            last = vote.value
            if label == NO_LABEL:
                if_right, if_wrong = 0.0, chance(window.attribute, window.labels, last)
                if_wrong *= 1 - window.attribute.typo - window.attribute.two_typos
            else:
                if_right, if_wrong = report_chances(window.attribute, window.labels, last, label)
            if last == outdated and last != label:
                if_wrong += OUTDATED
        likelihood = vote.right * if_right + (1 - vote.right) * if_wrong
        if vote.stale > 0:
            likelihood = 1.0 if if_right > 0.1 else min(1.0, vote.stale / (1.001 - vote.stale) * HOLD)
            if last != outdated:
                likelihood = math.sqrt(likelihood)  # it was holding out before this change, too
        if vote.share < 1:
            total += vote.share * math.log(likelihood)
        elif product < 1e-200:
            total, product = total + math.log(product), likelihood
        else:
            product *= likelihood
    return total + math.log(product)


@kernel
def _nominate(window: Window, ballot: Ballot, count: int, before: int) -> int:
    """Put the candidates in `keys`: the labels with most votes, and those that the prior favours."""
    nominees, start, weakest = 0, 0, 0
    while start < count:
        end = run_end(ballot, start, count)
        place = nominees if nominees < MOST_CANDIDATES else weakest
        if place == nominees or end - start > ballot.weights[place]:
            ballot.keys[place], ballot.weights[place] = ballot.votes[ballot.order[start]].value, end - start
            nominees = max(nominees, place + 1)
            for other in range(nominees):
                weakest = other if ballot.weights[other] < ballot.weights[weakest] else weakest
        start = end
    if before >= 0:
        previous = window.updates[before].value
        for label in (previous, successor(window.attribute, window.labels, previous)):
            known = label == NO_LABEL
            for place in range(nominees):
                known |= ballot.keys[place] == label
            if not known:
                ballot.keys[nominees] = label
                nominees += 1
    return nominees


@kernel
def elect_label(window: Window, ballot: Ballot, count: int, index: int) -> Election:
    """Sets each vote's `agreement`."""
    attribute, labels, keys, scores = window.attribute, window.labels, ballot.keys, ballot.weights
    before = believed_before(window, index)
    sort_by_value(ballot, count)
    nominees = _nominate(window, ballot, count, before)
    best, unnamed, outdated = 0, 1.0, window.updates[before].value if before >= 0 else NO_LABEL
    for place in range(nominees):
        prior = next_label_chance(window, before, keys[place])
        unnamed -= prior
        scores[place] = math.log(prior) + _log_likelihood(window, ballot, count, keys[place], outdated)
        if keys[place] == window.updates[index].value:
            scores[place] += 1e-9
        best = place if scores[place] > scores[best] else best
    top = scores[best]
    total = max(unnamed, 0.01) * math.exp(
        min(_log_likelihood(window, ballot, count, NO_LABEL, outdated) - top, 30.0)
    )
    winner, backing, rival, rival_backing = keys[best], 0.0, NO_LABEL, 0.0
    for place in range(nominees):
        weight = math.exp(scores[place] - top)
        total += weight
        if sameness(attribute, resemblance(labels, keys[place], winner)) > 0.5:
            backing += weight
        elif weight > rival_backing:
            rival, rival_backing = keys[place], weight
    for position in range(count):
        vote = ballot.votes[position]
        vote.agreement = sameness(attribute, resemblance(labels, vote.value, winner))
    return Election(winner, backing / total, rival, rival_backing / total)
