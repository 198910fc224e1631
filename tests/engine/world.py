"""Seeded worlds: an honest majority watches one entity, and a minority does what it likes."""

from typing import NamedTuple

import numpy as np

from streamfuse import Fuser, Reports

START = 1.7e9
LABELS = ("up", "down", "busy", "idle")
SIGNALS = ("walk", "steady", "ramp", "wave", "stairs", "still")
LIES = ("spikes", "offset", "drift", "frozen", "units", "noise", "creep", "zigzag", "withdrawals")
CLOCKS = ("1970", "hour ahead", "hour behind", "racing", "stopped", "one ahead", "one in 1970", "erratic")
HABITS = ("regular", "chatter", "visits")


class Report(NamedTuple):
    source: str
    value: object
    stamp: float
    tick: float
    """When it really arrives, in periods."""


class World:
    """Time runs in ticks of one `period`. The minority misbehaves from tick `begin` to tick `end`."""

    def __init__(self, seed, kind, lie=None, clock=None, habit=None, ticks=100, end=None, signal=None):
        rng = self.rng = np.random.default_rng([seed, kind == "label"])
        count = int(rng.choice([3, 3, 4, 5, 5, 7]))
        names = [f"s{index}" for index in rng.permutation(count)]
        liars = 1 if clock else int(rng.integers(1, (count + 1) // 2))
        self.liars, self.honest = names[:liars], names[liars:]
        self.kind, self.lie, self.clock, self.habit = kind, lie, clock, habit or self._any(HABITS)
        self.signal = signal or self._any(SIGNALS)
        self.period, self.unit = self._any((0.1, 1.0, 10.0, 60.0)), 10.0 ** int(rng.integers(-6, 7))
        self.level = self._any((0.0, 50.0, 1e4))
        self.noise = (
            0.0 if self.signal == "still" else 0.3 if self.signal == "steady" else self._any((0.0, 0.1, 0.3))
        )
        self.beats = dict(
            zip(names, rng.choice(self._any(([1], [1], [1, 2, 3])), count).tolist(), strict=True)
        )
        self.ticks, self.begin, self.end = ticks, int(rng.integers(40, 60)), end or ticks
        self.lull_at, self.lull = int(rng.integers(60, 85)), self._any((0, 0, 20, 5000))
        self.path = self._path()
        self.reports = sorted(
            (each for name in names for each in self._reports(name)), key=lambda each: each.tick
        )
        self.fuser, self.latest = Fuser(), {}
        self.largest_move = 0.0
        """Between two reports of one honest source, so far."""

    def __repr__(self):
        names = (
            "signal",
            "lie",
            "clock",
            "habit",
            "liars",
            "beats",
            "period",
            "unit",
            "level",
            "noise",
            "begin",
        )
        return ", ".join(f"{name}={getattr(self, name)}" for name in (*names, "lull_at", "lull"))

    def _any(self, choices):
        return choices[self.rng.integers(len(choices))]

    def _path(self):
        ticks, steps = np.arange(self.ticks), self.rng.normal(0, 1, self.ticks)
        if self.kind == "label":
            return np.zeros_like(ticks) if self.signal in ("steady", "still") else np.cumsum(steps > 1.4)
        paths = {
            "walk": np.cumsum(steps),
            "ramp": 1.0 * ticks,
            "wave": 10 * np.sin(ticks / 8),
            "stairs": np.cumsum(steps * (ticks % 7 == 0)),
        }
        return self.level + paths.get(self.signal, 0.0 * ticks)

    def time(self, tick):
        return START + self.period * (tick + self.lull * (tick >= self.lull_at))

    def _reports(self, source):
        is_liar, phase = source in self.liars, self.rng.uniform(0.05, 0.5)
        for tick in range(0, self.ticks, self.beats[source]):
            if not (is_liar and self.begin <= tick < self.end):
                yield Report(source, self.reading(tick), self.time(tick + phase), tick + phase)
            elif self.habit != "visits" or (tick - self.begin) // 15 % 2 == 0:
                for moment in tick + phase + np.arange(5 if self.habit == "chatter" else 1) / 10:
                    yield Report(source, self._lie(tick), self._stamp(float(moment), source), float(moment))

    def reading(self, tick):
        if self.kind == "label":
            return LABELS[self.path[tick] % len(LABELS)]
        return float(self.unit * (self.path[tick] + self.rng.normal(0, self.noise)))

    def _lie(self, tick):
        """Liars collude: their draws depend on the tick alone."""
        rng, age, truth = np.random.default_rng([self.begin, tick]), tick - self.begin + 1, self.path[tick]
        if self.lie is None or (self.lie == "spikes" and rng.random() < 0.7):
            return self.reading(tick)
        if self.lie == "withdrawals" and age % 2:
            return None
        if self.kind == "label":
            wrong = {"frozen": self.path[self.begin], "noise": rng.integers(4), "zigzag": truth + 1 + age % 2}
            known = self.lie in (*wrong, "offset", "spikes")
            return (
                LABELS[wrong.get(self.lie, truth + 2) % 4] if known else f"junk{age * (self.lie == 'drift')}"
            )
        wrong = {
            "offset": truth + 60,
            "drift": truth + 0.7 * age,
            "frozen": self.path[self.begin],
            "units": 1000 * (truth + 1),
            "noise": truth + rng.normal(0, 100),
            "creep": truth + 0.01 * 1.25 ** min(age, 150),
            "zigzag": truth + (-1) ** age * 3 * age,
        }
        return float(self.unit * wrong.get(self.lie, truth + rng.choice([-1, 1]) * 10 ** rng.uniform(1, 20)))

    def _stamp(self, tick, source):
        now, age = self.time(tick), tick - self.begin
        is_once = age < self.beats[source]
        stamps = {
            "1970": age * self.period,
            "hour ahead": now + 3600,
            "hour behind": now - 3600,
            "racing": now + 9 * age * self.period,
            "stopped": self.time(self.begin),
            "one ahead": now + 3600 * is_once,
            "one in 1970": 0.0 if is_once else now,
            "erratic": now + self.rng.uniform(-3600, 3600),
        }
        return stamps.get(self.clock, now)

    def _note(self, report):
        before = self.latest.get(report.source)
        if before and report.source in self.honest and self.kind == "number":
            self.largest_move = max(self.largest_move, abs(report.value - before.value))
        self.latest[report.source] = report

    def play(self, start=None, until=np.inf):
        """Sends the reports before `start` in one batch. Yields each later one, with the value after it."""
        start = self.begin if start is None else start
        early = [each for each in self.reports if each.tick < start]
        later = [each for each in self.reports if start <= each.tick < until]
        self.reports = self.reports[len(early) + len(later) :]
        if early:
            send(self.fuser, [each[:3] for each in early])
        for report in early:
            self._note(report)
        for report in later:
            self._note(report)
            yield report, self.fuser.report("e", *report[:3])

    def honest_values(self):
        return [self.latest[source].value for source in self.honest]

    def stray(self, value):
        """How far a number is outside the honest sources' latest reports."""
        return max(min(self.honest_values()) - value, value - max(self.honest_values()), 0.0)


def send(fuser, rows, entity="e"):
    """Rows of source, value and time, in one batch. Returns the value after the last."""
    assert not fuser.ingest(Reports([entity] * len(rows), *map(list, zip(*rows, strict=True))))
    return fuser.get(entity)


def reasons(fuser, entity="e"):
    return {account.source: account.reason for account in fuser.explain(entity).sources}


def ratings(fuser):
    return {rating.source: rating for rating in fuser.ratings()}
