"""Checks that a wheel and a git URL install and work outside the checkout, from a read-only folder."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from urllib.parse import quote

from tools.daemon_process import ROOT
from tools.local_kafka import LocalKafka, free_port
from tools.traffic import PATIENCE, Traffic, wait_until

REPORT = b'{"entity": "SFO", "source": "metar", "value": 14.2, "time": 1700000000}'
# Root writes through file permissions unless it gives up that power.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


class Installation:
    def __init__(self, folder: Path) -> None:
        self._folder, self._home = folder, folder / "venv"
        self._command = [*UNPRIVILEGED, self._home / "bin/streamfuse"]
        venv.create(self._home)

    def install(self, requirement: str) -> None:
        subprocess.run(["chmod", "-R", "u+w", self._home], check=True)
        target = ["--python", self._home / "bin/python"]
        pip(*target, "uninstall", "--yes", "--quiet", "streamfuse")
        pip(*target, "install", "--no-compile", requirement)
        subprocess.run(["chmod", "-R", "a-w", self._home], check=True)
        written = subprocess.run([*UNPRIVILEGED, "touch", self._home / "probe"], capture_output=True)
        require(written.returncode != 0, "the installation is not read-only")
        require(any(self._home.glob("lib/*/site-packages/streamfuse/schemas/fused.json")), "no schemas")

    def output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        command = [*self._command, *arguments]
        return subprocess.check_output(command, input=stdin, cwd=self._folder, env=own_port(), timeout=300)

    def check_fuse(self) -> None:
        require(b'"value":14.2' in self.output("fuse", "-", stdin=REPORT), "fuse gave no value")

    def check_run(self, traffic: Traffic, name: str) -> None:
        traffic.send(traffic.create(f"{name}.reports"), [REPORT])
        command = [*self._command, "run", "--brokers", traffic.brokers, "--name", name]
        with subprocess.Popen(command, cwd=self._folder, env=own_port()) as daemon:
            try:
                wait_until(lambda: daemon.poll() is not None or traffic.latest(f"{name}.fused"))
            finally:
                daemon.terminate()
            require(daemon.wait(PATIENCE) == 0, "run did not end cleanly")
        require(traffic.latest(f"{name}.fused")["SFO"]["value"] == 14.2, "run gave no value")


def own_port() -> dict[str, str]:
    return os.environ | {"STREAMFUSE_HTTP__PORT": str(free_port())}


def pip(*arguments: object) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *map(str, arguments)]
    subprocess.run(command, check=True)


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise SystemExit(f"check-install: {fault}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, LocalKafka(Path(scratch, "kafka")) as kafka:
        folder, traffic = Path(scratch), Traffic(kafka.address)
        pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        wheel, git = (
            str(next(folder.glob("*.whl"))),
            f"streamfuse[fast] @ git+file://localhost{quote(str(ROOT))}",
        )
        installation = Installation(folder)
        for name, requirement in {"wheel": wheel, "git": git}.items():
            installation.install(requirement)
            installation.check_fuse()
            installation.check_run(traffic, name)
        require(b"median" in installation.output("demo", "--duration", "3").lower(), "demo showed nothing")
    print("Read-only installs work: fuse and run from a wheel; fuse, run and demo from git with [fast].")


if __name__ == "__main__":
    main()
