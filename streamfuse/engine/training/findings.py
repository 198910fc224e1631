"""What refits have found out about an attribute, in a form that instances can pool."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamfuse.engine.records import Proof
from streamfuse.engine.training.casebook import Casebook
from streamfuse.engine.training.contest import SHARPNESSES
from streamfuse.sources.records import UNLIKE, USUAL_WAYS
from streamfuse.sources.slimfast.features import Floats
from streamfuse.sources.slimfast.optimizer import Contest, LearnerReport
from streamfuse.sources.slimfast.priors import Priors


class Checks(NamedTuple):
    """See `slimfast.calibration`."""

    ways: float = USUAL_WAYS
    vote_weight: float = 0.0
    correlation: float = 0.0
    log_scale: float = 0.0
    log_scale_variance: float = UNLIKE


@dataclass(frozen=True)
class Findings:
    """From one instance's own entities, or from several instances' together."""

    claims: int = 0
    """How many reports the checks rest on."""
    checks: Checks = field(default_factory=Checks)
    contest: Contest = field(default_factory=Contest)
    misfits: Floats = field(default_factory=lambda: np.zeros((2, len(SHARPNESSES))))
    """How badly confidences or intervals fit held-out truths, by learner and sharpness."""

    def __add__(self, other: "Findings") -> "Findings":
        share = other.claims / max(self.claims + other.claims, 1)
        return Findings(
            self.claims + other.claims,
            Checks(
                *(
                    mine + share * (theirs - mine)
                    for mine, theirs in zip(self.checks, other.checks, strict=True)
                )
            ),
            Contest(*np.add(self.contest, other.contest).tolist()),
            self.misfits + other.misfits,
        )


@dataclass
class Training:
    """One attribute's state between refits."""

    priors: Priors = field(default_factory=Priors)
    own: Findings = field(default_factory=Findings)
    peers: Findings = field(default_factory=Findings)
    peer_reports: float = 0.0
    report: LearnerReport | None = None
    # For values that change:
    casebook: Casebook = field(default_factory=Casebook)
    taught_version: int = 0
    """The casebook's, when it was last learned from."""
    proof: tuple[int, Proof | None] = (0, None)
    """With the casebook's version that it is of."""
    contest: Contest = field(default_factory=Contest)
    has_paid: bool = False
    """Whether a correction is in use."""
