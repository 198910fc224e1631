"""How the error in estimated source accuracy falls with the number of labels, with and without features.

The crowd is simulated: 1,000 sources give 5 reports on each of 4,000 facts. Figures are mean absolute
errors over all sources and three seeds.
"""

from itertools import islice, product

import numpy as np
from rich.console import Console
from rich.table import Table

from streamfuse.sources.records import USUAL_ACCURACY
from tools.crowds import Crowd, crowd, fuse_facts

LABELS = (0, 10, 30, 100, 300, 1_000, 3_000)
SET_UPS = list(product(("erm", "em"), (False, True)))


def accuracy_error(world: Crowd, labels: int, learner: str, with_features: bool) -> float:
    known = dict(islice(world.truths.items(), labels))
    fuser = fuse_facts(world.reports, known, world.features if with_features else None, learner=learner)
    # A source without a rating is scored at the prior that the engine weighs it by.
    rated = {
        each.source: USUAL_ACCURACY if each.accuracy is None else each.accuracy for each in fuser.ratings()
    }
    return float(np.mean([abs(accuracy - world.accuracies[source]) for source, accuracy in rated.items()]))


def main() -> None:
    worlds = [crowd(entities=4_000, sources=1_000, seed=seed) for seed in (1, 2, 3)]
    names = (learner.upper() + " with features" * with_features for learner, with_features in SET_UPS)
    table = Table("labels", *names, box=None)
    for labels in LABELS:
        errors = (np.mean([accuracy_error(world, labels, *set_up) for world in worlds]) for set_up in SET_UPS)
        table.add_row(f"{labels:,}", *(f"{error:.3f}" for error in errors))
    Console().print(table)


if __name__ == "__main__":
    main()
