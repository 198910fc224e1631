"""When to refit, and when to decide entities again.

While reports flow, refits come at fixed counts of an attribute's reports, so batches change no answer.
The gaps grow with the attribute, and each refit works on a sample, so their share of the time shrinks.
"""

from collections import defaultdict

import numpy as np

from streamfuse.engine.batch import decide_again, estimate_sources, guess_facts
from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.records import Features, Proof
from streamfuse.engine.tables import Ids
from streamfuse.engine.training import sharing
from streamfuse.engine.training.backlog import Backlog
from streamfuse.engine.training.facts import set_models
from streamfuse.engine.training.findings import Findings, Training
from streamfuse.engine.training.profiles import Profiles
from streamfuse.engine.training.proof import proof_of
from streamfuse.engine.training.refit import refit
from streamfuse.engine.training.sample import as_ids
from streamfuse.engine.training.teaching import learn_from_truths
from streamfuse.model.jit import Table
from streamfuse.sources.records import FIRST_REFIT
from streamfuse.sources.slimfast.optimizer import LearnerReport
from streamfuse.state.columns import Document, Flags, picked

REFIT_GROWTH = 0.5
LONGEST_GAP = 200_000
"""In reports. It is longer only where there are more entities than this."""
FRESH_SHARE = 0.05
"""`revisit` refits once this share of an attribute's reports has come since its last refit."""
REFIT_COST = 10_000
"""The most that a refit is charged against the budgets of `revisit`, in entities."""
MOST_PASSES = 30


class Trainer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._store = catalog, catalog.store
        self._profiles = Profiles(catalog)
        self.trainings: dict[str, Training] = defaultdict(Training)
        self._backlogs: dict[str, Backlog] = defaultdict(Backlog)
        self._fitted_at: dict[str, tuple[int, float]] = {}
        """Each attribute's reports and known truths at its last refit by `revisit`."""
        self._saved = 0
        """Budget put by for a refit."""

    def compile(self) -> None:
        """Call the kernels that a refit may need."""
        store, nothing = self._store, as_ids([])
        guess_facts(store.tables, store.scratch, nothing, np.zeros((2, 0)))
        decide_again(store.tables, store.scratch, nothing, 0.0)
        estimate_sources(store.attributes, store.sources, nothing)

    @property
    def features(self) -> dict[str, Features]:
        return self._profiles.table.by_source

    def set_features(self, source: str, features: Features) -> None:
        if self._profiles.set(source, features):
            self._fitted_at.clear()

    def learners(self) -> list[LearnerReport]:
        return [training.report for training in self.trainings.values() if training.report]

    def prime(self) -> None:
        """Give priors to the sources that are new, or whose features are."""
        store, ids = self._store, self._profiles.update()
        if not len(ids):
            return
        store.fit_confusions()
        owners, before = store.sources["attribute"][ids], store.sources["reliability"][ids]
        is_heard = store.sources["reports"][ids] > 0
        for index in np.unique(owners).tolist():
            attribute, its = self._catalog.attribute_at(index), owners == index
            priors = self.trainings[attribute.name].priors
            if priors.fits or attribute.settings.static:
                self._profiles.apply(priors, ids[its])
                shifts = store.sources["reliability"][ids[its]] - before[its]
                self._backlogs[attribute.name].note(shifts[is_heard[its]])

    def drop_sources(self, idle: Flags) -> None:
        """Called before the catalog renumbers the others."""
        self._profiles.start_over()
        for name, backlog in self._backlogs.items():
            backlog.keep(~idle[as_ids(self._catalog.attributes[name].sources.values())])

    def drop_attribute(self, name: str) -> None:
        for table in (self.trainings, self._backlogs, self._fitted_at):
            table.pop(name, None)

    def experience(self, attributes: list[Attribute], sources: Ids) -> Document:
        return sharing.collect(self._catalog, self.trainings, attributes, sources)

    def add(
        self, experience: Document, attributes: dict[int, Attribute], sources: Ids, from_peer: bool
    ) -> None:
        """`attributes` and `sources` are those of this fuser, by their place in `experience`."""
        store = self._store
        store.fit_confusions()
        for place, attribute in attributes.items():
            if not (stored := experience["trainings"][place]):
                continue
            sharing.add_confusions(self._catalog, attribute, experience, place, sources, from_peer)
            training = self.trainings[attribute.name]
            if from_peer:
                training.peers += sharing.findings_in(stored)
                training.peer_reports += experience["source_reports"][
                    experience["source_attributes"] == place
                ].sum()
            else:
                training.own += sharing.findings_in(stored)
            if not training.report:
                sharing.adopt(stored, training, store.attributes[attribute.id])
                self._profiles.start_over()
            if attribute.settings.static:
                set_models(store, attribute, training)

    def examples(self, attribute: Attribute) -> Document | None:
        training = self.trainings.get(attribute.name)
        return training.casebook.document() if training and training.casebook.own else None

    def add_examples(self, attribute: Attribute, examples: Document, from_peer: bool) -> None:
        self.trainings[attribute.name].casebook.read(examples, from_peer)
        self._store.attributes["has_truths"][attribute.id] = True

    def forget(self, of_peers: bool) -> None:
        store = self._store
        if of_peers:
            store.confusions -= store.peer_confusions
            store.peer_confusions[:] = 0
        else:
            store.confusions[:] = store.peer_confusions
        for training in self.trainings.values():
            training.casebook.forget(of_peers)
            if of_peers:
                training.peers, training.peer_reports = Findings(), 0.0
            else:
                training.own = Findings()

    def attend(self) -> None:
        """After the kernel has run: file its new examples, and refit the attribute that it stopped for."""
        ledger = self._store.ledger[0]
        if ledger["examples"]:
            self._file_examples(self._store.examples[: ledger["examples"]])
            ledger["examples"] = 0
        if ledger["is_refit_due"]:
            ledger["is_refit_due"] = False
            self._refit_due()

    def _file_examples(self, examples: Table) -> None:
        attributes = self._store.entities["attribute"][examples["entity"]]
        for index in set(attributes.tolist()):
            its = examples[attributes == index]
            casebook = self.trainings[self._catalog.attribute_names[index]].casebook
            if casebook.add(picked(self._catalog.entity_names, its["entity"]), its):
                self._store.attributes["truths_to_refit"][index] = 0

    def drop_examples(self, name: str) -> None:
        """The attribute's kind has changed."""
        if training := self.trainings.get(name):
            training.casebook.forget(of_peers=True)
            training.casebook.forget(of_peers=False)

    def relearn(self) -> None:
        """From examples that came from elsewhere."""
        for name, training in self.trainings.items():
            if training.taught_version != training.casebook.version:
                learn_from_truths(self._store, self._catalog.attributes[name], training)

    def proofs(self) -> list[Proof]:
        for name, training in self.trainings.items():
            if training.proof[0] != (casebook := training.casebook).version:
                training.proof = (
                    casebook.version,
                    proof_of(self._catalog, self._catalog.attributes[name], casebook),
                )
        return [training.proof[1] for training in self.trainings.values() if training.proof[1]]

    def _refit_due(self) -> None:
        table = self._store.attributes[: len(self._catalog.attributes)]
        is_due = table["reports"] >= table["refit_at"]
        for index in np.flatnonzero(is_due | (table["truths_to_refit"] <= 0)).tolist():
            attribute = self._catalog.attribute_at(index)
            refit(self._store, attribute, self._profiles, self.trainings[attribute.name])
            if not is_due[index]:
                continue
            reports = int(table["reports"][index])
            gap = min(REFIT_GROWTH * reports, max(LONGEST_GAP, self._decided(attribute)))
            table["refit_at"][index] = reports + max(int(gap), FIRST_REFIT)

    def _decided(self, attribute: Attribute) -> int:
        many = len(attribute.entities) > LONGEST_GAP
        return (
            int((self._store.entities["reports"][as_ids(attribute.entities.values())] > 0).sum())
            if many
            else 0
        )

    def revisit(self, budget: int | None, time: float) -> int:
        """Refit where there is news, and decide again. Each pass over an attribute is one step of EM."""
        self.prime()
        attributes = [each for each in self._catalog.attributes.values() if each.entities]
        if budget is None:
            for attribute in attributes:
                self._converge(attribute, time)
            return 0
        waiting, self._saved = 0, min(self._saved + budget, REFIT_COST)
        # The attribute that has had fewest turns goes first, so that a busy one starves no other.
        for attribute in sorted(attributes, key=lambda each: self._backlogs[each.name].turn):
            backlog, cost = self._backlogs[attribute.name], min(100 + len(attribute.entities), REFIT_COST)
            cost = REFIT_COST if self._store.attributes["has_truths"][attribute.id] else cost
            if not len(backlog.waiting) and self._has_news(attribute):
                if self._saved < cost:
                    waiting += len(attribute.entities)
                    continue
                self._saved -= cost
                self._review(attribute)
            if len(entities := backlog.take(budget)):
                budget -= len(entities)
                self._decide(attribute, entities, time)
            waiting += len(backlog.waiting) or len(attribute.entities) * self._has_news(attribute)
        return waiting

    def _converge(self, attribute: Attribute, time: float) -> None:
        backlog = self._backlogs[attribute.name]
        for _ in range(MOST_PASSES):
            self._review(attribute)
            if not len(backlog.waiting):
                break
            self._decide(attribute, backlog.take(len(backlog.waiting)), time)
        self._fitted_at[attribute.name] = self._progress(attribute)

    def _progress(self, attribute: Attribute) -> tuple[int, float]:
        truths, sources = attribute.sources.get(None), self._store.sources
        known = 0.0 if truths is None else float(sources["reports"][truths] + sources["peer_reports"][truths])
        own = self._store.attributes["reports"][attribute.id]
        return int(own + self.trainings[attribute.name].peer_reports), known

    def _has_news(self, attribute: Attribute) -> bool:
        if attribute.name not in self._fitted_at:
            return True
        (reports, truths), (reports_then, truths_then) = (
            self._progress(attribute),
            self._fitted_at[attribute.name],
        )
        return truths != truths_then or reports - reports_then > min(FRESH_SHARE * reports, LONGEST_GAP)

    def _review(self, attribute: Attribute) -> None:
        refit(self._store, attribute, self._profiles, self.trainings[attribute.name])
        self._fitted_at[attribute.name] = self._progress(attribute)
        if attribute.settings.static:  # a value that changes is decided anew by its next report
            self._backlogs[attribute.name].review(self._store, attribute)

    def _decide(self, attribute: Attribute, entities: Ids, time: float) -> None:
        store = self._store
        entities = entities[
            store.entities["is_alive"][entities] & (store.entities["attribute"][entities] == attribute.id)
        ]
        store.expect_changes(len(entities))
        decide_again(store.tables, store.scratch, entities, time)
        self._fitted_at.pop(attribute.name, None)
