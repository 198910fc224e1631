"""Whether topics are still the ones that the stored state was written with.

A topic that is deleted and made anew keeps its name, but gets another id. Brokers before 2.8 have no ids.
"""

from collections.abc import Mapping

from streamfuse.errors import UserError

TopicIds = Mapping[str, str | None]


class LostTopicError(UserError):
    """The internal topics only make sense together: one alone would have reports count twice, or never."""

    def __init__(self, topic: str) -> None:
        super().__init__(
            f"{topic} was deleted, or made anew, while the other internal topics were kept. Nothing more "
            "was written. To start afresh from the input, use a new --name"
        )


def made_anew(stored: TopicIds, present: TopicIds) -> list[str]:
    return [topic for topic, now in present.items() if now and stored.get(topic) not in (None, now)]


def check_internal(stored: TopicIds, present: TopicIds) -> None:
    for topic in made_anew(stored, present):
        raise LostTopicError(topic)
