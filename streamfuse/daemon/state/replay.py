"""A shard's journal back into the engine, and whether what it holds still fits the settings."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streamfuse.daemon.state.journal import Journal, Setup
from streamfuse.daemon.state.kinds import agree
from streamfuse.engine.fuser import Fuser
from streamfuse.engine.records import Key, Refusal, Reports
from streamfuse.engine.settings import FusionSettings
from streamfuse.errors import quoted
from streamfuse.state.columns import picked
from streamfuse.state.documents import Assembler, Document, StateError
from streamfuse.state.evidence import Page

log = logging.getLogger(__name__)


def apply(fuser: Fuser, rows: Document, learn: bool = True, limited: bool = True) -> list[Refusal]:
    """Gives reports, truths and deletions to the engine in order. Live rows and replayed ones both do."""
    reports = Reports(
        rows["entity"], rows["source"], rows["value"], np.array(rows["time"]), rows["attribute"]
    )
    refusals = []
    for deletion, stop in pairwise([-1, *rows["deletes"], len(reports)]):
        if deletion >= 0:
            fuser.delete([Key(rows["entity"][deletion], rows["attribute"][deletion])])
        if (start := deletion + 1) < stop:
            refused = fuser.ingest(reports.rows_from(start, stop), learn=learn, limited=limited)
            refusals += [refusal._replace(row=start + refusal.row) for refusal in refused]
    return refusals


def keys_in(columns: Document) -> Iterator[tuple[str, str]]:
    return zip(columns["entity"], columns["attribute"], strict=True)


def as_keys(pairs: Iterable[tuple[str, str]]) -> list[Key]:
    """Plain pairs are quicker to make for every report, so they become keys only for the engine."""
    return list(map(Key._make, pairs))


class _Frozen:
    """Attributes that were stored as changing, and are now set to be static.

    As fixed facts they keep only each source's last word. So a second engine takes them as they were.
    """

    def __init__(self, settings: FusionSettings, setup: Setup) -> None:
        natures = setup.natures.items()
        self._names = {name for name, was in natures if was.static is False and settings.of(name).static}
        self._fuser = None
        if self._names:
            thawed = {name: replace(settings.of(name), static=False) for name in self._names}
            self._fuser = Fuser(replace(settings, attributes=settings.attributes | thawed))
            agree(self._fuser, setup.natures)

    def take(self, entry: Document) -> None:
        if self._fuser and (rows := entry.get("rows")):
            apply(self._fuser, rows, learn=False, limited=False)
        if self._fuser and (page := entry.get("page")):
            self._fuser.load(Page.read(page))

    def changed(self) -> list[tuple[str, str]]:
        """The entities on which a source has changed its value."""
        if not self._fuser:
            return []
        held = self._fuser.keys()
        page = self._fuser.dump([key for key in held if key.attribute in self._names])
        return picked(page.keys(), page.changed_entities())


class Replay:
    """Only what is left at the end must fit: later entries may delete or replace what earlier ones hold."""

    def __init__(self, fuser: Fuser, settings: FusionSettings, journal: Journal) -> None:
        self._fuser, self._settings, self._journal = fuser, settings, journal
        self._touched: set[tuple[str, str]] = set()
        self._misfits: dict[tuple[str, str], Refusal] = {}

    def run(self, read: Assembler, setup: Setup) -> list[Key]:
        """Has all that the entries touch published again, and returns the keys that they delete.

        Ratings have moved since, so the answers may differ a little from those published.
        """
        fuser, evictions = self._fuser, self._fuser.counters()["evictions"]
        frozen = _Frozen(self._settings, setup)
        for entry, unlearned in self._journal.entries(read):
            frozen.take(entry)
            if rows := entry.get("rows"):
                self._take_rows(rows, unlearned)
            if stamps := entry.get("stamps"):
                fuser.republish(as_keys(keys_in(stamps)), stamps["time"])
                self._touched.update(keys_in(stamps))
            if page := entry.get("page"):
                self._take_page(Page.read(page))
        self._check_limits(setup, evicted=fuser.counters()["evictions"] > evictions)
        self._check_kinds(setup)
        self._check_static(frozen)
        fuser.republish(keys := as_keys(self._touched))
        return [key for key in keys if key not in fuser]

    def _take_rows(self, rows: Document, learn: bool) -> None:
        refusals = {each.row: each for each in apply(self._fuser, rows, learn, limited=False)}
        self._touched.update(keys_in(rows))
        unfit: dict[tuple[str, str], list[int]] = {}
        for row in sorted([*refusals, *rows["deletes"]]):
            key = rows["entity"][row], rows["attribute"][row]
            if row in refusals:
                self._misfits[key] = refusals[row]
                unfit.setdefault(key, []).append(row)
            else:
                self._misfits.pop(key, None)
                unfit.pop(key, None)
        # Such a report was taken under an earlier kind. When that changed, the engine made it a withdrawal.
        for row in (row for its in unfit.values() for row in its):
            entity, source, time, attribute = (
                [rows[name][row]] for name in ("entity", "source", "time", "attribute")
            )
            self._fuser.ingest(Reports(entity, source, [None], time, attribute), learn=learn, limited=False)

    def _take_page(self, page: Page) -> None:
        keys, refusals = page.keys(), self._fuser.load(page)
        for key in keys if self._misfits else ():
            self._misfits.pop(key, None)
        self._misfits |= {keys[refusal.row]: refusal for refusal in refusals}
        if page.layout != self._fuser.layout:  # rebuilding is slow, so a new snapshot is worth taking
            self._journal.weight += len(page.held)

    def _check_limits(self, setup: Setup, evicted: bool) -> None:
        limits = self._settings.limits
        needs = self._fuser.usage()
        needs["sources_per_entity"] = setup.limits.get("sources_per_entity", 0) if evicted else 0
        if limits.sources >= setup.limits.get("sources", math.inf):
            del needs["sources"]  # any that are too many had been freed, and will be again
        for name, need in needs.items():
            if need > getattr(limits, name):
                self._refuse_limit(name, f"to {need:,} or more")
        for key, refusal in self._misfits.items():
            if refusal.reason == "sources_per_entity":
                self._refuse_limit(refusal.reason, f"for {_named(key)}: {refusal.detail}")

    def _refuse_limit(self, name: str, how: str) -> None:
        fault = f"does not fit this instance's limits. Raise limits.{name} {how}"
        raise StateError(str(self._journal.place), fault)

    def _check_kinds(self, setup: Setup) -> None:
        for key, refusal in self._misfits.items():
            kind, stored = self._settings.of(key[1]).kind, setup.natures.get(key[1])
            if kind and not (stored and stored.kind == kind):
                raise StateError(
                    str(self._journal.place),
                    f'does not fit kind = "{kind}": for {_named(key)}, {refusal.detail}. Remove that '
                    "setting. To keep it, first delete such entities, or use a new --name",
                )
            log.info(
                "A report for %s does not count, since the kind has changed: %s", _named(key), refusal.detail
            )

    def _check_static(self, frozen: _Frozen) -> None:
        for key in frozen.changed():
            raise StateError(
                str(self._journal.place),
                f"does not fit static = true: the value of {_named(key)} has changed. "
                "Remove that setting. To keep it, first delete such entities, or use a new --name",
            )


def _named(key: tuple[str, str]) -> str:
    return f"{quoted(key[0])} (attribute {quoted(key[1])})" if key[1] else quoted(key[0])
