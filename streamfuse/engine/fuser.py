"""The engine's public face: reports in, fused values and ratings out."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from streamfuse.engine import batch, experience, explanations, idle, outputs, pages, ratings, snapshots
from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.clock import shared_time
from streamfuse.engine.intake import Intake, familiar_row, next_change_of_kind
from streamfuse.engine.layout import ANSWER, COUNTERS
from streamfuse.engine.records import (
    ALWAYS,
    NO_ATTRIBUTE,
    Explanation,
    Features,
    FusedValue,
    FusedValues,
    Key,
    Proof,
    Rating,
    Refusal,
    Reports,
    Status,
    Value,
)
from streamfuse.engine.settings import FusionSettings, Limits
from streamfuse.engine.tables import Ids, Rows
from streamfuse.engine.training.trainer import Trainer
from streamfuse.kinds.interface import KINDS, UNFIT, KindName
from streamfuse.model import jit
from streamfuse.model.centre import weighted_choices
from streamfuse.sources.slimfast.optimizer import LearnerReport
from streamfuse.state.columns import Floats, picked
from streamfuse.state.evidence import Nature, Page
from streamfuse.state.experience import Experience

log = logging.getLogger(__name__)

NO_ROWS = Rows(
    np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.complex128), np.zeros(0), np.zeros(0)
)
ENTITY_ROWS = 32
"""An entity without a past takes about as much room as so many rows of one."""
NO_LIMITS = Limits(attributes=sys.maxsize, entities=sys.maxsize, sources=sys.maxsize)


class Fuser:
    """Fuses reports into each entity's current value, and rates their sources.

    It is deterministic, reads no clock, and gives the same answers however its input is cut into batches.
    It is not thread-safe. With `every_change`, `drain` gives every change and not only each entity's last.
    """

    layout = snapshots.LAYOUT
    """A digest of the cache in its pages. Pages of another layout are rebuilt, which takes longer."""

    def __init__(self, settings: FusionSettings | None = None, *, every_change: bool = False) -> None:
        self._catalog = Catalog(settings or FusionSettings())
        self._store = self._catalog.store
        self._trainer = Trainer(self._catalog)
        self._every_change = every_change
        self._ready: list[FusedValues] = []
        self._on_forgotten_sources: Callable[[list[tuple[str, str]]], None] = lambda sources: None

    @staticmethod
    def compile() -> None:
        """Load the kernels, or build them if they are not cached, so that the first report does not wait."""
        fuser = Fuser()
        fuser.report("entity", "source", 0.0, 0.0)
        fuser.republish(fuser.keys())
        weighted_choices(np.zeros((0, 1)), np.zeros((0, 1)), False)
        fuser.revisit()
        fuser._trainer.compile()
        fuser.drain()

    @staticmethod
    def is_compiled() -> bool:
        return any(jit.cache_folder().glob("*take_rows*.nbc"))

    def report(
        self, entity: str, source: str | None, value: Value, time: float, attribute: str = NO_ATTRIBUTE
    ) -> FusedValue | None:
        """Take one report and return its entity's value. Raises ValueError if the report is refused."""
        if rows := familiar_row(self._catalog, entity, source, value, time, attribute):
            self._run(rows, True, self._every_change)
        else:
            for refusal in self.ingest(Reports([entity], [source], [value], [time], [attribute])):
                raise ValueError(refusal.detail)
        return self.get(entity, attribute)

    def truth(
        self, entity: str, value: Value, time: float = ALWAYS, attribute: str = NO_ATTRIBUTE
    ) -> FusedValue | None:
        """Take a known truth. Without a time it is a fixed fact."""
        return self.report(entity, None, value, time, attribute)

    def ingest(self, reports: Reports, learn: bool = True, limited: bool = True) -> list[Refusal]:
        """Take rows in their order.

        The options are for a replay. Without `learn` the rows only fill windows, and unless `limited` they
        may pass the limits on entities, sources and attributes.
        """
        refusals: list[Refusal] = []
        start, limits = 0, self._catalog.settings.limits if limited else NO_LIMITS
        while change := next_change_of_kind(self._catalog, reports.rows_from(start), limits):
            length, attribute, kind = change
            refusals += self._take(reports.rows_from(start, start + length), start, learn, limits)
            start += length
            self._change_kind(attribute, kind, learn, limits)
        return refusals + self._take(reports.rows_from(start), start, learn, limits)

    def _change_kind(self, attribute: Attribute, kind: KindName, learn: bool, limits: Limits) -> None:
        """Take its first reports again. A label that is no number is withdrawn, as it has been published."""
        self._collect(publish=self._every_change and bool(attribute.entities))
        published = [Key(entity, attribute.name) for entity in attribute.entities]
        self._catalog.start_as(attribute, kind)
        self._trainer.drop_examples(attribute.name)
        if first := attribute.first_reports:
            entities, sources, values, times = zip(*first, strict=True)
            values = tuple(None if attribute.kind.point(value) == UNFIT else value for value in values)
            self._take(
                Reports(entities, sources, values, times, [attribute.name] * len(first)),
                0,
                learn,
                limits,
                False,
            )
            self.republish(published)

    def _take(
        self, reports: Reports, first_row: int, learn: bool, limits: Limits, in_order: bool = True
    ) -> list[Refusal]:
        if not len(reports):
            return []
        self._catalog.sweep_labels()
        intake = Intake(self._catalog, reports, limits)
        self._run(intake.rows, learn, self._every_change and in_order)
        return [refusal._replace(row=first_row + refusal.row) for refusal in intake.refusals]

    def _run(self, rows: Rows, learn: bool, every_change: bool) -> None:
        store, taken = self._store, 0
        self._trainer.prime()
        while taken < len(rows.time):
            store.expect_changes(len(rows.time) - taken)
            taken = batch.take_rows(store.tables, store.scratch, rows, taken, learn, every_change)
            self._trainer.attend()
            if taken < len(rows.time):
                store.make_room()
                if store.attributes["has_truths"].any() or store.sources["is_truth"][rows.source[taken]]:
                    store.make_room_in_past()
        self._collect(publish=False)

    def _collect(self, publish: bool) -> None:
        """Turn answers into names now, before their ids can be given to others."""
        store = self._store
        if publish:
            store.expect_changes(0)
            batch.take_rows(store.tables, store.scratch, NO_ROWS, 0, False, False)
        if count := store.count("answers"):
            self._ready.append(outputs.fused_values(self._catalog, store.answers[:count]))
            store.ledger["answers"] = 0

    def drain(self, final: bool = True) -> FusedValues:
        """The values that have changed since the last drain. Unless `final`, the last time stays open."""
        self._collect(publish=final)
        ready, self._ready = self._ready, []
        return outputs.concatenate(ready or [outputs.fused_values(self._catalog, self._store.answers[:0])])

    def get(self, entity: str, attribute: str = NO_ATTRIBUTE) -> FusedValue | None:
        """None for an entity that has had no report."""
        index = self._catalog.find(Key(entity, attribute))
        if index is None or self._store.entities["shown_time"][index] == ALWAYS:
            return None
        answer = np.zeros(1, ANSWER)
        batch.answer_for(self._store.tables, self._store.scratch, index, answer)
        return next(iter(outputs.fused_values(self._catalog, answer)))

    def explain(self, entity: str, attribute: str = NO_ATTRIBUTE) -> Explanation | None:
        fused, index = self.get(entity, attribute), self._catalog.find(Key(entity, attribute))
        return explanations.explanation(self._catalog, index, fused) if fused and index is not None else None

    def ratings(self, limit: int | None = None, attribute: str | None = None) -> list[Rating]:
        """With a limit, of the sources with the most reports."""
        self._trainer.prime()
        return ratings.ratings(
            self._catalog, ratings.busiest(self._catalog, limit, attribute), self.newest_time
        )

    def ratings_in_steps(
        self, limit: int | None = None, attribute: str | None = None, size: int = 2_000
    ) -> Iterator[list[Rating]]:
        """What `ratings` gives, a few at a time. Reports may come in between, and sources may be freed."""
        chosen = ratings.busiest(self._catalog, limit, attribute)
        for start in range(0, len(chosen), size):
            self._trainer.prime()
            ids = chosen[start : start + size]
            still_rated = np.isin(ids, ratings.busiest(self._catalog, None, attribute))
            yield ratings.ratings(self._catalog, ids[still_rated], self.newest_time)

    # Time

    @property
    def newest_time(self) -> float:
        """Of all reports, unless only a minority of the sources is that far ahead."""
        return shared_time(self._store.ledger[0])

    def tick(self, now: float) -> list[Key]:
        """Let event time pass: values turn stale, and what is idle expires. Returns the entities deleted."""
        entities = self._store.entities
        quiet = np.where(entities["is_alive"] & (entities["time"] > ALWAYS), now - entities["time"], 0)
        declared = self._store.attributes["stale_after"][entities["attribute"]]
        patience = np.where(declared < np.inf, declared, entities["patience"])
        stale = np.flatnonzero((quiet > patience) & ~entities["is_stale"])
        entities["is_stale"][stale] = True
        self._touch(stale, np.full(len(stale), self.newest_time), always=False)
        expired = np.flatnonzero(quiet > self._store.attributes["expire_after"][entities["attribute"]])
        keys = list(map(self._catalog.key_of, expired.tolist()))
        self.delete(keys)
        self.free_idle(now)
        return keys

    def free_idle(self, now: float) -> None:
        """The part of `tick` that frees sources and attributes."""
        catalog = self._catalog
        if len(ids := np.flatnonzero(is_idle := idle.idle_sources(catalog, now))):
            attributes = picked(catalog.attribute_names, self._store.sources["attribute"][ids])
            named = zip(picked(catalog.source_names, ids), attributes, strict=True)
            forgotten = [(source, attribute) for source, attribute in named if source is not None]
            self._run(rows := idle.withdrawals(catalog, is_idle), True, self._every_change)
            np.subtract.at(self._store.entities["reports"], rows.entity, 1)  # those were no real reports
            self._collect(publish=self._every_change)
            self._trainer.drop_sources(is_idle)
            idle.remove_sources(catalog, is_idle)
            for source in {source for source, _ in forgotten}.difference(catalog.source_names):
                self.set_features(source, {})
            self._on_forgotten_sources(forgotten)
        for name in idle.remove_attributes(catalog):
            self._trainer.drop_attribute(name)

    def on_forgotten_sources(self, listener: Callable[[list[tuple[str, str]]], None]) -> None:
        """Has the listener told of the idle sources that `tick` frees, each with its attribute."""
        self._on_forgotten_sources = listener

    def _touch(self, entities: Ids, times: Floats, always: bool) -> None:
        self._store.expect_changes(len(entities))
        batch.touch(self._store.tables, entities, times, always)

    # Trust

    @property
    def features(self) -> dict[str, Features]:
        return self._trainer.features

    def set_features(self, source: str, features: Features) -> None:
        """Replace a source's features. Empty ones clear them."""
        self._trainer.set_features(source, features)

    def learners(self) -> list[LearnerReport]:
        return self._trainer.learners()

    def proofs(self) -> list[Proof]:
        """For each changing attribute with known truths: how its values did against the latest of those."""
        return self._trainer.proofs()

    def revisit(self, budget: int | None = None) -> int:
        """Decide again up to `budget` fixed facts that were decided under older trust.

        Returns how many wait.
        """
        self._collect(publish=self._every_change)
        # At the end of the input, a verdict rests on all of it and must not bear an earlier time.
        time = float(self._store.ledger["newest_time"][0]) if budget is None else self.newest_time
        return self._trainer.revisit(budget, time)

    # What it holds

    def __contains__(self, key: Key) -> bool:
        return self._catalog.find(key) is not None

    def on_new_entities(self, listener: Callable[[list[str], str], None]) -> None:
        """Has the listener told their names and their attribute, as reports or `load` create them."""
        self._catalog.on_new_entities = listener

    def attributes(self) -> list[str]:
        return self._catalog.attribute_names.copy()

    def keys(self, limit: int | None = None) -> list[Key]:
        every = (Key(name, each.name) for each in self._catalog.attributes.values() for name in each.entities)
        return list(islice(every, limit))

    def source_count(self, attribute: str | None = None) -> int:
        chosen = (each for each in self._catalog.attributes.values() if attribute in (None, each.name))
        return sum(len(each.sources) - (None in each.sources) for each in chosen)

    def counters(self) -> dict[str, int]:
        """`reports` is summed from each entity's own count, which includes duplicates."""
        sizes = {
            "entities": self._catalog.entity_count,
            "sources": self.source_count(),
            "reports": int(self._store.entities["reports"].sum()),
        }
        return sizes | {name: self._store.count(name) for name in COUNTERS}

    def usage(self) -> dict[str, int]:
        """What the held entities take of each of the `Limits` that has one of these names."""
        heard, sources = idle.heard_sources(self._catalog), self._store.sources
        return {
            "entities": self._catalog.entity_count,
            "sources": int((heard & ~sources["is_truth"][: len(heard)]).sum()),
            "attributes": sum(bool(each.entities) for each in self._catalog.attributes.values()),
        }

    def statuses(self) -> dict[Status, int]:
        published = self._store.entities["published"]
        counts = np.bincount(published["status"][published["has_value"]], minlength=len(outputs.STATUSES))
        return dict(zip(outputs.STATUSES, counts.tolist(), strict=False))

    def _ids(self, keys: Iterable[Key]) -> Ids:
        found = dict.fromkeys(map(self._catalog.find, keys))
        return np.array([index for index in found if index is not None], np.int64)

    def delete(self, keys: Iterable[Key]) -> None:
        if len(ids := self._ids(keys)):
            self._collect(publish=self._every_change)
            self._catalog.remove_entities(ids)

    # State

    def natures(self) -> dict[str, Nature]:
        return {name: attribute.nature for name, attribute in self._catalog.attributes.items()}

    def settle(self, attribute: str, kind: str) -> None:
        """Fix an attribute's kind, unless the settings do. What it holds is taken again if that is news."""
        catalog, its = self._catalog, self._catalog.attribute(attribute)
        if its.settings.kind or kind not in KINDS or (its.is_settled and its.kind.name == kind):
            return
        if its.kind.name == kind:
            catalog.settle(its)
            return
        self._collect(publish=self._every_change)
        page = self.dump(keys := [Key(entity, attribute) for entity in its.entities])
        sources = list(its.sources.values())
        kept = {name: self._store.sources[name][sources] for name in ("reports", "peer_reports", "heard")}
        catalog.start_as(its, KINDS[KINDS.index(kind)])
        self._trainer.drop_examples(attribute)
        catalog.settle(its)
        for name, column in kept.items():
            self._store.sources[name][sources] = column
        for row, _, detail in self.load(page):
            log.warning("A report for %r no longer counts: %s", page.entities.name[row], detail)
        self.republish(keys)

    def page_size(self, entities: int) -> int:
        """How many entities, with their pasts, make a page as large as so many would without."""
        ledger = self._store.ledger[0]
        rows = int(ledger["past_rooms"]) // max(int(ledger["pasts"]), 1)
        return max(entities * ENTITY_ROWS // (ENTITY_ROWS + rows), 1)

    def dump(self, keys: Sequence[Key]) -> Page:
        return pages.dump(self._catalog, self._ids(keys))

    def load(self, page: Page) -> list[Refusal]:
        """Replaces entities already held. Returns those that the settings could not take whole.

        Where the page's cache does not fit, windows are rebuilt from its reports. What was published then
        stands until an entity's next report.
        """
        catalog = self._catalog
        self.delete(map(Key._make, page.keys()))
        for name, kind in zip(page.attributes.name, page.attributes.kind, strict=True):
            if not catalog.attribute(name).is_settled and kind:
                self.settle(name, kind)
        ids, held, refusals = pages.place(catalog, page)
        if snapshots.fits(catalog, page, held):
            snapshots.load(catalog, page, ids, held)
        else:
            rows, times = page.in_time_order()
            self._run(
                Rows(held.entity[rows], held.source[rows], held.value[rows], times, times), False, False
            )
            pages.carry_over(catalog, page, ids)
        pages.load_past(catalog, page, ids)
        return refusals

    def republish(self, keys: Sequence[Key], times: Sequence[float] | None = None) -> None:
        """Have these come out of the next drain even if unchanged, with a `time` no earlier than given."""
        pairs = zip(
            map(self._catalog.find, keys), [ALWAYS] * len(keys) if times is None else times, strict=True
        )
        if floors := {index: time for index, time in pairs if index is not None}:
            self._touch(np.array(list(floors)), np.array(list(floors.values()), np.float64), always=True)

    def experience(self) -> Experience:
        """What this fuser has learned itself, as ratings and absolute totals."""
        return experience.collect(self._catalog, self._trainer)

    def absorb(self, learned: Experience) -> None:
        """Add totals to its own, as when it restores them."""
        experience.add(self._catalog, self._trainer, learned, experience.OWN)
        experience.estimate(self._catalog)
        self._trainer.relearn()

    def forget_experience(self) -> None:
        """Clear its own totals, which another instance has taken over."""
        experience.forget(self._catalog, self._trainer, experience.OWN)
        experience.estimate(self._catalog)

    def set_peers(self, experiences: Sequence[Experience]) -> None:
        """Replace the other instances' totals. Ratings rest on these and its own together."""
        experience.forget(self._catalog, self._trainer, experience.PEERS)
        for learned in experiences:
            experience.add(self._catalog, self._trainer, learned, experience.PEERS)
        experience.estimate(self._catalog)
