"""Does the optimizer pick the better learner? Each set of fixed facts is run with five shares of labels.

DATA has a folder for each set, with events.jsonl.gz, truth.jsonl.gz and perhaps sources.jsonl.gz.
Errors are on the facts that were not given as labels. Exits with 1 if over 1 choice in 20 is bad.
"""

import argparse
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from streamfuse.cli.shared import file_reader, load_settings
from tools.crowds import error_rate, fuse_facts

SHARES = (0.001, 0.01, 0.05, 0.1, 0.2)
SLACK = 0.01
"""A choice is good if its error rate is within this of the better learner's."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=1, help="picks the labels")
    arguments = parser.parse_args()
    reader, random = file_reader(load_settings(None)), np.random.default_rng(arguments.seed)
    table = Table("set", "labels", "ERM", "EM", "rule", "chosen", "its run", box=None)
    good_choices, good_rules = [], []
    for folder in sorted(path.parent for path in arguments.data.glob("*/events.jsonl.gz")):
        reports, truths = reader.reports(folder / "events.jsonl.gz"), reader.truths(folder / "truth.jsonl.gz")
        features = reader.features(path) if (path := folder / "sources.jsonl.gz").exists() else {}
        reported = set(reports.entity)
        facts = [fact for fact in zip(truths.entity, truths.value, strict=True) if fact[0] in reported]
        for share in SHARES:
            shuffled, count = (
                [facts[at] for at in random.permutation(len(facts))],
                max(round(share * len(facts)), 1),
            )
            known, hidden = dict(shuffled[:count]), dict(shuffled[count:])
            runs = {each: fuse_facts(reports, known, features, learner=each) for each in ("erm", "em", None)}
            errors = {learner: error_rate(fuser, hidden) for learner, fuser in runs.items()}
            (report,), bound = runs[None].learners(), min(errors["erm"], errors["em"]) + SLACK
            good_choices.append(errors[report.learner] <= bound)
            good_rules.append(errors[report.rule] <= bound)
            table.add_row(
                folder.name,
                f"{share:.1%} ({count})",
                *(f"{errors[learner]:.3f}" for learner in ("erm", "em")),
                report.rule + ("" if good_rules[-1] else " (worse)"),
                report.learner + ("" if good_choices[-1] else " (worse)"),
                f"{errors[None]:.3f}",
            )
    Console(width=110).print(table)
    print(f"Good choices of {len(good_choices)}: optimizer {sum(good_choices)}, rule alone {sum(good_rules)}")
    raise SystemExit(not good_choices or 20 * sum(good_choices) < 19 * len(good_choices))


if __name__ == "__main__":
    main()
