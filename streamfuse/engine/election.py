"""The one election among labels. Spellings of one label have one meaning, and vote together."""

from streamfuse.engine.layout import Scene
from streamfuse.model.jit import kernel
from streamfuse.model.likeness import are_one_label


@kernel
def with_meaning(scene: Scene, label: complex) -> complex:
    """The label, with the meaning of another spelling of it that the entity holds."""
    streams = scene.streams[: scene.entity.streams]
    for stream in streams:
        if stream.held and stream.reports[0].value.imag == label.imag:
            return complex(stream.reports[0].value)
    spelling = scene.labels[int(label.imag)].spelling
    for stream in streams:
        if stream.held and are_one_label(spelling, scene.labels[int(stream.reports[0].value.imag)].spelling):
            return complex(stream.reports[0].value.real, label.imag)
    return label


@kernel
def nominate(scene: Scene) -> None:
    """List the votes' labels in `candidates`, the last heard first, and give each vote its candidate."""
    count = 0
    for vote in scene.votes[: scene.work.voters]:
        label, place = scene.streams[vote.stream].reports[0].value.real, 0
        while place < count and scene.candidates[place].label != label:
            place += 1
        if place == count:
            scene.candidates[place].label, scene.candidates[place].backers, count = label, 0.0, count + 1
        vote.candidate, vote.offset, vote.weight = place, label, vote.share
        scene.candidates[place].backers += vote.share
    scene.work.candidates = count


@kernel
def add_votes(scene: Scene) -> None:
    """Score each candidate by the weights of its votes."""
    for candidate in scene.candidates[: scene.work.candidates]:
        candidate.score = 0.0
    for vote in scene.votes[: scene.work.voters]:
        scene.candidates[vote.candidate].score += vote.weight


@kernel
def leader(scene: Scene) -> complex:
    """The candidate with the best score, as a point. A tie goes to the last heard."""
    best = scene.candidates[0]
    for candidate in scene.candidates[1 : scene.work.candidates]:
        best = candidate if candidate.score > best.score + 1e-9 else best
    return complex(best.label, best.label)
