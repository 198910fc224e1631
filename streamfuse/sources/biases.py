"""Each source's bias on one entity, as the other sources show it, where it holds steady."""

from streamfuse.kinds.geometry import scaled, shortened, size
from streamfuse.model.constants import BIAS_SAMPLES, ENTITY_MEMORY, OUTLIER_CLIP, OVERDUE_BEATS, STEADY_BIAS
from streamfuse.model.jit import Record, kernel


@kernel
def _follow(offset: Record, error: complex, spread: float) -> None:
    """Keep the mean of the errors, and how far each is from it."""
    if OUTLIER_CLIP * max(size(error), 2 * offset.variation) < size(offset.mean):  # a steady fault has ended
        offset.samples, offset.variation = 0, 0.0
    offset.samples = min(offset.samples + 1, int(ENTITY_MEMORY))
    surprise = error - offset.mean
    if offset.samples > OUTLIER_CLIP:
        # The other two terms let a mean move that has been exactly steady.
        surprise = shortened(
            surprise, OUTLIER_CLIP * (offset.variation + 0.1 * size(offset.mean) + 0.01 * spread)
        )
    offset.mean += scaled(surprise, 1 / offset.samples)
    if offset.samples > 1:
        offset.variation += (size(surprise) - offset.variation) / (offset.samples - 1)


@kernel
def learn_bias(entity: Record, stream: Record, from_centre: complex, is_counted: bool) -> None:
    """While the value climbs, every new report is above the centre.

    So only what sets a source apart counts.
    """
    _follow(stream.offset, from_centre, entity.spread.value)
    mean = complex(stream.offset.mean)
    apart = mean - entity.usual_offset
    bias = apart if size(apart) < size(mean) else mean
    is_steady = stream.offset.samples > BIAS_SAMPLES and size(bias) > STEADY_BIAS * stream.offset.variation
    is_apart = (apart * mean.conjugate()).real > 0
    # Beside much slower sources, the movement since their reports would pass for a bias.
    is_comparable = OVERDUE_BEATS * stream.beat.value >= entity.beat
    if is_counted or not is_steady:  # an outlier earns no bias, or any fault would pass for one
        stream.bias = bias if is_steady and is_apart and is_comparable else 0j
