"""Cuts histories into blocks for the kernels, and puts the results together again."""

import numpy as np

from streamfuse.analysis.columns import Flags, Floats, Integers, run_starts
from streamfuse.analysis.history.problem import Problem
from streamfuse.analysis.history.realign import Room
from streamfuse.analysis.history.records import BLOCK, UPDATE, Records, new_window
from streamfuse.analysis.history.solve import CANDIDATES
from streamfuse.analysis.history.sweeps import BUILD, solve_entities, sweep_blocks
from streamfuse.model.mapping import new_lattice

NARROWEST, WIDEST = 12, 64  # updates in a block
ALL_LABELS = 32  # up to this many labels, each is a candidate for every update of the final Z
LATTICE_CELLS = 4_000_000  # bounds the room for new updates where a stream has very many reports


def sweep(problem: Problem, mode: int, random: np.random.Generator, daring: bool = False) -> None:
    """Realign every stream once. Neighbouring blocks share a pinned update, at a place that moves.

    A stream that creates an update is outvoted by the silence of the others before they can follow it. A
    `daring` pass muffles that silence, and the next pass removes what nobody followed.
    """
    reports, entity, lengths = problem.reports, problem.told.entity, problem.lengths
    width = _width(problem) * (2 if mode == BUILD else 1)
    offset = np.where(lengths > 1.5 * width, random.integers(width), -1)[entity]
    slot = reports["slot"].astype(np.int64)
    part = np.where(offset < 0, 0, (slot + offset) // width)
    edge = np.maximum(part * width - offset, 1) * (part > 0)
    reports["pinned"] = (mode != BUILD) & (part > 0) & (slot == edge) & _before_a_vote(reports)

    copies = np.flatnonzero(reports["pinned"])
    rows = np.append(np.arange(len(reports)), copies)
    part = np.append(part, part[copies] - 1)
    streams = problem.model.streams
    rank = np.argsort(
        np.argsort(
            streams["lag"]
            * (streams["variance"] + streams["wild"] * problem.model.discrete) ** 0.5
            * (1 + 1 / streams["odds"])
        )
    )
    order = np.lexsort((rows, rank[reports["stream"][rows]], part, entity[rows]))
    rows, part, copied = rows[order], part[order], order >= len(reports)
    work = reports[rows]
    if daring:
        work["silence"] = np.maximum(work["silence"], -1 - np.sqrt(-work["silence"]))
    work["slot"] -= np.where(part > 0, part * width - offset[rows] - 1, 0)

    opens = run_starts(entity[rows], part)
    blocks, block_of = _blocks(np.flatnonzero(opens), entity[rows]), np.cumsum(opens) - 1
    blocks["updates"] = np.maximum.reduceat(work["slot"], blocks["start"])
    blocks["pinned_first"][block_of[work["pinned"] & ~copied]] = True
    blocks["pinned_last"][block_of[copied]] = True
    spare = np.empty((blocks["end"] - blocks["start"]).max(), np.int64)
    room = _room(work, blocks, opens, problem.model.paper)
    sweep_blocks(problem.model, blocks, work, room, spare, mode, int(random.integers(2**31)))

    owned = blocks["updates"] - blocks["pinned_last"]
    problem.model.entities["updates"] = lengths = np.bincount(blocks["entity"], owned).astype(np.int64)
    earlier = np.cumsum(owned) - owned - (np.cumsum(lengths) - lengths)[blocks["entity"]]
    work["slot"] += earlier[block_of]
    reports[rows[~copied]] = work[~copied]
    # An entity with reports had some value, however little they agree.
    unexplained = (lengths == 0)[entity]
    reports["slot"][unexplained], reports["stray"][unexplained] = 1, False
    problem.model.entities["updates"] = lengths.clip(1)


def solve_all(problem: Problem) -> Floats:
    """Find each entity's Z from the mappings. Returns the entities' log-likelihoods."""
    blocks = _blocks(problem.told.bounds()[:-1], problem.told.entity)
    blocks["updates"] = problem.lengths
    problem.updates, scores = np.zeros(problem.lengths.sum(), UPDATE), np.zeros(len(blocks))
    window = new_window(problem.lengths.max(), ALL_LABELS if problem.model.discrete else CANDIDATES)
    solve_entities(problem.model, blocks, problem.reports, window, problem.updates, scores)
    return scores


def _width(problem: Problem) -> int:
    """Wide enough for the updates that pass while a slow source's report is on its way."""
    behind = problem.model.streams["lag"] * problem.model.entities["rate"][problem.stream_entity]
    return int(np.clip(6 * np.quantile(behind, 0.9), NARROWEST, WIDEST))


def _before_a_vote(reports: Records) -> Flags:
    """Whether the stream has a report that is no stray on the same slot, here or later."""
    run = np.cumsum(run_starts(reports["stream"], reports["slot"]))
    return np.array(np.minimum.accumulate(np.where(reports["stray"], run[-1] + 1, run)[::-1])[::-1] == run)


def _blocks(starts: Integers, entity: Integers) -> Records:
    blocks = np.zeros(len(starts), BLOCK)
    blocks["start"], blocks["end"], blocks["entity"] = (
        starts,
        np.append(starts[1:], len(entity)),
        entity[starts],
    )
    return blocks


def _room(work: Records, blocks: Records, opens: Flags, paper: bool) -> Room:
    starts = np.flatnonzero(opens | (np.diff(work["stream"], prepend=-1) != 0))
    rows = int(np.diff(starts, append=len(work)).max())
    updates = int(blocks["updates"].max()) + int(
        np.clip(LATTICE_CELLS // rows, 2 * NARROWEST, 2 * WIDEST + rows)
    )
    lattice = new_lattice(rows, updates, np.zeros(2 * WIDEST + 2 if paper else 0))
    creates = np.zeros((rows, 2 * updates + 1, 2), np.bool_)
    return Room(
        lattice, new_window(updates, CANDIDATES), creates, np.zeros(rows), np.zeros(updates + 2, np.int64)
    )
