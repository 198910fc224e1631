"""Who votes on an update: each source once, and each family once."""

from streamfuse.engine.window.edit import STUCK_AFTER, is_silent
from streamfuse.engine.window.layout import UNMAPPED, Ballot, Window
from streamfuse.model.jit import kernel
from streamfuse.model.order import sort_order
from streamfuse.trust.estimates import LEAST_NOISE
from streamfuse.trust.records import NOBODY, Record

UNHEARD = 1e-6
"""The share of a silent source, which has a say only where no other has."""


@kernel
def noise_variance(source: Record) -> float:
    return float((1 - source.exact) * source.noise**2 + LEAST_NOISE**2)


@kernel
def _vote_of(window: Window, voice: int, index: int) -> int:
    """The slot of the voice's last report on the update or, failing that, of one that still holds then."""
    update = window.updates[index]
    for slot in range(window.voices[voice].held - 1, -1, -1):
        report = window.reports[voice, slot]
        if report.update == index:
            return slot
        if report.update < index and report.update != UNMAPPED:
            width = window.voices[voice].round_width
            if abs(report.until - update.first_seen) <= width:
                return slot
            repeated = report.until > report.time or (
                slot > 0 and window.reports[voice, slot - 1].update == report.update >= 0
            )
            delay = window.sources[window.voices[voice].source].delay
            return slot if repeated and report.until >= update.time + (0.0 if width else delay) else NOBODY
    return NOBODY


@kernel
def gather(window: Window, ballot: Ballot, index: int, without_family: int) -> int:
    """Fill the ballot for an update and return how many votes it has."""
    update, count, families = window.updates[index], 0, False
    newest = index == window.entity.updates.count - 1
    for voice_index in range(window.entity.voices.count):
        slot = _vote_of(window, voice_index, index)
        if slot == NOBODY:
            continue
        voice, report = window.voices[voice_index], window.reports[voice_index, slot]
        source, holds = window.sources[voice.source], report.update != index
        if source.is_shadow or source.family == without_family or (holds and source.is_truth):
            continue
        if holds and voice.contradictions >= STUCK_AFTER:
            continue
        vote = ballot.votes[count]
        vote.value, vote.level, vote.time = report.value, report.value - voice.bias, report.time
        for earlier in range(slot):
            if window.reports[voice_index, earlier].update == index:
                vote.time = min(vote.time, window.reports[voice_index, earlier].time)
        vote.voice, vote.slot, vote.source = voice_index, slot, voice.source
        vote.share, vote.right, vote.stale = 1.0, source.right, source.stale if holds else 0.0
        vote.variance, vote.exact_gain = noise_variance(source) * voice.roughness, source.exact_gain
        vote.risk = source.risk * voice.roughness
        if newest and not source.is_truth and is_silent(window, voice):
            vote.share = UNHEARD
        families |= source.has_family
        count += 1
    if families:
        _count_families_once(window, ballot, count)
    if update.kept_weight > 0:
        vote = ballot.votes[count]
        vote.value = vote.level = update.kept_value
        vote.voice = vote.slot = vote.source = NOBODY
        vote.time, vote.share, vote.stale = update.first_seen, 1.0, 0.0
        vote.variance, vote.right = 1 / update.kept_weight, update.kept_weight / (1 + update.kept_weight)
        if window.attribute.is_numeric:
            vote.risk = vote.variance + 1e-3
            vote.right, vote.exact_gain = 0.99, 6 * update.confidence - 3
        count += 1
    return count


@kernel
def sort_by_value(ballot: Ballot, count: int) -> None:
    for position in range(count):
        ballot.keys[position] = ballot.votes[position].value
    sort_order(ballot.keys, ballot.order, count)


@kernel
def run_end(ballot: Ballot, start: int, count: int) -> int:
    """After `sort_by_value`, where the run of equal values that begins at `start` ends."""
    end, value = start + 1, ballot.votes[ballot.order[start]].value
    while end < count and ballot.votes[ballot.order[end]].value == value:
        end += 1
    return end


@kernel
def _count_families_once(window: Window, ballot: Ballot, count: int) -> None:
    """Copiers share a vote where they agree. A declared group shares one whatever its members say."""
    sort_by_value(ballot, count)
    _share_out(window, ballot, 0, count, True)
    start = 0
    while start < count:
        end = run_end(ballot, start, count)
        if end > start + 1:
            _share_out(window, ballot, start, end, False)
        start = end


@kernel
def _share_out(window: Window, ballot: Ballot, start: int, end: int, declared: bool) -> None:
    sources = window.sources
    for rank in range(start, end):
        sources[sources[ballot.votes[ballot.order[rank]].source].family].family_votes += 1
    for rank in range(start, end):
        vote = ballot.votes[ballot.order[rank]]
        source = sources[vote.source]
        if source.is_grouped == declared:
            own = source.independence if source.family != vote.source else 0.0
            vote.share *= own + (1 - own) / sources[source.family].family_votes
    for rank in range(start, end):
        sources[sources[ballot.votes[ballot.order[rank]].source].family].family_votes = 0
