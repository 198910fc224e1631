"""Step lines in Braille characters, each of which holds 2 by 4 dots."""

from collections.abc import Sequence

import numpy as np
from rich.text import Text

BLANK = 0x2800
DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def chart(lines: dict[str, Sequence[float]], low: float, high: float, width: int, height: int) -> Text:
    """`lines` are keyed by style. A character takes the style of the last line that crosses it."""
    codes = np.zeros((height, width), int)
    styles = np.full((height, width), "", object)
    for style, values in lines.items():
        picked = np.asarray(values)[np.linspace(0, len(values) - 1, 2 * width).round().astype(int)]
        rows = ((high - picked) / (high - low) * (4 * height - 1)).round().clip(0, 4 * height - 1)
        for x in np.flatnonzero(~np.isnan(rows)):
            before = rows[x] if x == 0 or np.isnan(rows[x - 1]) else rows[x - 1]
            for y in range(int(min(before, rows[x])), int(max(before, rows[x])) + 1):
                codes[y // 4, x // 2] |= DOTS[y % 4, x % 2]
                styles[y // 4, x // 2] = style
    return Text("\n").join(
        Text.assemble(
            *((chr(BLANK + code) if code else " ", style) for code, style in zip(*row, strict=True))
        )
        for row in zip(codes, styles, strict=True)
    )
