"""One source's clock does not run the timer of a file or a pipe."""

import orjson
import pytest

from streamfuse import AttributeSettings, Fuser, FusionSettings
from streamfuse.formats.decode import Decoded, Decoder
from streamfuse.formats.replay import Replay

START = 1.7e9
SETTINGS = FusionSettings(AttributeSettings(stale_after=30, expire_after=1_000))


def replayed(rows):
    fields = ("entity", "source", "value", "time")
    decoded = Decoder().reports(
        [orjson.dumps(dict(zip(fields, row, strict=True))) for row in rows], 2 * START
    )
    fuser = Fuser(SETTINGS, every_change=True)
    batches = Replay(fuser, SETTINGS, Decoded.joined([]), pytest.fail).run([decoded])
    return fuser, [fused for batch in batches for fused in batch]


@pytest.mark.parametrize("place", [0, 40, 10_000], ids=["first", "in a pipe", "sorted to the end"])
@pytest.mark.parametrize("stamp", [1.0, START + 3_600])
def test_a_wrong_stamp_neither_runs_the_timer_nor_stops_it(place, stamp):
    rows = [
        (entity, source, second + 0.5, START + second)
        for second in range(200)
        for entity in (["busy", "quiet"] if second < 100 else ["busy"])
        for source in "abc"
    ]
    rows.insert(place, ("other", "wrong", 1.5, stamp))
    fuser, answers = replayed(rows)
    assert max(each.time for each in answers if each.entity != "other") < START + 200
    assert not [each for each in answers if each.entity == "busy" and each.status == "stale"]
    [stale] = [each for each in answers if each.entity == "quiet" and each.status == "stale"]
    assert START + 129 < stale.time < START + 140
    assert fuser.get("busy").value == 199.5 and fuser.get("quiet").value == 99.5
