"""The command line. A command imports what it needs when it runs, which keeps `--help` quick."""

from streamfuse.cli.app import main

__all__ = ["main"]
