"""A stage for situations: an entity with some ordinary history, in sizes that vary by seed."""

import numpy as np

from streamfuse import AttributeSettings, Fuser, FusionSettings


class Scene:
    """Sources are polled in turn, once a period. Numbers are given as the situation has them, and sent
    multiplied by `unit`. Depending on the seed, a round's reports share a timestamp or are staggered."""

    def __init__(self, seed, sources="ABC", **settings):
        self.rng = np.random.default_rng(seed)
        self.fuser = Fuser(FusionSettings(AttributeSettings(**settings)))
        self.sources = list(sources)
        self.unit = 10.0 ** int(self.rng.integers(-3, 5)) if seed else 1.0
        self.period = float(self.rng.choice([1, 10, 60, 900]))
        self.stagger = self.period * [0.0, 0.01, 0.05][seed % 3]
        self.time = 1.7e9
        self.answers = []

    def send(self, source, value, time=None, entity="e"):
        value = value * self.unit if isinstance(value, float | int) else value
        self.answers.append(self.fuser.report(entity, source, value, self.time if time is None else time))

    def round(self, values, noise=0.0):
        """One value for all the sources, or a value for each that speaks. Returns the value after each."""
        values = values if isinstance(values, dict) else dict.fromkeys(self.sources, values)
        self.time += self.period
        for place, (source, value) in enumerate(values.items()):
            value = value + self.rng.normal(0, noise) if noise else value
            self.send(source, value, self.time + place * self.stagger)
        return [self.unscaled(answer.value) for answer in self.answers[-len(values) :]]

    def path(self, end, step, rounds=None):
        """A random walk that ends at `end`."""
        walk = np.cumsum(self.rng.normal(0, step, rounds or self.rng.integers(30, 120)))
        return (walk - walk[-1] + end).tolist()

    def history(self, end=20.0, step=0.2, noise=0.03):
        for value in self.path(end, step):
            self.round(value, noise)
        return self

    def unscaled(self, value):
        return value / self.unit if isinstance(value, float) else value

    @property
    def fused(self):
        return self.fuser.get("e")

    @property
    def value(self):
        return self.unscaled(self.fused.value)

    def rating(self, source):
        return next(rating for rating in self.fuser.ratings() if rating.source == source)

    def states(self):
        return {rating.source: rating.state for rating in self.fuser.ratings()}
