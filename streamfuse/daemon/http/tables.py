"""Answers as rows of text, for the page and the terminal alike."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeGuard

from streamfuse.daemon.http.answers import Document
from streamfuse.formats.times import EARLIEST, LATEST
from streamfuse.logs import printable

NOTHING = "–"
HEAVIEST_WEIGHTS = 12
FIGURES = {
    "reliability",
    "noise",
    "accuracy",
    "bias",
    "gain",
    "error",
    "lag",
    "missed",
    "skew",
    "reports",
    "weight",
    "belief",
    "after",
}
"""Columns to align right."""
MOMENTS = {"update at", "at"}
REASONS = {
    "no_labels": "there are no known truths",
    "labels_outnumber_features": "known truths outnumber the features",
    "bits": "it has more bits of information to learn from",
    "cross_validation": "it does better on held-out known truths",
    "setting": "the settings say so",
}
WITHOUT_WEIGHT = {
    "outlier": "too far from the others",
    "stale": "the others have newer reports",
    "stuck": "it repeats a value that the others have left",
    "silent": "it has stopped while the others go on",
    "copier": "it counts as one with the source that it copies",
    "shadow": "the settings have it rated but not used",
    "withdrawn": "it has taken its value back",
}


class Table(NamedTuple):
    title: str
    rows: list[dict[str, str]]
    notes: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        """Those that some row fills."""
        names = self.rows[0] if self.rows else {}
        return [name for name in names if any(row[name] for row in self.rows)]


def sources(answer: Document) -> list[Table]:
    """For each attribute, its ratings, its errors against known truths, and its features' weights."""
    learners = {learner["attribute"]: learner for learner in answer["learners"]}
    proofs = {proof["attribute"]: proof for proof in answer["proofs"]}
    ratings: dict[str, list[dict[str, str]]] = {}
    for rating in answer["ratings"]:
        ratings.setdefault(rating["attribute"], []).append(_rating(rating))
    tables = []
    for attribute, rows in ratings.items():
        of, learner = f" of {printable(attribute)}" if attribute else "", learners.get(attribute)
        tables.append(Table(f"Sources{of}", rows, _learning(learner) if learner else ()))
        if attribute in proofs:
            tables.append(_proof(f"Errors{of} against known truths", proofs[attribute]))
        if learner and learner["weights"]:
            tables.append(_weights(f"Features of the sources{of}", learner["weights"]))
    return tables


def accounts(explanation: Document) -> Table:
    """Each source's weight in the value, or why it has none."""
    rows = [
        {
            "source": source(account),
            "says": spelled(account["value"]),
            "weight": NOTHING if (reason := account["reason"]) else f"{account['weight']:.1%}",
            "why not": f"{reason} ({WITHOUT_WEIGHT[reason]})" if reason else "",
        }
        for account in explanation["sources"]
    ]
    return Table("Sources, and their weight in the value", rows)


def backing_reports(explanation: Document) -> list[Document]:
    """The newest update stands for the value, so no report of a source without weight is behind it."""
    weightless = {account["source"] for account in explanation["sources"] if account["reason"]}
    newest = len(explanation["updates"]) - 1
    return [
        report | {"update": None} if report["update"] == newest and report["source"] in weightless else report
        for report in explanation["reports"]
    ]


def first_shown(explanation: Document) -> int:
    """The window outlasts its reports. Of the updates before any of them, one is enough to show."""
    backed = (report["update"] for report in explanation["reports"] if report["update"] is not None)
    return max(0, min(backed, default=len(explanation["updates"])) - 1)


def window(explanation: Document) -> Table:
    """Each inferred update, newest first, with the reports that are mapped to it."""
    updates, first = explanation["updates"], first_shown(explanation)
    backing: dict[int | None, list[Document]] = {index: [] for index in reversed(range(first, len(updates)))}
    for report in sorted(backing_reports(explanation), key=lambda report: report["time"] or 0):
        backing.setdefault(report["update"], []).append(report)
    rows = []
    for index, reports in backing.items():
        update = None if index is None else updates[index]
        head = {
            "update at": clock(update["time"]) if update else "(behind none)",
            "true value": estimate(update["value"]) if update else "",
            "belief": share(update["belief"]) if update else "",
        }
        cells = [_report(report, update) for report in reports]
        for cell in cells or [{"source": "(none in the window)", "reported": "", "at": "", "after": ""}]:
            rows.append(head | cell)
            head = dict.fromkeys(head, "")
    older = (f"Not shown: {first} older, whose reports have left the window.",) if first else ()
    return Table("Inferred updates, newest first, and the reports behind each (UTC)", rows, older)


def verdict(fused: Document) -> dict[str, str]:
    """A fused value, field by field."""
    fields = {"value": estimate(fused["value"]), "status": fused["status"]}
    if fused["low"] is not None:
        fields["90% interval"] = f"{estimate(fused['low'])} to {estimate(fused['high'])}"
    if fused["confidence"] is not None:
        fields["confidence"] = share(fused["confidence"])
    if fused["alternatives"]:
        fields["alternatives"] = ", ".join(f"{spelled(v)} ({share(p)})" for v, p in fused["alternatives"])
    fields |= {"since": moment(fused["since"]), "as of": moment(fused["time"])}
    if fused["sources"]:
        fields["backed by"] = ", ".join(f"{printable(s)} ({r:.2f})" for s, r in fused["sources"].items())
    return fields


def name(fused: Document) -> str:
    return printable(" / ".join(filter(None, (fused["entity"], fused.get("attribute")))))


def spelled(value: Any) -> str:
    """A value as it was sent."""
    if value is None:
        return "(withdrawn)"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return f"{value:.15g}" if isinstance(value, float) else printable(str(value))


def estimate(value: Any) -> str:
    """An inferred value, without the digits that only arithmetic gave it."""
    if isinstance(value, float):
        return spelled(round(value, 2) if abs(value) >= 1e4 else float(f"{value:.6g}"))
    return spelled(value)


def figure(number: float | None, spell: Callable[[float], str]) -> str:
    """Of a rating, which has None where there is no evidence yet."""
    return NOTHING if number is None else spell(number)


def share(fraction: float) -> str:
    return f"{fraction:.0%}"


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.{2 if abs(seconds) < 10 else 0}f} s"


def moment(time: float | None) -> str:
    if not is_timed(time):
        return "always"
    return datetime.fromtimestamp(time, UTC).isoformat(" ", "milliseconds").replace("+00:00", " UTC")


def clock(time: float | None) -> str:
    """A moment without its year."""
    return f"{datetime.fromtimestamp(time, UTC):%b %d %H:%M:%S.%f}"[:-5] if is_timed(time) else "always"


def is_timed(time: float | None) -> TypeGuard[float]:
    """A fixed fact lies before the calendar, or at minus infinity, which JSON turns into null."""
    return time is not None and EARLIEST <= time <= LATEST


def _rating(rating: Document) -> dict[str, str]:
    copied = f" of {printable(rating['copies'])}" if rating["copies"] else ""
    return {
        "source": printable(rating["source"]),
        "reliability": figure(rating["reliability"], "{:.2f}".format),
        "noise": "" if rating["noise"] is None else f"{rating['noise']:.3g}",
        "bias": "" if rating["bias"] is None else f"{rating['bias']:+.2g}",
        "gain": "" if rating["gain"] is None else f"{rating['gain']:.2f}",
        "accuracy": "" if rating["accuracy"] is None else share(rating["accuracy"]),
        "lag": figure(rating["lag_seconds"], duration),
        "missed": figure(rating["miss_rate"], share),
        "skew": figure(rating["skew_seconds"], duration),
        "reports": f"{rating['reports']:,}",
        "state": rating["state"]
        + (copied if rating["state"] == "copier" else copied and f", copier{copied}"),
    }


def _learning(learner: Document) -> tuple[str, ...]:
    reason = REASONS.get(learner["reason"], learner["reason"])
    overruled = f" (the rule alone picks {learner['rule'].upper()})" * (learner["rule"] != learner["learner"])
    notes = (
        f"Learner: {learner['learner'].upper()}, because {reason}{overruled}.",
        f"Known truths {learner['labels']:,}; features {learner['features']:,}; agreement worth "
        f"{learner['agreement_bits']:,.0f} bits; average accuracy {share(learner['average_accuracy'])}.",
    )
    if learner["erm_error"] is None or learner["em_error"] is None:
        return notes
    return *notes, f"Held-out error: ERM {learner['erm_error']:.1%}, EM {learner['em_error']:.1%}."


def _proof(title: str, proof: Document) -> Table:
    is_label, best = proof["coverage"] is None, printable(proof["best_source"] or "now gone")
    errors = {
        "streamfuse": proof["error"],
        "plain majority" if is_label else "plain median": proof["median_error"],
        f"best source, {best}": proof["best_source_error"],
    }
    rows = [
        {"method": method, "error": f"{error:.1%}" if is_label else f"{error:.4g}"}
        for method, error in errors.items()
    ]
    sureness = (
        f"Mean confidence less accuracy is {proof['overconfidence']:+.2f}."
        if is_label
        else f"The 90% interval held {share(proof['coverage'])} of them."
    )
    return Table(title, rows, (f"Over the latest {proof['truths']:,} truths. {sureness}",))


def _weights(title: str, weights: dict[str, float]) -> Table:
    heaviest = sorted(weights.items(), key=lambda item: -abs(item[1]))[:HEAVIEST_WEIGHTS]
    rows = [{"feature": printable(feature), "weight": f"{weight:+.2f}"} for feature, weight in heaviest]
    cut = f" These are the {len(rows)} heaviest of {len(weights):,}." * (len(weights) > len(rows))
    return Table(title, rows, (f"Log-odds of accuracy: above 0 speaks for a source.{cut}",))


def _report(report: Document, update: Document | None) -> dict[str, str]:
    start = update["time"] if update else None
    return {
        "source": source(report),
        "reported": spelled(report["value"]),
        "at": clock(report["time"]),
        "after": duration(report["time"] - start) if is_timed(report["time"]) and is_timed(start) else "",
    }


def source(report: Document) -> str:
    return printable(report["source"]) if report["source"] else "(known truth)"
