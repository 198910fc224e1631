"""A real broker with TLS, client certificates, every SASL mechanism and ACLs."""

import base64
import json
import re
import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from streamfuse.daemon.checkup import check_cluster, check_settings
from streamfuse.daemon.clients import client_for
from streamfuse.daemon.clients.interface import KafkaFaultError
from streamfuse.daemon.http.server import Monitor
from streamfuse.daemon.service import serve
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.daemon.topics import Topics
from streamfuse.errors import UserError
from tools.daemon_process import DaemonProcess
from tools.local_kafka import LocalKafka
from tools.traffic import Traffic, wait_until

PASSWORD, WRONG = "correct-horse", "battery-staple"
REPORT = {"entity": "SFO", "source": "metar", "value": 14.25}
MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def keys(program, tmp_path_factory):
    """A folder with two authorities, and certificates from the first for the broker and a client."""
    folder = tmp_path_factory.mktemp("keys")

    def issue(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key"]
        command = [program("openssl"), "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem"]
        subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca", "-noenc")
    issue("other-ca", "-noenc")
    issue("broker", "-noenc", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("client", *signed, "-passout", f"pass:{PASSWORD}")
    (folder / "store.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    )
    (folder / "password").write_text(f"{PASSWORD}\n")
    return folder


@pytest.fixture(scope="module")
def kafka(java, keys, tmp_path_factory):
    logins = {
        "plain": f'plain.PlainLoginModule required user_ada="{PASSWORD}"',
        "scram-sha-256": "scram.ScramLoginModule required",
        "scram-sha-512": "scram.ScramLoginModule required",
        "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
    }
    properties = {
        **{
            f"listener.name.login.{name}.sasl.jaas.config": f"{MODULES}.{jaas};"
            for name, jaas in logins.items()
        },
        "sasl.enabled.mechanisms": ",".join(logins).upper(),
        "listener.name.login.oauthbearer.connections.max.reauth.ms": 600_000,  # so that tokens do expire
        "group.min.session.timeout.ms": 6000,  # Kafka's default
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "store.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:ada;User:CN=client",
    }
    users = [("256", "ada"), ("512", "ada"), ("512", "tenant")]
    scram = [f"--add-scram=SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]" for bits, user in users]
    listeners = {"LOGIN": "SASL_SSL", "MUTUAL": "SSL"}
    folder = tmp_path_factory.mktemp("secured")
    with LocalKafka(folder, properties=properties, listeners=listeners, format_arguments=scram) as kafka:
        kafka.traffic = Traffic(kafka.address)
        kafka.traffic.create("seen-after-login")
        yield kafka


@pytest.fixture
def scram(kafka, keys, name, client_name):
    """Settings for a process. The password is left to each test."""
    return {
        "brokers": kafka.addresses["LOGIN"],
        "name": name,
        "client": client_name,
        "topics__shards": 1,
        "topics__partitions": 1,
        "security__tls__ca_file": keys / "ca.pem",
        "security__sasl__mechanism": "SCRAM-SHA-512",
        "security__sasl__username": "ada",
    }


@pytest.fixture
def topics_seen(kafka, keys, client_name):
    def connect(listener="LOGIN", host="127.0.0.1", sasl=None, **tls):
        security = {"tls": {"ca_file": keys / "ca.pem"} | tls, "sasl": sasl}
        brokers = kafka.addresses[listener].replace("127.0.0.1", host)
        settings = DaemonSettings(brokers=brokers, client=client_name, security=security, session_timeout=8)
        with closing(client_for(settings).cluster()) as cluster:
            return cluster.topics()

    return connect


def unsigned_token(subject, seconds=600):
    """What Kafka's built-in validator takes."""
    claims = {"sub": subject, "iat": int(time.time()) - 5, "exp": int(time.time()) + seconds}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


@contextmanager
def token_endpoint(tls=None):
    """Set `seconds` for the tokens' lifetime, or `reply` for the bytes of another answer."""

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
            if server.reply:
                self.wfile.write(server.reply)
                return
            granted = (login, form) == (f"ada:{PASSWORD}", b"grant_type=client_credentials&scope=kafka")
            grant = {"access_token": unsigned_token("ada", server.seconds + 1), "expires_in": server.seconds}
            refusal = {"error": "invalid_client", "error_description": "The secret has expired"}
            self.send_response(200 if granted else 401)
            self.end_headers()
            self.wfile.write(json.dumps(grant if granted else refusal).encode())

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seconds, server.reply = 600, None
        url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/token"
        server.sasl = {"mechanism": "OAUTHBEARER", "token_url": url, "scope": "kafka"}
        server.sasl |= {"client_id": "ada", "client_secret": PASSWORD}
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def endpoint():
    with token_endpoint() as server:
        yield server


def grant(kafka, rights):
    """Gives the user `tenant` each operation on a prefix."""
    acls = [
        AclBinding(
            kind, prefix, ResourcePatternType.PREFIXED, "User:tenant", "*", right, AclPermissionType.ALLOW
        )
        for kind, prefix, right in rights
    ]
    for granted in kafka.traffic.admin.create_acls(acls).values():
        granted.result()


def documented_rights(name):
    return {
        "read": (ResourceType.TOPIC, f"{name}.", AclOperation.READ),
        "write": (ResourceType.TOPIC, f"{name}.", AclOperation.WRITE),
        "group": (ResourceType.GROUP, name, AclOperation.READ),
        "transactions": (ResourceType.TRANSACTIONAL_ID, name, AclOperation.WRITE),
    }


@pytest.fixture
def tenant(kafka, keys, name, client_name):
    sasl = {"mechanism": "SCRAM-SHA-512", "username": "tenant", "password": PASSWORD}
    return DaemonSettings(
        brokers=kafka.addresses["LOGIN"],
        name=name,
        client=client_name,
        topics={"shards": 1, "partitions": 1},
        security={"tls": {"ca_file": keys / "ca.pem"}, "sasl": sasl},
        http={"enabled": False},
    )


def run_to_its_error(settings):
    """The UserError that ends the daemon."""
    stop = threading.Event()
    patience = threading.Timer(30, stop.set)
    patience.start()
    try:
        with Monitor(settings.http) as monitor, pytest.raises(UserError) as raised:
            serve(settings, monitor, stop)
    finally:
        patience.cancel()
    return str(raised.value)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_passwords(topics_seen, mechanism):
    assert "seen-after-login" in topics_seen(
        sasl={"mechanism": mechanism, "username": "ada", "password": PASSWORD}
    )


def test_a_client_certificate_with_an_encrypted_key(topics_seen, keys):
    files = {"cert_file": keys / "client.pem", "key_file": keys / "client.key"}
    assert "seen-after-login" in topics_seen("MUTUAL", **files, key_password_file=keys / "password")
    with pytest.raises(UserError, match="key_password"):
        topics_seen("MUTUAL", **files)


def test_a_token_from_a_file(topics_seen, tmp_path):
    (file := tmp_path / "token").write_text(unsigned_token("ada") + "\n")
    assert "seen-after-login" in topics_seen(sasl={"mechanism": "OAUTHBEARER", "token_file": file})


def test_a_token_from_an_endpoint(topics_seen, endpoint):
    assert "seen-after-login" in topics_seen(sasl=endpoint.sasl)
    with pytest.raises(UserError, match=r"gave no access_token.*401.*invalid_client: The secret has expired"):
        topics_seen(sasl=endpoint.sasl | {"client_secret": WRONG})


@pytest.mark.parametrize(
    "reply",
    [
        b'HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\n{"access_',
        b'HTTP/1.0 200 OK\r\n\r\n{"access_',
        b'HTTP/1.0 503 Away\r\nContent-Length: 99\r\n\r\n{"err',
        b"HTT",
    ],
)
def test_a_reply_that_is_cut_short_may_pass(topics_seen, endpoint, reply):
    endpoint.reply = reply
    with pytest.raises(KafkaFaultError, match="gave no access_token"):
        topics_seen(sasl=endpoint.sasl)


def test_the_endpoint_may_have_the_brokers_authority(topics_seen, keys):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys / "store.pem")
    with token_endpoint(tls) as endpoint:
        assert "seen-after-login" in topics_seen(sasl=endpoint.sasl)
        with pytest.raises(UserError, match="certificate verify failed"):
            topics_seen(sasl=endpoint.sasl, ca_file=keys / "other-ca.pem")


@pytest.mark.slow
def test_it_outlasts_a_token_endpoint_that_is_away_until_the_token_expires(
    kafka, scram, endpoint, name, tmp_path
):
    endpoint.seconds = 4
    settings = scram | {f"security__sasl__{key}": value for key, value in endpoint.sasl.items()}
    with DaemonProcess(tmp_path / "log", **settings, session_timeout=6, metadata_interval=0.5) as daemon:
        daemon.ready()
        endpoint.reply = b"HTTP/1.0 503 Away\r\n\r\n"
        wait_until(lambda: daemon.get("/healthz") and daemon.log.count("Kafka fault") > 2, "the expiry")
        endpoint.seconds, endpoint.reply = 600, None
        kafka.traffic.send(f"{name}.reports", [REPORT])
        wait_until(lambda: daemon.get("/readyz") and kafka.traffic.latest(f"{name}.fused"), "a fused value")
        assert "Traceback" not in daemon.log


def test_a_broker_must_prove_who_it_is(topics_seen, keys):
    sasl = {"mechanism": "PLAIN", "username": "ada", "password": PASSWORD}
    with pytest.raises(UserError, match="certificate verify failed"):
        topics_seen(sasl=sasl, ca_file=keys / "other-ca.pem")
    with pytest.raises(UserError, match="certificate verify failed"):
        topics_seen(sasl=sasl, host="localhost")
    assert topics_seen(sasl=sasl, host="localhost", check_hostname=False)


def test_a_wrong_password_ends_in_one_clear_line(streamfuse, scram):
    ended = streamfuse("run", **scram, http__port=0, log__level="warning", security__sasl__password=WRONG)
    line, *others = ended.stderr.splitlines()
    assert (ended.returncode, others) == (1, [])
    assert line.startswith("error: cannot log in") and "invalid credentials" in line
    assert WRONG not in line


def test_with_the_documented_rights_it_asks_for_its_topics_and_then_fuses(
    kafka, keys, streamfuse, scram, name, tmp_path
):
    grant(kafka, documented_rights(name).values())
    settings = scram | {
        "security__sasl__username": "tenant",
        "security__sasl__password_file": keys / "password",
    }

    ended = streamfuse("run", **settings, http__port=0)
    needed = Topics(DaemonSettings(name=name, topics={"shards": 1, "partitions": 1})).needed()
    assert ended.returncode == 1
    for topic in needed:
        assert f"{topic.name} (partitions=1, cleanup.policy=" in ended.stderr.splitlines()[-1]
        kafka.traffic.create(topic.name, **topic.config)

    with DaemonProcess(tmp_path / "log", **settings, log__level="debug", log__clients=True) as daemon:
        kafka.traffic.send(f"{name}.reports", [REPORT])
        daemon.ready()
        fused = wait_until(lambda: kafka.traffic.latest(f"{name}.fused"), "a fused value")
        assert fused["SFO"]["value"] == REPORT["value"]
        assert daemon.stop() == 0
        assert PASSWORD not in daemon.log


@pytest.mark.parametrize("lacking", ["read", "write", "group", "transactions"])
def test_a_missing_right_ends_it_with_the_way_out(kafka, tenant, name, lacking):
    rights = documented_rights(name) | {"create": (ResourceType.TOPIC, f"{name}.", AclOperation.CREATE)}
    grant(kafka, [right for key, right in rights.items() if key != lacking])
    kafka.traffic.send(kafka.traffic.create(f"{name}.reports"), [REPORT])
    assert re.match("Kafka refused: .*: grant (Read|Write)", run_to_its_error(tenant))


def test_a_session_timeout_that_brokers_refuse_is_named(kafka, tenant, name):
    grant(kafka, [*documented_rights(name).values(), (ResourceType.TOPIC, f"{name}.", AclOperation.CREATE)])
    hasty = tenant.model_copy(update={"session_timeout": 5})
    assert "group.min.session.timeout.ms" in str(list(check_settings(hasty)))
    assert "keep session_timeout between group.min.session.timeout.ms" in run_to_its_error(hasty)


def test_check_config_finds_what_the_rights_do_not_allow(kafka, tenant, name):
    def notes():
        return "\n".join(text for _, text in check_cluster(tenant))

    grant(kafka, documented_rights(name).values())
    with pytest.raises(UserError, match=r"cannot create topics .*Authorization failed"):
        notes()
    for topic in Topics(tenant).needed():
        kafka.traffic.create(topic.name, cleanup_policy=topic.config["cleanup.policy"])
    assert "Without DescribeConfigs" in notes()
    grant(kafka, [(ResourceType.TOPIC, f"{name}.", AclOperation.DESCRIBE_CONFIGS)])
    wait_until(lambda: f"Set max.compaction.lag.ms=86400000 on {name}.fused, " in notes(), "the advice", 10)
