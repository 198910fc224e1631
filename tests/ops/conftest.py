import os
import shutil
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def program():
    """Finds an outside program. Without it a test is skipped, but not in CI."""

    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")
        return path

    return find


@pytest.fixture(scope="session")
def streamfuse():
    """Runs a command to its end. Settings go through the environment."""

    def run(*arguments, **settings):
        own = {f"STREAMFUSE_{key.upper()}": str(value) for key, value in settings.items()}
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("STREAMFUSE_")}
        command = [sys.executable, "-m", "streamfuse", *map(str, arguments)]
        return subprocess.run(command, env=inherited | own, capture_output=True, text=True, timeout=180)

    return run
