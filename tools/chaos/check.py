"""What is wrong with a run's output, given its input. Nothing here looks at an instance or at its state."""

from collections import Counter

import numpy as np

from streamfuse import Fuser
from streamfuse.analysis.columns import Codebook
from streamfuse.engine.records import Reports
from tools.chaos.feed import Feed, is_corrected
from tools.chaos.output import Output
from tools.traffic import fused_reports

MOST_ERROR = 1.5
"""Against gross faults only. While a leader is away, its reports come late and the others go on."""


def differences(feed: Feed, output: Output) -> list[str]:
    """Empty once the output accounts for all that was sent, and for nothing else."""
    counted = dict(output.reports)
    miscounted = [
        f"{source} {counted.get(source, 0):,} for {feed.distinct[source]:,}"
        for source in sorted(feed.distinct.keys() | counted.keys())
        if counted.get(source, 0) != feed.distinct[source]
    ]
    wrong = [entity for entity in feed.corrected if not is_corrected(output, entity)]
    missing = sum(entity not in output.values for entity in wrong)
    rejected, bad = Counter(dict(output.rejected)), Counter(feed.bad)
    counts = {
        "entities never came out": missing,
        "corrections do not stand": len(wrong) - missing,
        "deleted entities are there": len(feed.deleted - output.deleted),
        "entities got a tombstone unasked": len(output.deleted - feed.deleted),
        "bad records were not rejected": (bad - rejected).total(),
        "rejections too many": (rejected - bad).total(),
        "times went back": output.times_gone_back,
        "records of the feed were not sent": len(feed.failures),
    }
    found = [f"{count:,} {what}" for what, count in counts.items() if count]
    return found + ([f"reports are miscounted: {', '.join(miscounted)}"] if miscounted else [])


def error(feed: Feed, output: Output) -> float:
    """As a multiple of the error of one undisturbed engine that is given all the reports in order."""
    reports, truth = _columns(feed.reports), _columns(feed.truth)
    fuser, book = Fuser(every_change=True), Codebook(truth)
    fuser.ingest(reports)
    # Which moments get published depends on the pace of commits, so both are scored at the same ones.
    answers = book.track(fused_reports(output.tracked))
    true, ideal = (
        book.track(each).at(answers.entity, answers.time + 1e-6) for each in (truth, fuser.drain())
    )
    return float(np.nanmean(abs(answers.value - true)) / np.nanmean(abs(ideal - true)))


def _columns(rows: list[tuple]) -> Reports:
    entity, source, value, time = map(list, zip(*rows, strict=True))
    return Reports(entity, source, np.array(value), np.array(time))
