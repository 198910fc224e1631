"""Stored state to and from files. As a script, it does that with an engine whose records are scrambled."""

import os
import sys
from itertools import count
from pathlib import Path

import numpy as np


def scramble_records():
    """From now on, each of the engine's larger records gets a spare field, and its fields in reverse."""
    spares = count()

    class Scrambling(type):
        def __call__(cls, fields, *more, **options):
            if isinstance(fields, list) and len(fields) > 5:
                fields = [(f"spare_{next(spares)}", "f4"), *reversed(fields)]
            return np.dtype(fields, *more, **options)

        def __getitem__(cls, scalar):
            return np.dtype[scalar]

    class Numpy:
        dtype = Scrambling("dtype", (), {})

        def __getattr__(self, name):
            return getattr(np, name)

    def importing(name, namespace=None, *more, **options):
        is_ours = name == "numpy" and (namespace or {}).get("__name__", "").endswith(RECORD_MODULES)
        return Numpy() if is_ours else plain_import(name, namespace, *more, **options)

    plain_import, sys.modules["builtins"].__import__ = __import__, importing


RECORD_MODULES = ("engine.layout", "sources.records")

if __name__ == "__main__":
    os.environ["NUMBA_CACHE_DIR"] = sys.argv[1]
    scramble_records()

from streamfuse import AttributeSettings, Fuser, FusionSettings, Reports  # noqa: E402
from streamfuse.analysis.simulate import simulate  # noqa: E402
from streamfuse.state import documents  # noqa: E402
from streamfuse.state.columns import plain  # noqa: E402
from streamfuse.state.evidence import Page  # noqa: E402
from streamfuse.state.experience import Experience  # noqa: E402

SETTINGS = FusionSettings(attributes={"fact": AttributeSettings(static=True)})


def filled():
    """With numbers, labels, fixed facts, known truths, repeats and a withdrawal."""
    fuser = Fuser(SETTINGS)
    for attribute, kind, updates in (("level", "number", 30), ("state", "label", 30), ("fact", "label", 1)):
        feed = simulate(12, 5, updates, kind=kind, seed=1).reports
        fuser.ingest(Reports(feed.entity, feed.source, feed.value, feed.time, [attribute] * len(feed)))
    now = fuser.newest_time
    fuser.truth("known", "certain", attribute="fact")
    fuser.truth("entity-1", 3.25, now, "level")
    for second in range(3):
        fuser.report("known", "source-1", "doubtful", now + second, "fact")
        fuser.report("withdrawn", "source-1", None if second == 2 else 1.5, now + second, "level")
    fuser.drain()
    return fuser


def summary(fuser):
    """What must outlast any change to the engine."""
    page = fuser.dump(keys := sorted(fuser.keys()))
    held = page.held
    columns = (
        held.entity.tolist(),
        held.source.tolist(),
        held.time.tolist(),
        held.until.tolist(),
        plain(held.value),
    )
    return {
        "fused": [[*key, fused.value, fused.time] for key in keys for fused in [fuser.get(*key)]],
        "counts": page.entities.reports.tolist(),
        "held": sorted(
            [at, page.sources[source] or "", time, max(time, until), value]
            for at, source, time, until, value in zip(*columns, strict=True)
        ),
        "rated": sorted([rating.source, rating.attribute, rating.reports] for rating in fuser.ratings()),
    }


def _decoded(chunks):
    read = documents.Assembler("here")
    for key, chunk in zip(documents.chunk_keys("all", len(chunks)), chunks, strict=True):
        read.add(0, key, chunk)
    return read.documents["all"].decode()


def through_bytes(document):
    return _decoded(documents.encode("all", document))


def write(fuser, file):
    stored = {"page": fuser.dump(fuser.keys()).document(), "experience": fuser.experience().document()}
    [chunk] = documents.encode("all", stored | {"summary": summary(fuser)})
    file.write_bytes(chunk)


def read(file):
    """A fuser with that state, the layout that it was stored in, and its writer's summary."""
    stored, fuser = _decoded([file.read_bytes()]), Fuser(SETTINGS)
    fuser.absorb(Experience.read(stored["experience"]))
    fuser.load(page := Page.read(stored["page"]))
    return fuser, page.layout, stored["summary"]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write(read(folder / "ours")[0], folder / "reopened")
    write(filled(), folder / "theirs")
