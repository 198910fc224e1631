"""The chance of each label that could be a fixed fact, given the votes on it."""

import math

from streamfuse.engine.window.ballot import run_end, sort_by_value
from streamfuse.engine.window.labels import Election
from streamfuse.engine.window.layout import NO_LABEL, Ballot, Window
from streamfuse.model.jit import kernel
from streamfuse.model.likeness import RESPELLED
from streamfuse.trust.confusion import report_chance
from streamfuse.trust.estimates import fact_accuracy
from streamfuse.trust.labels import resemblance, sameness
from streamfuse.trust.records import EM, NOBODY

SPELLINGS_COMPARED = 16
"""A label is compared with this many others, so that an election stays linear in its votes."""


@kernel
def class_of(window: Window, label: float, classes: int) -> int:
    index = window.labels[int(label)].class_index
    return int(index if index < classes else NOBODY)


@kernel
def same_fact(window: Window, one: float, other: float) -> bool:
    """Whether two labels are spellings of one value. Among a few classes, "no" is not short for "none"."""
    alike, classes = resemblance(window.labels, one, other), window.attribute.facts.classes
    if alike > RESPELLED and min(class_of(window, one, classes), class_of(window, other, classes)) >= 0:
        return False
    return sameness(window.attribute, alike) > 0.5


@kernel
def _candidate_for(window: Window, ballot: Ballot, candidates: int, label: float) -> int:
    for place in range(min(candidates, SPELLINGS_COMPARED)):
        if same_fact(window, label, ballot.candidates[place].label):
            return place
    return NOBODY


@kernel
def _nominate(window: Window, ballot: Ballot, count: int) -> tuple[int, int]:
    """Give each vote its candidate. Returns how many there are, and the classes, if those describe them."""
    sort_by_value(ballot, count)
    candidates, classes, start = 0, window.attribute.facts.classes, 0
    while start < count:
        end, label = run_end(ballot, start, count), ballot.votes[ballot.order[start]].value
        place = _candidate_for(window, ballot, candidates, label)
        if place != NOBODY or class_of(window, label, classes) == NOBODY:
            classes = 0
        if place == NOBODY:
            place, candidates = candidates, candidates + 1
            ballot.candidates[place].backers = 0
        candidate = ballot.candidates[place]
        if end - start > candidate.backers:
            candidate.label = label
        for rank in range(start, end):
            vote = ballot.votes[ballot.order[rank]]
            vote.candidate = place
            candidate.backers += vote.share
        start = end
    return candidates, classes


@kernel
def _score(window: Window, ballot: Ballot, count: int, candidates: int, classes: int, learner: int) -> int:
    """Score the candidates and, after them, what nobody reported. Returns how many there are in all."""
    facts, places = window.attribute.facts, ballot.candidates
    model, end = facts.models[learner], classes if classes else candidates + 1
    named = 0
    for place in range(candidates):
        places[place].class_index = class_of(window, places[place].label, classes)
        named |= (1 << places[place].class_index) if classes else 0
    place = candidates
    for index in range(classes):
        if not named >> index & 1:
            places[place].class_index, place = index, place + 1
    for place in range(end):
        places[place].score = model.log_share[places[place].class_index] if classes else 0.0
        if place >= candidates:
            places[place].label, places[place].backers = NO_LABEL, 0
    if not classes:
        places[candidates].score = math.log(facts.ways)

    for position in range(count):
        vote = ballot.votes[position]
        right, backed = fact_accuracy(window.sources[vote.source], facts, learner), places[vote.candidate]
        if not classes:
            # Of countless labels, even a poor source makes the one that it names likelier.
            backed.score += vote.share * math.log1p(facts.ways * right / (1 - right))
        for place in range(classes):
            truth, report = places[place].class_index, backed.class_index
            chance = report_chance(window.confusions, vote.source, right, model, learner, truth, report)
            places[place].score += vote.share * math.log(chance)
    return int(end)


@kernel
def _believe(ballot: Ballot, end: int, vote_weight: float, sharpness: float) -> None:
    top, total = -math.inf, 0.0
    for candidate in ballot.candidates[:end]:
        candidate.belief = sharpness * (candidate.score + vote_weight * candidate.backers)
        top = max(top, candidate.belief)
    for candidate in ballot.candidates[:end]:
        candidate.belief = math.exp(candidate.belief - top)
        total += candidate.belief
    for candidate in ballot.candidates[:end]:
        candidate.belief /= total


@kernel
def _give_credit(window: Window, ballot: Ballot, count: int, candidates: int) -> None:
    for voice_index in range(window.entity.voices.count):
        voice = window.voices[voice_index]
        if voice.held and window.sources[voice.source].is_shadow:
            label = window.reports[voice_index, voice.held - 1].value
            place = _candidate_for(window, ballot, candidates, label)
            voice.credit = 0.0 if place == NOBODY else ballot.candidates[place].belief
    for vote in ballot.votes[:count]:
        window.voices[vote.voice].credit = ballot.candidates[vote.candidate].belief


@kernel
def elect_fact(window: Window, ballot: Ballot, count: int, crediting: bool) -> Election:
    """Sets each vote's `agreement` and, if `crediting`, each voice's `credit`, which is EM's E-step.

    EM runs even while ERM gives the answers, so that the two can be compared at any time.
    """
    facts, places = window.attribute.facts, ballot.candidates
    candidates, classes = _nominate(window, ballot, count)
    end = _score(window, ballot, count, candidates, classes, EM if crediting else facts.learner)
    if crediting:
        _believe(ballot, end, 0.0, 1.0)
        _give_credit(window, ballot, count, candidates)
        if facts.learner != EM:
            _score(window, ballot, count, candidates, classes, facts.learner)
    # Reports that err together say less than as many independent ones (Kish's design effect).
    _believe(ballot, end, facts.vote_weight, facts.sharpness / (1 + facts.correlation * (count - 1)))

    best, rival = 0, NOBODY
    for place in range(1, candidates):
        if places[place].belief > places[best].belief:
            best, rival = place, best
        elif rival == NOBODY or places[place].belief > places[rival].belief:
            rival = place
    for vote in ballot.votes[:count]:
        vote.agreement = vote.candidate == best
    if rival == NOBODY:
        return Election(places[best].label, places[best].belief, NO_LABEL, 0.0)
    return Election(places[best].label, places[best].belief, places[rival].label, places[rival].belief)
