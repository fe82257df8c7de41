import subprocess
import sys

import numba
import numpy as np
import pytest

from recocluster.callables import FunctionDistance, distance_from
from recocluster.errors import PluginError


def length_gap(a, b):
    return abs(len(a) - len(b))


@numba.njit
def first_gap(a, b):
    if a[0] == 7:
        raise ValueError("seven")
    return abs(a[0] - b[0]) if a[0] != 8 else -1.0


def matrix(kind, items):
    points = kind().encode(items)
    return kind().matrix(points, points).tolist()


def test_a_plain_function():
    kind = distance_from(length_gap, metric=True)
    assert (kind.name, kind.metric, kind.function) == ("length_gap", True, length_gap)
    assert not kind.takes_vectors and distance_from(first_gap).takes_vectors
    assert matrix(kind, ["a", [1, 2, 3]]) == [[0, 2], [2, 0]]


def test_a_subclass():
    class Lengths(FunctionDistance):
        name = "lengths"
        function = length_gap

    assert matrix(Lengths, ["a", "ab"]) == [[0, 1], [1, 0]]


def test_a_jitted_function():
    assert matrix(distance_from(first_gap), [[1.0, 0], [4.0, 0]]) == [[0, 3], [3, 0]]


@pytest.mark.parametrize(
    ("function", "items", "message"),
    [
        (length_gap, ["a", 5], "'length_gap' raised TypeError.* for 'a' and 5"),
        (lambda a, b: np.nan, ["a"], "returned nan.* for 'a' and 'a'"),
        (lambda a, b: None, ["a"], "returned None"),
        (lambda a, b: "far", ["a" * 999], r"returned 'far'.* for 'a+\.\.\.a+' and"),
        (
            first_gap,
            [[1.0], [7.0]],
            r"'first_gap' raised ValueError: seven for \[7.0\] and \[1.0\]",
        ),
        (first_gap, [[8.0]], "returned -1.0"),
    ],
)
def test_a_failure_names_the_function_and_the_items(function, items, message):
    with pytest.raises(PluginError, match=message):
        matrix(distance_from(function), items)


def test_importing_leaves_numba_out():
    code = "import sys, recocluster.callables; assert 'numba' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
