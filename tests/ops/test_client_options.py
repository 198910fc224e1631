import pytest

from streamfuse import logs
from streamfuse.daemon.options import ClientOptions, client_options
from streamfuse.daemon.security import SecuritySettings
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError

LOGIN = {"mechanism": "PLAIN", "username": "ada", "password": "correct horse"}


def options_for(client="confluent", role="consumer", passed=None, **security):
    return client_options(SecuritySettings(**security), ClientOptions(**passed or {}), client, role)


@pytest.mark.parametrize(
    ("security", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"tls": {"enabled": True}}, "SSL"),
        ({"tls": {"check_hostname": True}}, "SSL"),
        ({"sasl": LOGIN}, "SASL_SSL"),
        ({"sasl": LOGIN, "tls": {"enabled": False}}, "SASL_PLAINTEXT"),
    ],
)
def test_a_password_travels_in_the_clear_only_on_request(security, protocol):
    assert options_for("confluent", **security)["security.protocol"] == protocol
    assert options_for("kafka-python", **security)["security_protocol"] == protocol


@pytest.mark.parametrize("saved", [b"%s", b"%s\n", b"%s\r\n", b"\xef\xbb\xbf%s\r\n"])
def test_a_password_file_may_be_saved_by_any_editor(tmp_path, saved):
    (file := tmp_path / "password").write_bytes(saved % b"battery staple ")
    options = options_for(sasl=LOGIN | {"password": None, "password_file": file})
    assert options["sasl.password"] == "battery staple "
    assert "staple" not in logs.masked(repr(options))


@pytest.mark.parametrize(
    ("security", "cause"),
    [
        ({"sasl": LOGIN | {"password": None}}, "PLAIN needs username, and password"),
        ({"sasl": LOGIN | {"password_file": __file__}}, "not both"),
        ({"sasl": LOGIN | {"password": None, "password_file": "missing"}}, "missing: No such file"),
        ({"sasl": {"mechanism": "OAUTHBEARER"}}, "one of token"),
        ({"tls": {"ca_file": __file__}}, "cannot read PEM certificates"),
        ({"tls": {"cert_file": __file__, "key_file": __file__}}, "matching PEM pair"),
    ],
)
@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_what_is_missing_is_named(client, security, cause):
    with pytest.raises(UserError, match=cause):
        options_for(client, **security)


def test_a_client_secret_is_not_sent_in_the_clear():
    with pytest.raises(ValueError, match="must be https"):
        SecuritySettings(sasl={"mechanism": "OAUTHBEARER", "token_url": "http://login.example/token"})


def test_extensions_from_the_environment_keep_their_spelling(monkeypatch, tmp_path):
    (file := tmp_path / "settings.toml").write_text('[security.sasl.extensions]\nlogicalCluster = "old"')
    given = {"MECHANISM": "OAUTHBEARER", "EXTENSIONS__logicalCluster": "lkc-1", "EXTENSIONS__TENANT": "Ours"}
    for key, value in given.items():
        monkeypatch.setenv(f"STREAMFUSE_SECURITY__SASL__{key}", value)
    assert DaemonSettings.load(file).security.sasl.extensions == {"logicalCluster": "lkc-1", "tenant": "Ours"}


def test_options_reach_their_role_in_the_clients_own_spelling():
    passed = {"all": {"client_id": "fuser"}, "producer": {"linger": {"ms": "7"}}}
    assert options_for("kafka-python", "producer", passed)["linger_ms"] == 7
    assert options_for("confluent", "producer", passed)["linger.ms"] == "7"
    assert options_for("confluent", "admin", passed).keys() == {"security.protocol", "client.id"}


@pytest.mark.parametrize("text", ["1e3", "1.10", "null", "true", "007"])
def test_a_text_option_that_looks_like_json_stays_text(text):
    assert options_for("kafka-python", passed={"all": {"client.rack": text}})["client_rack"] == text
    assert options_for("confluent", passed={"all": {"client.rack": text}})["client.rack"] == text


@pytest.mark.parametrize(
    "name",
    [
        "acks",
        "request.required.acks",
        "topic.acks",
        "enable_auto_commit",
        "ENABLE_IDEMPOTENCE",
        "isolation.level",
        "auto.offset.reset",
        "transactional.id",
        "group_id",
        "partition.assignment.strategy",
    ],
)
@pytest.mark.parametrize("role", ["all", "consumer", "producer"])
def test_options_that_would_break_exactly_once_are_refused(role, name):
    with pytest.raises(ValueError, match="cannot be set"):
        ClientOptions(**{role: {name: "0"}})


def test_secrets_show_nowhere_in_the_settings():
    security = SecuritySettings(sasl=LOGIN)
    passed = ClientOptions(all={"ssl.keystore.password": 90210417})
    shown = f"{security!r} {security.model_dump_json()} {passed!r} {passed.model_dump_json()}"
    assert "horse" not in shown and "90210417" not in shown
    assert client_options(security, passed, "confluent", "admin")["ssl.keystore.password"] == "90210417"
