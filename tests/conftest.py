import os

# Before numba is imported, and inherited by the daemons that tests start.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
