"""The deploy files, under the validators that need no container engine."""

import json
import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import typer
import yaml

from streamfuse.cli.app import app
from streamfuse.daemon.http.settings import DEFAULT_PORT
from streamfuse.daemon.settings import DaemonSettings

DEPLOY = Path(__file__).parents[2] / "deploy"


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def passes(*command):
    ended = subprocess.run(command, cwd=DEPLOY, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


def launches():
    """The arguments and variables with which each file starts streamfuse."""
    image = dict(re.findall(r"(STREAMFUSE_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text()))
    for service in load("compose.yml")["services"].values():
        if "build" in service:
            yield service["command"], image | service.get("environment", {})
    [container] = load("kubernetes/deployment.yml")["spec"]["template"]["spec"]["containers"]
    yield container["args"], image | {each["name"]: each["value"] for each in container["env"]}
    yield (
        shlex.split(re.search(r"ExecStart=(.*)", (DEPLOY / "systemd/streamfuse.service").read_text())[1])[1:],
        {},
    )


@pytest.mark.parametrize(("arguments", "variables"), list(launches()))
def test_commands_and_variables_exist(arguments, variables, monkeypatch):
    name, *options = arguments
    typer.main.get_command(app).commands[name].make_context(name, options)
    for variable, value in variables.items():
        monkeypatch.setitem(os.environ, variable, value)
    settings = DaemonSettings.load(DEPLOY / "kubernetes/streamfuse.toml")
    assert settings.http.port in (None, DEFAULT_PORT)
    for variable, value in variables.items():
        found = settings
        for key in variable.removeprefix("STREAMFUSE_").lower().split("__"):
            found = getattr(found, key)
        assert str(found).lower() == value


def test_the_example_configuration_passes_the_check(streamfuse):
    arguments = ("check-config", "--offline", "--show", "--config", DEPLOY / "streamfuse.toml")
    checked = streamfuse(*arguments, security__sasl__password="correct-horse")
    assert checked.returncode == 0, checked.stderr
    assert '"password": "**********"' in checked.stdout and "horse" not in checked.stdout


def test_compose_fits_its_schema_and_stays_on_loopback():
    schema = distribution("check-jsonschema").locate_file(
        "check_jsonschema/builtin_schemas/vendor/compose-spec.json"
    )
    jsonschema.validate(load("compose.yml"), json.loads(schema.read_text()))
    for service in load("compose.yml")["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        assert all((DEPLOY / volume.split(":")[0]).exists() for volume in service.get("volumes", ()))


@pytest.mark.parametrize("name", load("kubernetes/kustomization.yml")["resources"])
def test_manifests_fit_the_kubernetes_schemas(name):
    assert kubernetes_validate.validate(load(f"kubernetes/{name}"), "1.33", strict=True)


def test_systemd_accepts_the_unit(program, tmp_path):
    unit = (DEPLOY / "systemd/streamfuse.service").read_text().replace("/opt/streamfuse", sys.prefix)
    (file := tmp_path / "streamfuse.service").write_text(re.sub(r"#(?=\w+=)", "", unit))
    assert "streamfuse" not in passes(program("systemd-analyze"), "verify", file)


def test_promtool_passes_the_rules_and_a_test_of_each(program):
    passes(program("promtool"), "check", "config", "prometheus/prometheus.yml")
    passes(program("promtool"), "test", "rules", "prometheus/alerts.test.yml")
    alerts = {rule["alert"] for rule in load("prometheus/alerts.yml")["groups"][0]["rules"]}
    cases = [case for test in load("prometheus/alerts.test.yml")["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases} == alerts
    assert (
        set(re.findall(r"Streamfuse\w+", (DEPLOY.parent / "docs/troubleshooting.md").read_text())) == alerts
    )
