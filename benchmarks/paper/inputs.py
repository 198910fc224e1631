"""The inputs of the paper's §6. Its own are not available, so all misses and lags here are simulated.

The true histories are generated, or read from a folder that has `series/` and `changing/grid-temp/`.
"""

import gzip
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from streamfuse.analysis.columns import Floats
from streamfuse.analysis.simulate import report_times
from streamfuse.engine.records import Reports, Value

Random = np.random.Generator
Row = tuple[str, str | None, Value, float]
Game = list[tuple[float, tuple[int, int]]]

GAME_SECONDS = 3 * 3600
MEAN_LAG = 1400.0
MONTH = 20.0  # the paper's unit of time in the climate set


class Case(NamedTuple):
    reports: Reports
    truth: Reports


class Stream(NamedTuple):
    noise: float
    lag: float
    miss: float


def _case(rows: list[Row]) -> Case:
    def columns(chosen: Iterable[Row]) -> Reports:
        return Reports(*map(list, zip(*sorted(chosen, key=lambda row: row[3]), strict=True)))

    return Case(columns(row for row in rows if row[1]), columns(row for row in rows if not row[1]))


def _rows(entity: str, source: object, values: Floats, times: Floats) -> list[Row]:
    """Each entity has streams of its own, as each run in the paper has."""
    name = None if source is None else f"{entity}/{source}"
    return [(entity, name, value, time) for value, time in zip(values.tolist(), times.tolist(), strict=True)]


def _read(path: Path) -> list[dict]:
    return [orjson.loads(line) for line in gzip.open(path)]


def generated_games(random: Random, count: int) -> list[Game]:
    games = []
    for _ in range(count):
        score, game = [0, 0], [(0.0, (0, 0))]
        for time in np.sort(random.uniform(0, GAME_SECONDS, 2 + random.poisson(4.3))):
            score[random.integers(2)] += int(random.choice([7, 3, 6, 8, 2], p=[0.52, 0.39, 0.05, 0.03, 0.01]))
            game.append((float(time), (score[0], score[1])))
        games.append(game)
    return games


def real_games(folder: Path) -> list[Game]:
    """The game clock is stretched to three hours. A touchdown and its extra point are one update."""
    plays = defaultdict(list)
    for row in _read(folder / "series/nfl-scores.jsonl.gz"):
        plays[row["entity"].split("/")[0]].append(row)
    games = []
    for rows in plays.values():
        score, game = dict.fromkeys((row["entity"] for row in rows), 0), []
        for row in rows:
            touchdown = bool(game) and row["value"] - score[row["entity"]] in (0, 1, 2)
            score[row["entity"]] = row["value"]
            time = 3.0 * (row["time"] - rows[0]["time"])
            if touchdown and time - game[-1][0] < 60:
                time = game.pop()[0]
            game.append((time, tuple(score.values())))
        games.append(game)
    return games


def scores(random: Random, games: list[Game]) -> Case:
    """Table 3: 27 sources, 20 reports of a true score and 8 of something else, either way round."""
    rows: list[Row] = []
    for number, game in enumerate(games):
        entity, end = f"game-{number}", max(GAME_SECONDS, game[-1][0])
        told = [game[pick] for pick in random.integers(len(game), size=20)]
        told = [(time + random.exponential(MEAN_LAG), score) for time, score in told]
        for kind in random.integers(3, size=8):
            other = games[random.integers(len(games))]
            told.append(
                [
                    (end + random.exponential(MEAN_LAG), random.integers(8, size=2)),  # wins and losses
                    (random.uniform(0, end + MEAN_LAG), random.poisson(2, size=2)),  # ice hockey
                    (
                        random.uniform(0, end + MEAN_LAG),
                        other[random.integers(len(other))][1],
                    ),  # another game
                ][kind]
            )
        for source, pick in enumerate(random.permutation(len(told))):
            time, score = told[pick]
            rows.append(
                (entity, f"{entity}/{source % 27}", "-".join(map(str, random.permutation(score))), time)
            )
        rows += [(entity, None, f"{home}-{away}", time) for time, (home, away) in game]
    return _case(rows)


def generated_places(random: Random, count: int) -> list[Floats]:
    """Ten years by month: the place itself, then its 8 neighbours, which differ from it by about 1.8."""
    places = []
    for _ in range(count):
        season = random.uniform(2, 15) * np.sin(2 * np.pi * np.arange(120) / 12)
        middle = 285 + season + random.normal(0, 1.5, 120)
        apart = random.normal(0, 1.9, (8, 1)) + season * random.normal(0, 0.08, (8, 1))
        places.append(np.vstack([middle, middle + apart + random.normal(0, 0.9, (8, 120))]).round(1))
    return places


def real_places(folder: Path) -> list[Floats]:
    places: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in ("truth", "events"):
        for row in _read(folder / f"changing/grid-temp/{name}.jsonl.gz"):
            places[row["entity"]][row.get("source", "")].append(row["value"])
    return [np.array(list(series.values())) for series in places.values()]


def climate(random: Random, places: list[Floats], miss: float = 0.1) -> Case:
    """§6: each report comes up to λ after its month or the report before it, whichever is later."""
    rows: list[Row] = []
    for number, (middle, *neighbours) in enumerate(places):
        entity, months = f"place-{number}", MONTH * np.arange(len(middle))
        rows += _rows(entity, None, middle, months)
        for source, values in enumerate(neighbours):
            seen, longest = random.random(len(months)) >= miss, random.integers(20, 101)
            sent = [0.0]
            for month in months[seen]:
                sent.append(max(sent[-1], month) + longest * random.random())
            rows += _rows(entity, source, values[seen], np.array(sent[1:]))
    return _case(rows)


def generated_volumes(random: Random, count: int) -> list[Floats]:
    levels = np.cumsum(random.normal(0, 0.1, (count, 100)), axis=1)
    return list(np.exp(8 + levels + random.normal(0, 0.5, (count, 100))).round())


def real_volumes(folder: Path) -> list[Floats]:
    values = np.array([row["value"] for row in _read(folder / "series/volume-5min.jsonl.gz")], np.float64)
    return list(values[: len(values) // 100 * 100].reshape(-1, 100))


def volume(random: Random, series: list[Floats]) -> Case:
    """§5.1's streams: Poisson steps, exponential lags and Gaussian noise. The paper gives no parameters."""
    rows: list[Row] = []
    for number, values in enumerate(series):
        entity, times = f"volume-{number}", 300.0 * np.arange(len(values))
        rows += _rows(entity, None, values, times)
        for source in range(10):
            mapping = np.cumsum(random.poisson(random.uniform(1, 2), 2 * len(values)))
            mapping = mapping[mapping < len(values)]
            noise = random.uniform(0.02, 0.3) * np.median(np.abs(np.diff(values)))
            due = times[mapping] + random.exponential(random.uniform(30, 600), len(mapping))
            sent = report_times(due, np.full(len(due), True))
            rows += _rows(entity, source, values[mapping] + random.normal(0, noise, len(mapping)), sent)
    return _case(rows)


def synthetic(random: Random, runs: int, length: int = 50, streams: int = 10) -> Case:
    """§6: Z is 1, 2, 3... at uneven times. Noise is below 1, and lags are uniform from 1 to 10."""
    rows: list[Row] = []
    for run in range(runs):
        drawn = [Stream(random.uniform(0.1, 1), 0, random.uniform(0, 0.6)) for _ in range(streams)]
        rows += _counting(random, f"run-{run}", length, drawn, random.uniform(1, 10, (streams, length)))
    return _case(rows)


def with_good_streams(random: Random, runs: int, goodness: float, good: int, apart: bool = False) -> Case:
    """§7.5: `good` of 8 streams have this noise, lag and miss rate, or if `apart` one of these each."""
    rows: list[Row] = []
    for run in range(runs):
        streams = [Stream(1.0, 10.0, random.random()) for _ in range(8)]
        for index, field in enumerate(Stream._fields if apart else ()):
            streams[index] = streams[index]._replace(**{field: goodness})
        streams[: 0 if apart else good] = [Stream(goodness, goodness, goodness)] * (0 if apart else good)
        lags = np.array([random.exponential(stream.lag, 50) for stream in streams])
        rows += _counting(random, f"run-{run}", 50, streams, lags)
    return _case(rows)


def _counting(random: Random, entity: str, length: int, streams: list[Stream], lags: Floats) -> list[Row]:
    values, times = np.arange(1.0, length + 1), np.cumsum(random.geometric(0.1, length)).astype(np.float64)
    rows = _rows(entity, None, values, times)
    for source, stream in enumerate(streams):
        seen = random.random(length) >= stream.miss
        told = values + random.normal(0, stream.noise, length)
        rows += _rows(entity, source, told[seen], report_times(times + lags[source], seen)[seen])
    return rows
