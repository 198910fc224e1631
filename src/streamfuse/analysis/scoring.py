"""How far answers are from the truth."""

import math

import numpy as np

from streamfuse.analysis.columns import Codebook, Floats, Track
from streamfuse.engine.records import FusedValues, Reports


def current_error(answers: Reports | FusedValues, truth: Reports, *, at_rows: bool = False) -> float:
    """Mean absolute error for numbers, or the error rate for labels, of the answer that stood. One attribute.

    The mean is over time, each true value holding until the next, or with `at_rows` over the truth's rows.
    """
    book = Codebook.like(truth)
    score = error_at_rows if at_rows else error_over_time
    return score(book.track(answers), book.track(truth), book.numeric)


def error_at_rows(answers: Track, truth: Track, numeric: bool) -> float:
    return _mean_loss(answers.at(truth.entity, truth.time), truth.value, np.ones(len(truth.time)), numeric)


def error_over_time(answers: Track, truth: Track, numeric: bool) -> float:
    """From each entity's first answer to its last true row."""
    both = Track._make(map(np.concatenate, zip(answers, truth, strict=True))).sorted()
    entity, time = both.entity[:-1], both.time[:-1]
    row = truth.standing(entity, time)
    followed = (row >= 0) & (np.append(truth.entity, -1)[row + 1] == entity)
    entity, time, span = entity[followed], time[followed], np.diff(both.time)[followed]
    return _mean_loss(answers.at(entity, time), truth.value[row[followed]], span, numeric)


def _mean_loss(answer: Floats, true: Floats, weight: Floats, numeric: bool) -> float:
    scored = ~np.isnan(answer - true)
    loss = np.abs(answer - true) if numeric else answer != true
    total = weight[scored].sum()
    return float(loss[scored] @ weight[scored] / total) if total > 0 else math.nan
