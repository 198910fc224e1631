import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tools.local_kafka import free_port

PAGE = Path(__file__).parents[2] / "docs/quickstart.md"


def test_the_pages_own_commands_fuse_two_vendors(program, brokers, tmp_path):
    """Only the two addresses differ from the page, since a test cannot count on those ports."""
    program("kcat"), program("curl")
    port, page = free_port(), PAGE.read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    script = script.replace("127.0.0.1:9092", brokers).replace("127.0.0.1:9480", f"127.0.0.1:{port}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = subprocess.Popen(
        [program("bash"), "-e", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "STREAMFUSE_HTTP__PORT": str(port), "no_proxy": "127.0.0.1"},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        output, _ = shell.communicate(timeout=240)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)

    assert shell.returncode == 0, output
    assert re.search(r"```text\n(.*?)\.\.\.", page)[1] in output
    expected = {
        "SFO/temperature": pytest.approx(14.1, abs=0.11),
        "OAK/temperature": pytest.approx(17.05, abs=0.06),
        "SFO/sky": "fog",
        "OAK/sky": "clear",
    }
    fused = re.findall(r"^(\w+/\w+) (\{.*)$", output, re.MULTILINE)
    assert len(fused) == 4
    for key, record in fused:  # a key comes twice if the vendors' reports fell into two commits
        assert json.loads(record)["value"] == expected[key]
    assert re.search(r"Sources of temperature.*acme.*SFO / temperature.*borealis +14.2 ", output, re.DOTALL)
