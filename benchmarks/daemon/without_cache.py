"""The daemon, but it finds no cache in its pages, as after a change to the engine's records."""

from streamfuse.cli import main
from streamfuse.state.evidence import Page

read = Page.read
Page.read = lambda document: read(document | {"layout": "another", "cache": None})
main()
