"""What one engine has learned of sources: ratings that any engine can start from, and its own totals."""

import math
from dataclasses import dataclass

from streamfuse.state.columns import Columns, Document, Floats, Integers, optional
from streamfuse.state.evidence import Attributes


@dataclass(eq=False)
class Sources(Columns):
    """One row for each attribute that a source reports. NaN means unknown, or not of this kind."""

    name: list[str | None]
    """None stands for the known truths."""
    attribute: Integers
    """A row of `Experience.attributes`."""
    reports: Floats = optional(0.0)
    """Those that this engine took itself. The counts of several instances add up."""
    heard: Floats = optional(-math.inf)
    """The time of its newest report."""
    reliability: Floats = optional(math.nan)
    accuracy: Floats = optional(math.nan)
    """The share of its labels that are right, or of its numbers that are not junk."""
    noise: Floats = optional(math.nan)
    """In the attribute's units, as `bias` and `scale` are."""
    bias: Floats = optional(math.nan)
    scale: Floats = optional(math.nan)
    """The typical change of its entities. `reliability` is the chance of an error under half of that."""
    exact_rate: Floats = optional(math.nan)
    """The share of its numbers that are right to the last digit."""
    lag_seconds: Floats = optional(math.nan)
    miss_rate: Floats = optional(math.nan)
    copies: list[str | None] = optional(None)
    window_share: Floats = optional(math.nan)
    """How far the values of its attribute followed the window, and not the poll."""


@dataclass(eq=False)
class Experience:
    attributes: Attributes
    sources: Sources
    method: str | None = None
    """Names the way of learning that `totals` belong to. An engine with another starts from the ratings."""
    totals: Document | None = None
    """The engine's sums, each under its name, with a row for each attribute or for each source."""
    examples: list[Document | None] | None = None
    """For each attribute, its latest known truths beside what was said at their times, in named columns."""

    def document(self) -> Document:
        tables = {"attributes": self.attributes.document(), "sources": self.sources.document()}
        return tables | {"method": self.method, "totals": self.totals, "examples": self.examples}

    @classmethod
    def read(cls, document: Document) -> "Experience":
        attributes, sources = Attributes.read(document["attributes"]), Sources.read(document["sources"])
        return cls(
            attributes, sources, document.get("method"), document.get("totals"), document.get("examples")
        )
