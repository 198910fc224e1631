"""When reports and updates are learned from."""

from streamfuse.engine.learning.copies import learn_copying
from streamfuse.engine.learning.errors import judge, learn_label, learn_number
from streamfuse.engine.learning.review import review
from streamfuse.engine.learning.timing import learn_timing
from streamfuse.engine.window.ballot import gather
from streamfuse.engine.window.edit import STUCK_AFTER
from streamfuse.engine.window.layout import HELD_REPORTS, Ballot, Scratch, Window
from streamfuse.model.jit import kernel
from streamfuse.trust.estimates import estimate_source
from streamfuse.trust.records import NOBODY


@kernel
def settle(window: Window, ballot: Ballot, voice_index: int, slot: int) -> None:
    """Learn from a report, against what the sources outside its family say."""
    voice, report = window.voices[voice_index], window.reports[voice_index, slot]
    source, index = window.sources[voice.source], report.update
    if index < 0 or voice.contradictions >= STUCK_AFTER:
        return
    if window.updates[index].is_known and not source.is_truth and not report.is_judged:
        judge(window, voice_index, slot, window.updates[index].value)
    count = gather(window, ballot, index, source.family)
    if window.entity.is_tracked:
        learn_timing(window, ballot, count, voice_index, slot)
    if not source.is_truth:
        if window.attribute.is_numeric:
            wrong = learn_number(window, ballot, count, voice_index, slot)
        else:
            wrong = learn_label(window, source, report.value, window.updates[index])
        if source.has_family or wrong > 0.02 or window.updates[index].backers > 1:
            if source.has_family:
                count = gather(window, ballot, index, NOBODY)
            learn_copying(window, ballot, count, voice_index, slot, wrong)
    source.lessons += 1
    if source.lessons < 200 or source.lessons % 8 == 0:
        estimate_source(source, window.attribute)


@kernel
def judge_votes(window: Window, scratch: Scratch, index: int, truth: float) -> None:
    ballot = scratch.ballot
    for position in range(gather(window, ballot, index, NOBODY)):
        vote = ballot.votes[position]
        if vote.source != NOBODY and not window.sources[vote.source].is_truth:
            judge(window, vote.voice, vote.slot, truth)


@kernel
def learn_from_ripe(window: Window, scratch: Scratch, voice_index: int) -> None:
    """From the voice's reports, and the entity's updates, that the other sources have had time to answer."""
    entity, voice, updates = window.entity, window.voices[voice_index], window.updates
    for slot in range(voice.held - 1):
        report = window.reports[voice_index, slot]
        if report.is_settled:
            continue
        ripe = report.update < 0 or entity.time - updates[report.update].time > entity.horizon
        if not ripe and (slot > 0 or voice.held < HELD_REPORTS):
            break
        report.is_settled = True
        settle(window, scratch.ballot, voice_index, slot)
    for index in range(entity.updates.count - 2, 0, -1):
        if updates[index].is_reviewed:
            break
        if entity.time - updates[index].time > entity.horizon or index < entity.updates.count - HELD_REPORTS:
            updates[index].is_reviewed = True
            review(window, scratch.ballot, index)
