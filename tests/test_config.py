import re
from dataclasses import fields
from pathlib import Path

import pytest

from streamfuse.config import Settings
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.engine.settings import AttributeSettings
from streamfuse.errors import UserError
from streamfuse.formats.settings import Constant, Conversion, InputLimits, Mapping

DOCS = Path(__file__).parent.parent / "docs"


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (file := tmp_path / "settings.toml").write_text(text, "utf-8")
        return Settings.load(file, **flags)

    return load


def test_flags_go_over_the_environment_and_that_over_the_file(load, monkeypatch):
    monkeypatch.setenv("STREAMFUSE_LIMITS__ENTITIES", "2")
    monkeypatch.setenv("STREAMFUSE_LIMITS__SOURCES", "2")
    text = "\ufeff[limits]\nattributes = 1\nentities = 1\nsources = 1"
    limits = load(text, limits={"sources": 3, "entities": None}).limits
    assert (limits.attributes, limits.entities, limits.sources) == (1, 2, 3)


def test_an_attributes_section_inherits_from_the_defaults(load):
    text = """
        [defaults]
        deadband = 1
        min_sources = 3
        [attributes.Score]
        deadband = 0
        steps = { 3 = 0.4, 7 = 0.6 }
    """
    fusion = load(text, defaults={"static": True}).fusion
    score = fusion.of("Score")
    assert (score.deadband, score.min_sources, score.static, score.steps) == (0, 3, True, {3: 0.4, 7: 0.6})
    assert fusion.of("other").deadband == 1


def test_map_flags_change_every_mapping_and_add_one_for_the_rest(load):
    settings = load('[[mappings]]\ntopic = "a"\nsource = { constant = "s" }\nvalue = ["x.y"]')
    decoder = settings.remapped({"entity": "id"}).decoder()
    own, other = decoder.mapping_of("a"), decoder.mapping_of("b")
    assert (own.entity, own.source, own.value) == ("id", Constant("s"), ("x.y",))
    assert (other.entity, other.source) == ("id", "source")
    with pytest.raises(UserError, match="did you mean entity"):
        settings.remapped({"entty": "id"})


def test_map_flags_leave_a_table_that_is_split_between_file_and_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMFUSE_SECURITY__SASL__PASSWORD", "from the environment")
    (file := tmp_path / "settings.toml").write_text('[security.sasl]\nmechanism = "PLAIN"')
    settings = DaemonSettings.load(file)
    assert settings.remapped({"entity": "id"}).security == settings.security


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("limit = 1", r"limit: unknown key \(did you mean limits\?\)"),
        ("deadband = 1", "deadband: unknown key here"),
        ("[attributes.t]\nstale_aftr = 1", "attributes.t.stale_aftr: unknown key"),
        ("[defaults]\nkind = 'Number'", "defaults.kind: .*'number' or 'label'"),
        ("[defaults]\ndeadband = -1", "defaults: deadband must be 0 or more"),
        ("[defaults]\ndeadband = inf", "defaults.deadband: .*finite"),
        ("[limits]\nname_length = 0", "name_length must be 1 or more"),
        ("[[mappings]]\nentity = '$keys'", r"mappings.0: \$keys starts with none of"),
        ("[[mappings]]\nentity = '$item.a'", "needs `each`"),
        ("[[mappings]]\ntime_zone = 'Paris'", "time_zone 'Paris'"),
        ("[[mappings]]\ntime_format = 'dd/mm/yyyy'", "time_format"),
        ("[[mappings]]\ntime_format = '%d/%d/%Q'", "time_format"),
        ("[mappings]\nentity = 'a'", r"mappings: .*\[\[mappings\]\]"),
        ("[[conversions]]\nscale = 2", "conversions.0.source: Field required"),
        ("[defaults]\nkind = number", "not valid TOML.*line 2"),
    ],
)
def test_a_bad_setting_is_named(load, text, words):
    with pytest.raises(UserError, match=words):
        load(text)


def test_an_error_does_not_show_the_value(load):
    with pytest.raises(UserError) as caught:
        load("pasword = 'hunter2'\n[limits]\nentities = 'hunter2'")
    assert "hunter2" not in str(caught.value)


def test_a_misspelt_variable_is_named_and_those_of_other_tools_pass(monkeypatch):
    for variable in ("VERSION", "PORT", "SERVICE_PORT", "PORT_9464_TCP_ADDR", "CONFIG"):
        monkeypatch.setenv(f"STREAMFUSE_{variable}", "1")
    DaemonSettings.load()
    monkeypatch.setenv("STREAMFUSE_BROKER", "localhost:9092")
    with pytest.raises(UserError, match=r"STREAMFUSE_BROKER: unknown key \(did you mean brokers"):
        DaemonSettings.load()


def test_a_bad_value_in_the_environment_is_named(monkeypatch):
    monkeypatch.setenv("STREAMFUSE_MAPPINGS", "oops")
    with pytest.raises(UserError, match="mappings"):
        Settings.load()


@pytest.mark.parametrize("page", ["configuration", "messages"])
def test_the_examples_in_the_docs_load(tmp_path, page):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        (file := tmp_path / "example.toml").write_text(example, "utf-8")
        assert DaemonSettings.load(file) != DaemonSettings.load()


def test_every_setting_is_in_the_docs():
    text = "".join(
        (DOCS / f"{page}.md").read_text("utf-8") for page in ("configuration", "limits", "messages")
    )
    tables = (AttributeSettings, InputLimits, Mapping, Conversion)
    keys = [*DaemonSettings.model_fields, *(field.name for table in tables for field in fields(table))]
    assert [key for key in keys if not re.search(rf"`\[*{key}\b", text)] == []


def test_a_json_list_of_inputs_is_not_taken_for_a_pattern(monkeypatch):
    monkeypatch.setenv("STREAMFUSE_INPUTS", '["a"]')
    with pytest.raises(UserError, match="commas"):
        DaemonSettings.load(None)
