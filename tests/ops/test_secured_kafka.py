"""A real broker with TLS, client certificates, every SASL mechanism and ACLs."""

import base64
import json
import subprocess
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from streamfuse.daemon.clients import client_for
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


def unsigned_token(subject):
    """What Kafka's built-in validator takes."""
    claims = {"sub": subject, "iat": int(time.time()) - 5, "exp": int(time.time()) + 600}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


@pytest.fixture(scope="module")
def token_url():
    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
            granted = (login, form) == (f"ada:{PASSWORD}", b"grant_type=client_credentials&scope=kafka")
            self.send_response(200 if granted else 401)
            self.end_headers()
            self.wfile.write(
                json.dumps({"access_token": unsigned_token("ada"), "expires_in": 600}).encode() * granted
            )

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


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


def test_a_token_from_an_endpoint(topics_seen, token_url):
    sasl = {"mechanism": "OAUTHBEARER", "token_url": token_url, "client_id": "ada", "scope": "kafka"}
    assert "seen-after-login" in topics_seen(sasl=sasl | {"client_secret": PASSWORD})
    with pytest.raises(UserError, match=r"gave no access_token.*401"):
        topics_seen(sasl=sasl | {"client_secret": WRONG})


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
    rights = {
        (ResourceType.TOPIC, f"{name}."): (AclOperation.READ, AclOperation.WRITE),
        (ResourceType.GROUP, name): (AclOperation.READ,),
        (ResourceType.TRANSACTIONAL_ID, name): (AclOperation.WRITE,),
    }
    acls = [
        AclBinding(
            *resource, ResourcePatternType.PREFIXED, "User:tenant", "*", right, AclPermissionType.ALLOW
        )
        for resource, operations in rights.items()
        for right in operations
    ]
    for granted in kafka.traffic.admin.create_acls(acls).values():
        granted.result()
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
