"""Reruns the paper's §7, and exits with 1 if a target is missed. The last line sums it up."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.paper import inputs, measures
from streamfuse import history, simulate

Check = tuple[str, bool]


def row(name: str, *figures: float | str) -> None:
    cells = (f"{figure:>12}" if isinstance(figure, str) else f"{figure:>12.4g}" for figure in figures)
    print(f"{name:<34}", *cells, flush=True)


def heading(name: str, *columns: str) -> None:
    print()
    row(name, *columns)


def sparse_scores(random: inputs.Random, data: Path | None) -> Iterator[Check]:
    games = {"generated": inputs.generated_games(random, 300)}
    if data:
        games["real"] = inputs.real_games(data)
    for name, played in games.items():
        heading(
            f"Scores, {name}: {np.mean([*map(len, played)]):.1f} updates",
            "precision",
            "recall",
            "F",
            "final right",
        )
        found = measures.timelines(inputs.scores(random, played))
        for method, timeline in found.items():
            row(method, *timeline)
        ours, b3, b2 = found["history"], found["B3"], found["B2"]
        if name == "generated":  # real games have more updates than Table 3, for as many reports
            yield "scores: F of 0.85", ours.f >= 0.85
        yield f"scores, {name}: F above B3's", ours.f > b3.f
        yield f"scores, {name}: final score", ours.final_right > max(b2.final_right, b3.final_right)


def against_b3(random: inputs.Random, data: Path | None) -> Iterator[Check]:
    cases = {
        "climate, generated": inputs.climate(random, inputs.generated_places(random, 20)),
        "volume, generated": inputs.volume(random, inputs.generated_volumes(random, 60)),
        "synthetic": inputs.synthetic(random, 50),
    }
    if data:
        cases["climate, real"] = inputs.climate(random, inputs.real_places(data))
        cases["volume, real"] = inputs.volume(random, inputs.real_volumes(data))
    for name, case in sorted(cases.items()):
        # §7.3 gives the climate runs a prior on the length of Z.
        length = len(case.truth) // len(set(case.truth.entity)) if name.startswith("climate") else None
        found = {
            method: measures.of_history(case, method=method, length=length)
            for method in ("gibbs+ema", "gibbs", "ema")
        }
        found["gibbs+ema, paper's model"] = measures.of_history(case, distributions="paper", length=length)
        found["B3"], found["B3, lags fitted to the truth"] = measures.of_b3(case), measures.of_b3(case, True)
        heading(name.capitalize(), "error", "last value", "log-lik.", "|Z| / true")
        for method, errors in found.items():
            row(
                method,
                *errors[:2],
                *([] if "B3" in method else [f"{errors.log_likelihood:.0f}", errors.length]),
            )
        ours = found["gibbs+ema"]
        row(
            "B3 / gibbs+ema", found["B3"].over_time / ours.over_time, found["B3"].last_value / ours.last_value
        )
        yield f"{name}: error below B3's", ours.over_time < found["B3"].over_time
        yield f"{name}: likelihood of Gibbs", ours.log_likelihood >= found["gibbs"].log_likelihood


def trends(random: inputs.Random, data: Path | None) -> None:
    """Figures 4(a), 5 and 6."""

    def errors(name: str, case: inputs.Case, **options: int) -> None:
        row(name, measures.of_history(case, **options).over_time, measures.of_b3(case).over_time)

    places = inputs.real_places(data)[::4] if data else inputs.generated_places(random, 10)
    heading("Climate: share of updates missed", "error", "B3")
    for miss in (0.0, 0.2, 0.4, 0.6):
        errors(f"{miss}", inputs.climate(random, places, miss), length=places[0].shape[1])
    heading("Synthetic: length of Z", "error", "Gibbs alone", "log-lik. gain")
    for length in (10, 30, 100):
        case = inputs.synthetic(random, 2000 // length, length)
        both, gibbs = measures.of_history(case), measures.of_history(case, method="gibbs")
        row(f"{length}", both.over_time, gibbs.over_time, both.log_likelihood - gibbs.log_likelihood)
    heading("Synthetic: streams", "error", "B3")
    for streams in (5, 10, 15):
        errors(f"{streams}", inputs.synthetic(random, 30, streams=streams))
    heading("Synthetic: goodness", "1 good", "3 good", "1 each")
    for goodness in (1e-1, 1e-3, 1e-5):
        cases = (inputs.with_good_streams(random, 20, goodness, good, good == 0) for good in (1, 3, 0))
        row(f"{goodness:g}", *(measures.of_history(case).over_time for case in cases))


def speed() -> Iterator[Check]:
    heading("One long history: reports", "CPU s", "µs a report")
    costs = []
    for updates in (1_700, 17_000):
        reports = simulate(1, 8, updates).reports
        start = time.process_time()
        history(reports)
        seconds = time.process_time() - start
        costs.append(seconds / len(reports))
        row(f"{len(reports):,}", seconds, 1e6 * costs[-1])
    yield "100,000 reports in 30 s", costs[1] * 100_000 < 30
    yield "time linear in length", costs[1] < 1.5 * costs[0]


def main(
    data: Annotated[
        Path | None, typer.Option(help="Has series/ and changing/grid-temp/.", exists=True)
    ] = None,
    seed: int = 1,
) -> None:
    print("Every report, miss and lag is simulated. 'Real' marks a real true history, or real neighbours.")
    random = np.random.default_rng(seed)
    checks = [*sparse_scores(random, data), *against_b3(random, data)]
    trends(random, data)
    checks += speed()
    missed = [name for name, met in checks if not met]
    print(f"\n{len(checks) - len(missed)} of {len(checks)} targets met", *missed, sep="; missed ")
    sys.exit(bool(missed))


if __name__ == "__main__":
    typer.run(main)
