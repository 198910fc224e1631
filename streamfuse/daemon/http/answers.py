"""What the loop is asked for the page and the commands. Answers are JSON objects; times are epoch seconds."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamfuse.engine.fuser import Fuser

Document = dict[str, Any]

SAMPLE_ENTITIES = 40


def sources(fuser: "Fuser", limit: int, attribute: str | None = None) -> Document:
    """The `limit` sources with most reports, best first, and how they are learned."""
    ratings, total = fuser.ratings(limit, attribute), fuser.source_count(attribute)
    ratings.sort(key=lambda rating: (rating.attribute, -rating.reliability, rating.source))
    return {
        "total": max(total, len(ratings)),
        "ratings": [rating._asdict() for rating in ratings],
        "learners": [each._asdict() for each in fuser.learners() if attribute in (None, each.attribute)],
    }


def explanations(fuser: "Fuser", entity: str, attribute: str | None = None) -> list[Document]:
    """The window of each attribute of an entity. Empty if this instance does not hold it."""
    windows = (
        fuser.explain(entity, name) for name in (fuser.attributes() if attribute is None else [attribute])
    )
    return [
        {
            "fused": window.fused._asdict(),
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
