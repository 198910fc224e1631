"""The chance of each label that could be a fixed fact, given the votes on it."""

import math

from streamfuse.engine.election import add_votes, nominate
from streamfuse.engine.layout import COUNTED, SHADOW, Scene
from streamfuse.model.jit import kernel
from streamfuse.sources.estimates import fact_accuracy
from streamfuse.sources.records import EM, NOBODY
from streamfuse.sources.slimfast.confusion import report_chance


@kernel
def class_of(scene: Scene, label: float, classes: int) -> int:
    index = scene.labels[int(label)].class_index
    return int(index if index < classes else NOBODY)


@kernel
def _score_by_accuracy(scene: Scene, learner: int) -> int:
    """Among countless labels, even a poor source makes the one that it names likelier."""
    facts = scene.attribute.facts
    for vote in scene.votes[: scene.work.voters]:
        right = fact_accuracy(scene.sources[scene.streams[vote.stream].source], facts, learner)
        vote.weight = vote.share * math.log1p(facts.ways * right / (1 - right))
    add_votes(scene)
    unreported = scene.candidates[scene.work.candidates]
    unreported.score, unreported.backers = math.log(facts.ways), 0.0
    return int(scene.work.candidates + 1)


@kernel
def _score(scene: Scene, learner: int) -> int:
    """Score the candidates and, after them, what nobody reported. Returns how many there are in all."""
    facts, candidates, end, named = scene.attribute.facts, scene.candidates, scene.work.candidates, 0
    for candidate in candidates[:end]:
        candidate.class_index = class_of(scene, candidate.label, facts.classes)
        if candidate.class_index == NOBODY:
            return _score_by_accuracy(scene, learner)
        named |= 1 << candidate.class_index
    for index in range(facts.classes):
        if not named >> index & 1:
            candidates[end].class_index, candidates[end].backers, end = index, 0.0, end + 1
    model = facts.models[learner]
    for candidate in candidates[:end]:
        candidate.score = model.log_share[candidate.class_index]
    for vote in scene.votes[: scene.work.voters]:
        source, said = scene.streams[vote.stream].source, candidates[vote.candidate].class_index
        right = fact_accuracy(scene.sources[source], facts, learner)
        for candidate in candidates[:end]:
            chance = report_chance(
                scene.confusions, source, right, model, learner, candidate.class_index, said
            )
            candidate.score += vote.share * math.log(chance)
    return int(end)


@kernel
def _believe(scene: Scene, end: int, vote_weight: float, sharpness: float) -> None:
    top, total = -math.inf, 0.0
    for candidate in scene.candidates[:end]:
        candidate.belief = sharpness * (candidate.score + vote_weight * candidate.backers)
        top = max(top, candidate.belief)
    for candidate in scene.candidates[:end]:
        candidate.belief = math.exp(candidate.belief - top)
        total += candidate.belief
    for candidate in scene.candidates[:end]:
        candidate.belief /= total


@kernel
def _give_credit(scene: Scene) -> None:
    for vote in scene.votes[: scene.work.voters]:
        scene.streams[vote.stream].credit = scene.candidates[vote.candidate].belief
    for stream in scene.streams[: scene.entity.streams]:
        if stream.standing == SHADOW:
            stream.credit = 0.0
            for candidate in scene.candidates[: scene.work.candidates]:
                stream.credit += candidate.belief * (candidate.label == stream.reports[0].value.real)


@kernel
def elect_fact(scene: Scene, crediting: bool) -> tuple[complex, float]:
    """The likeliest label and its chance. If `crediting`, it sets each stream's `credit`, which is EM's
    E-step.

    EM runs even while ERM gives the answers, so that the two can be compared at any time.
    """
    facts, learner = scene.attribute.facts, scene.attribute.learner
    nominate(scene)
    end = _score(scene, EM if crediting else learner)
    if crediting:
        for vote in scene.votes[: scene.work.voters]:
            scene.streams[vote.stream].standing = COUNTED
        _believe(scene, end, 0.0, 1.0)
        _give_credit(scene)
        if learner != EM:
            _score(scene, learner)
    # Reports that err together say less than as many independent ones (Kish's design effect).
    _believe(
        scene, end, facts.vote_weight, facts.sharpness / (1 + facts.correlation * (scene.work.voters - 1))
    )
    best = scene.candidates[0]
    for candidate in scene.candidates[1 : scene.work.candidates]:
        best = candidate if candidate.belief > best.belief else best
    for vote in scene.votes[: scene.work.voters]:
        candidate = scene.candidates[vote.candidate]
        scene.streams[vote.stream].weight = candidate.belief * vote.share / candidate.backers
    return complex(best.label, best.label), best.belief
