"""One kind for each attribute in the whole deployment.

The first instance to settle a kind tells the others at once, and they follow it. If two settle before they
hear of each other, labels win: any number can be a label, so nothing that either has taken is lost.
"""

from collections.abc import Mapping

from streamfuse.engine.fuser import Fuser
from streamfuse.state.evidence import Nature


def agree(fuser: Fuser, others: Mapping[str, Nature]) -> None:
    """Settles these attributes, given how another instance, or a stored shard, takes them."""
    natures = fuser.natures()
    for name, other in others.items():
        if other.kind is None:
            continue
        own = natures.get(name)
        # A kind that still follows the first reports here gives way to one that is settled elsewhere.
        if own is None or own.kind is None or (other.settled and not own.settled):
            fuser.settle(name, other.kind)
        else:
            fuser.settle(name, "label" if other.kind == "label" else own.kind)


def settled_kinds(fuser: Fuser) -> dict[str, str | None]:
    return {name: nature.kind for name, nature in fuser.natures().items() if nature.settled}
