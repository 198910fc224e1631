"""State that the first release stored opens whole, and goes on in the present format."""

import numpy as np
import pytest
from pytest import approx

from streamfuse.errors import UserError
from tests.daemon import format_1
from tests.daemon.memory import STATE, TRUST, Instance, settle


def check(instance, expected):
    assert format_1.facts(instance) == expected
    for (entity, attribute), value in format_1.VALUES.items():
        assert instance.fuser.get(entity, attribute).value == approx(value, abs=0.1)


def test_state_of_format_1_opens():
    logs, expected = format_1.load()
    check(instance := Instance(logs), expected)
    settle(instance)
    assert format_1.facts(instance) == expected, "no input is read twice"
    instance.give(instance.pipeline.held)
    check(Instance(logs), expected)


def test_its_held_reports_truths_and_times_carry_over():
    fuser = Instance(format_1.load()[0]).fuser
    for entity, attribute in [("paged", "level"), ("paged", "state")]:
        page = fuser.dump([key for key in fuser.keys() if key == (entity, attribute)])  # noqa: SIM118
        assert sorted(page.sources) == ["a", "b", "c"]
        assert (page.held.time.min(), np.maximum(page.held.time, page.held.until).min()) == (
            1.7e9,
            1.7e9 + 29,
        )
        assert page.entities.reports.tolist() == [90]
        assert fuser.get(entity, attribute).time >= 1.7e9 + 29
    for source in "abc":
        assert fuser.report("known", source, "open", 1.7e9 + 50, "state").value == "shut"


@pytest.mark.parametrize("topic", [STATE, TRUST])
def test_it_is_refused_without_one_of_its_topics(topic):
    logs, _ = format_1.load()
    logs.make_anew(topic)
    with pytest.raises(UserError, match=f"{topic} was deleted"):
        Instance(logs)
