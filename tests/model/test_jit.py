"""What `model/jit.py` asks of numba's internals. A new numba that breaks it fails here."""

import subprocess
import sys

import numba
import numpy as np
import pytest

from streamfuse.model import jit

LOAD = """
import sys
import numpy as np
from streamfuse.model.centre import weighted_choices
print(weighted_choices(np.array([[1.0, 2.0, 9.0]]), np.ones((1, 3)), False)[0])
print(len(weighted_choices.stats.cache_hits), "numba.np.linalg" in sys.modules)
"""


@jit.kernel
def first(used, unused):
    return used[0]


def test_a_kernel_is_built_only_as_a_private_part_of_its_entry():
    @jit.kernel
    def first(used, unused):
        return used[0]

    namespace = {"first": first}  # a function without a file is never cached, so it is really compiled
    exec("def call(used, unused): return first(used, unused) + 1", namespace)
    entry = jit.entry(namespace["call"])
    assert entry(np.ones(1), np.ones(1)) == 2
    library = entry.overloads[entry.signatures[0]].library
    assert not [each.name for each in library.get_defined_functions() if "first" in each.name]
    assert [each.library.get_pointer_to_function("any") for each in first.overloads.values()] == [0]


def test_a_kernel_can_be_called_from_python_and_counts_no_references():
    assert first(np.full(1, 5.0), None) == 5
    allocating = jit.kernel(lambda: np.zeros(1)[0])
    with pytest.raises(numba.core.errors.NumbaError, match="NRT"):
        numba.njit(lambda: allocating())()


def test_an_entry_is_cached_outside_the_package_and_loads_without_the_compiler():
    for _ in range(2):
        printed = subprocess.run(
            [sys.executable, "-c", LOAD], capture_output=True, text=True, check=True
        ).stdout
    assert printed.split() == ["2.0", "1", "False"]
    assert list(jit.cache_folder().glob("*weighted_choices*.nbc"))
    assert not list(jit.PACKAGE.rglob("*.nbc"))
