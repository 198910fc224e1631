import logging
import os

import pytest

# Before numba is imported, and inherited by the daemons that tests start.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")


@pytest.fixture(autouse=True)
def _own_log_handlers():
    """A command's handler writes to its test's stderr, which is closed afterwards."""
    handlers = logging.root.handlers.copy()
    yield
    logging.root.handlers[:] = handlers
