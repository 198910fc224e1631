"""What a user may tell the engine. It needs none of it."""

from dataclasses import dataclass, field
from typing import Literal

from streamfuse.kinds.interface import KindName


@dataclass(frozen=True)
class AttributeSettings:
    kind: KindName | None = None
    """Numbers or labels. Told from the first reports if unset."""
    static: bool = False
    """The facts never change."""
    learner: Literal["erm", "em"] | None = None
    """Rate sources by known truths alone (erm), or by agreement too (em). Chosen from the data if unset."""
    deadband: float = 0.0
    """A number is published again only once it has moved by more than this."""
    stale_after: float | None = None
    """Seconds without a report before a value is stale. Learned from the pace of reports if unset."""
    expire_after: float | None = None
    """Seconds without a report before an entity is deleted. Never if unset."""
    null_markers: tuple[str | float, ...] = ("", "null", "nan", "n/a", "unavailable", "unknown")
    """Values that withdraw a source's report, as null does. Case is ignored."""
    min_sources: int | None = None
    """Independent sources that must back a value for `ok`. If unset: two, or one where no other reports."""
    shadow_sources: tuple[str, ...] = ()
    """Sources that are rated but not used."""
    reference_sources: tuple[str, ...] = ()
    """Sources whose reports are known truths."""
    groups: tuple[tuple[str, ...], ...] = ()
    """Sources known to share an origin. Each group counts once."""
    transitions: dict[str, dict[str, float]] = field(default_factory=dict)
    """Prior for labels: how likely each label is to follow another."""
    steps: dict[float, float] = field(default_factory=dict)
    """Prior for numbers: how likely each step is."""
    max_rate: float | None = None
    """Prior for numbers: the largest plausible change a second."""
    either_order: str | None = None
    """A separator whose parts may come in any order: with "-", 7-0 and 0-7 are one label."""

    def __post_init__(self) -> None:
        for name in ("stale_after", "expire_after", "min_sources", "max_rate"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value}")
        if not self.deadband >= 0:
            raise ValueError(f"deadband must be 0 or more, not {self.deadband}")
        rows = [("transitions", row.values()) for row in self.transitions.values()]
        for name, weights in [("steps", self.steps.values()), *rows]:
            if weights and not (all(0 <= weight < float("inf") for weight in weights) and any(weights)):
                raise ValueError(f"{name} takes weights of 0 or more, with at least one above 0")
        if self.either_order == "":
            raise ValueError("either_order must be a separator, such as '-'")


@dataclass(frozen=True)
class Limits:
    """Bounds on memory. A report that would pass one is refused, unless an eviction is stated."""

    attributes: int = 1_000
    entities: int = 5_000_000
    """Each attribute of an entity counts as one."""
    sources: int = 1_000_000
    """Each attribute that a source reports counts as one."""
    sources_per_entity: int = 1_024
    """Past this, the entity forgets the source that it heard from longest ago."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                raise ValueError(f"{name} must be 1 or more, not {value}")


@dataclass(frozen=True)
class FusionSettings:
    defaults: AttributeSettings = field(default_factory=AttributeSettings)
    attributes: dict[str, AttributeSettings] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)

    def of(self, attribute: str) -> AttributeSettings:
        return self.attributes.get(attribute, self.defaults)
