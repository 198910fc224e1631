"""What the loop is asked for the page and the commands. Answers are JSON objects; times are epoch seconds."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamfuse.engine.fuser import Fuser

Document = dict[str, Any]

SAMPLE_ENTITIES = 40


def sources(ask: Callable[[Callable[["Fuser"], Any]], Any], limit: int, attribute: str | None) -> Document:
    """The `limit` sources with most reports, best first and unrated last, with the learners and the proofs.

    It asks for a few ratings at a time, and the stream goes on in between.
    """
    steps, total, learners, proofs = ask(
        lambda fuser: (
            fuser.ratings_in_steps(limit, attribute),
            fuser.source_count(attribute),
            fuser.learners(),
            fuser.proofs(),
        )
    )
    ratings = []
    while (step := ask(lambda _: next(steps, None))) is not None:
        ratings += step
    ratings.sort(
        key=lambda each: (each.attribute, each.reliability is None, -(each.reliability or 0), each.source)
    )
    return {
        "total": max(total, len(ratings)),
        "ratings": [rating._asdict() for rating in ratings],
        "learners": [each._asdict() for each in learners if attribute in (None, each.attribute)],
        "proofs": [each._asdict() for each in proofs if attribute in (None, each.attribute)],
    }


def explanations(fuser: "Fuser", entity: str, attribute: str | None = None) -> list[Document]:
    """The sources and the window of each attribute of an entity. Empty if this instance does not hold it."""
    windows = (
        fuser.explain(entity, name) for name in (fuser.attributes() if attribute is None else [attribute])
    )
    return [
        {
            "fused": window.fused._asdict(),
            "sources": [account._asdict() for account in window.sources],
            "updates": [update._asdict() for update in window.updates],
            "reports": [report._asdict() for report in window.reports],
        }
        for window in windows
        if window is not None
    ]


def entities(fuser: "Fuser") -> Document:
    """How many there are, and the first few, for a visitor who knows no name yet."""
    sample = (fuser.get(*key) for key in sorted(fuser.keys(SAMPLE_ENTITIES)))
    return {"statuses": fuser.statuses(), "sample": [fused._asdict() for fused in sample if fused]}
