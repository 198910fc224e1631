"""An entity that has not yet changed, or whose facts never do: all its reports are about one update."""

from streamfuse.engine.learning.settle import judge_votes, settle
from streamfuse.engine.window.decide import decide_from
from streamfuse.engine.window.edit import insert_update
from streamfuse.engine.window.layout import EXPIRED, Scratch, Window
from streamfuse.model.jit import kernel


@kernel
def rest(window: Window, scratch: Scratch) -> None:
    """With no sense yet of how the entity changes, every source's latest value votes on a single update."""
    entity = window.entity
    if entity.updates.count == 0:
        insert_update(window, 0, entity.time, 0.0)
    update = window.updates[0]
    update.kept_weight = 0
    for voice in range(entity.voices.count):
        held = window.voices[voice].held
        is_truth = window.sources[window.voices[voice].source].is_truth
        for slot in range(held):
            report = window.reports[voice, slot]
            if not (is_truth and report.update == EXPIRED):
                report.update = 0 if slot == held - 1 else EXPIRED
            if report.update == 0:
                update.time = update.first_seen = min(update.time, max(report.time, -1e300))
                if update.precision == 0:
                    update.value = report.value
    decide_from(window, scratch, 0)


@kernel
def take_at_rest(window: Window, scratch: Scratch, voice_index: int, slot: int, learning: bool) -> None:
    entity, report = window.entity, window.reports[voice_index, slot]
    is_truth = window.sources[window.voices[voice_index].source].is_truth
    if slot > 0 and not (is_truth or entity.is_fixed or window.attribute.is_static):
        for other in range(entity.voices.count):
            truth = window.reports[other, max(window.voices[other].held - 1, 0)]
            if window.sources[window.voices[other].source].is_truth and truth.until < report.time:
                truth.update = EXPIRED  # a source has changed since
    rest(window, scratch)
    report.is_settled = True
    if not learning or entity.updates.count == 0 or window.attribute.is_static:
        return
    if is_truth:
        judge_votes(window, scratch, 0, report.value)
    elif window.updates[0].is_known:
        settle(window, scratch.ballot, voice_index, slot)
