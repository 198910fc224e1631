"""`streamfuse history`: what really happened, in hindsight."""

import logging
import math
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from streamfuse.cli import shared
from streamfuse.cli.shared import ConfigOption, EventsArgument, MapOption, StaticOption
from streamfuse.errors import UserError, quoted

if TYPE_CHECKING:
    from streamfuse.analysis.history.api import History

log = logging.getLogger(__name__)

INTERVAL_DEVIATIONS = 1.645  # either side, for 90%
PICTURES = (".png", ".svg", ".pdf")


def _file(text: str, *names: str) -> Any:
    return typer.Option(*names, metavar="FILE", help=text)


def _distribution_option(of: str) -> Any:
    return typer.Option(metavar="JSON", help=f'{of}, from scipy.stats: {{"name": "laplace", "scale": 2}}')


def history(
    events: EventsArgument,
    output: Annotated[Path | None, _file("Write the updates here, not to stdout.", "--output", "-o")] = None,
    reports: Annotated[Path | None, _file("Write each report here, with the update that it maps to.")] = None,
    ratings: Annotated[Path | None, _file("Write the sources' parameters here.")] = None,
    plot: Annotated[Path | None, _file("Draw the reports and updates: PNG, SVG or PDF.")] = None,
    plot_entity: Annotated[
        str | None, typer.Option(help="The entity to draw. [default: the first four]")
    ] = None,
    plot_updates: Annotated[int, typer.Option(min=1, help="How many of the last updates to draw.")] = 30,
    method: Literal["gibbs+ema", "gibbs", "ema"] = "gibbs+ema",
    distributions: Annotated[
        Literal["robust", "paper"],
        typer.Option(help="paper: Poisson steps, exponential lags, Gaussian noise."),
    ] = "robust",
    rounds: Annotated[int, typer.Option(min=0, help="How often the parameters are relearned.")] = 8,
    length: Annotated[
        int | None, typer.Option(min=1, help="Prior: about this many updates an entity.")
    ] = None,
    step: Annotated[str | None, _distribution_option("Steps")] = None,
    noise: Annotated[str | None, _distribution_option("Noise")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    static: StaticOption = None,
    mapping: MapOption = None,
    config: ConfigOption = None,
) -> None:
    """Infer the whole true history in hindsight, by Gibbs + EMA.

    Writes a line of JSON for each true update. A bad line is named on stderr and left out.
    """
    settings = shared.load_settings(config, mapping, defaults={"static": static})
    outputs = [output, reports, ratings, plot]
    for index, path in enumerate(outputs):
        shared.refuse_overwriting(path, [events, config, *outputs[:index]])
    if plot and plot.suffix.lower() not in PICTURES:
        raise UserError(f"--plot takes a name that ends in {', '.join(PICTURES)}, not {plot}")
    if plot and not find_spec("matplotlib"):
        raise UserError("--plot needs matplotlib: install streamfuse with its `plot` extra")
    step_distribution, noise_distribution = _frozen("--step", step), _frozen("--noise", noise)

    import orjson

    from streamfuse.analysis.columns import not_numbers
    from streamfuse.analysis.documents import encode_rows, lines
    from streamfuse.analysis.history import api

    reader = shared.file_reader(settings)
    read = reader.in_time_order(events)
    reader.name_bad_lines(events, read.refused(not_numbers(read.reports, read.reports, settings.fusion)))
    if not len(read.reports):
        raise UserError(f"{events} holds no reports")
    if plot_entity is not None and plot_entity not in read.reports.entity:
        raise UserError(f"--plot-entity: no report is of {quoted(plot_entity)}")
    if not api.is_compiled():
        log.info(
            "Compiling history for this machine. It takes about half a minute, and is kept for next time."
        )
    found = api.history(
        read.reports,
        settings.fusion,
        method=method,
        distributions=distributions,
        rounds=rounds,
        length=length,
        step=step_distribution,
        noise=noise_distribution,
        seed=seed,
    )

    with shared.open_output(output) as file:
        file.writelines(lines(encode_rows(found.updates, _update_fields(found))))
    if reports:
        pairs = zip(read.origins.tolist(), found.mapping.tolist(), strict=True)
        extras = ({"line": line, "update": None if update < 0 else update} for line, update in pairs)
        with shared.open_output(reports) as file:
            file.writelines(lines(encode_rows(read.reports, extras)))
    if ratings:
        fits = ({k: v for k, v in fit._asdict().items() if v not in (None, "")} for fit in found.sources)
        with shared.open_output(ratings) as file:
            file.writelines(lines(map(orjson.dumps, fits)))
    if plot:
        from streamfuse.analysis.plot import plot_history

        plot_history(read.reports, found, plot, settings.fusion, entity=plot_entity, updates=plot_updates)


def _update_fields(found: "History") -> Iterator[dict[str, Any]]:
    import numpy as np

    counts = np.bincount(found.mapping + 1, minlength=len(found.updates) + 1)[1:]
    values: list[Any] = list(found.updates.value)
    columns = (values, found.deviation.tolist(), found.confidence.tolist(), counts.tolist())
    for update, (value, deviation, confidence, count) in enumerate(zip(*columns, strict=True)):
        sureness = {"confidence": confidence}
        if math.isnan(confidence):
            reach = INTERVAL_DEVIATIONS * deviation
            sureness = {"low": value - reach, "high": value + reach}
        yield sureness | {"update": update, "reports": count}


def _frozen(option: str, text: str | None) -> Any:
    if text is None:
        return None

    import orjson
    from scipy import stats

    try:
        parameters = dict(orjson.loads(text))
        family = getattr(stats, parameters.pop("name", ""), None)
        if not isinstance(family, stats.rv_continuous):
            raise ValueError("`name` must be a continuous distribution in scipy.stats")
        frozen = family(**parameters)
        if not math.isfinite(frozen.median()):
            raise ValueError("its parameters are out of range")
    except (TypeError, ValueError) as error:
        raise UserError(f'{option} takes JSON such as {{"name": "t", "df": 3}}: {error}') from error
    return frozen
