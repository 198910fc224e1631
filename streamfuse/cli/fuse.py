"""`streamfuse fuse`: the engine on a file or a pipe."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamfuse.cli.shared import (
    ConfigOption,
    EventsArgument,
    MapOption,
    StaticOption,
    compile_kernels,
    file_reader,
    load_settings,
    open_output,
    refuse_overwriting,
)
from streamfuse.errors import UserError

if TYPE_CHECKING:
    from streamfuse.engine.records import Refusal
    from streamfuse.formats.decode import Decoded

BATCH_REPORTS = 4_096


def fuse(
    events: EventsArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")
    ] = None,
    ratings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the sources' ratings here at the end.")
    ] = None,
    sources: Annotated[Path | None, typer.Option(metavar="FILE", help="Source features to read.")] = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="Known truths to read.")] = None,
    static: StaticOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if any line was bad.")] = False,
    mapping: MapOption = None,
    config: ConfigOption = None,
) -> None:
    """Fuse a file or a pipe of reports.

    A file is sorted by time first, and a pipe is taken as it comes. Writes a line of JSON at every change.
    A bad line is named on stderr and left out.
    """
    settings = load_settings(config, mapping, defaults={"static": static})
    inputs = [events, sources, labels, config]
    refuse_overwriting(output, inputs)
    refuse_overwriting(ratings, [*inputs, output])
    if list(map(str, inputs)).count("-") > 1:
        raise UserError("only one input can come from stdin")

    from streamfuse.engine.fuser import Fuser
    from streamfuse.formats.decode import Decoded
    from streamfuse.formats.encode import encode_rating, fused_lines
    from streamfuse.formats.lines import is_pipe
    from streamfuse.formats.replay import Replay

    reader = file_reader(settings)
    features = reader.features(sources) if sources else {}
    truths = reader.in_time_order(labels, truths=True) if labels else Decoded.joined([])
    recorded = None if is_pipe(events) else reader.in_time_order(events)
    compile_kernels()
    fuser = Fuser(settings.fusion, every_change=True)
    for source, its_features in features.items():
        fuser.set_features(source, its_features)

    def name_refusals(part: "Decoded", refusals: "list[Refusal]") -> None:
        for refusal in refusals:
            is_truth = part.reports.source[refusal.row] is None
            reader.name_bad_lines(labels if labels and is_truth else events, part.refused([refusal]))

    with ExitStack() as stack:
        fused_file = stack.enter_context(open_output(output))
        ratings_file = ratings and stack.enter_context(open_output(ratings))
        batches: Iterable[Decoded | None]
        if recorded is None:
            batches = reader.as_it_comes(events)
        else:
            batches = _in_batches(recorded, show_progress=sys.stderr.isatty() and not fused_file.isatty())
        for fused in Replay(fuser, settings.fusion, truths, name_refusals).run(batches):
            fused_file.write(fused_lines(fused))
            fused_file.flush()
        if ratings_file:
            ratings_file.writelines(encode_rating(rating) + b"\n" for rating in fuser.ratings())

    if reader.bad_lines:
        summary = f"{reader.bad_lines:,} bad {'line was' if reader.bad_lines == 1 else 'lines were'} left out"
        if strict or not fuser.counters()["reports"]:
            raise UserError(summary)
        print(summary, file=sys.stderr)


def _in_batches(recorded: "Decoded", show_progress: bool) -> Iterator["Decoded"]:
    starts: Iterable[int] = range(0, len(recorded.reports), BATCH_REPORTS)
    if show_progress:
        from rich.console import Console
        from rich.progress import track

        starts = track(starts, "Fusing", console=Console(stderr=True), transient=True)
    for start in starts:
        yield recorded.take(slice(start, start + BATCH_REPORTS))
