import numpy as np
import pytest
from scipy.spatial.distance import cdist

from recocluster.plugin import ItemError, component

REFERENCES = {
    "euclidean": "euclidean",
    "manhattan": "cityblock",
    "chebyshev": "chebyshev",
    "cosine": "cosine",
}


def matrix(name, items):
    distance = component("distance", name)
    points = distance.encode(items)
    return distance.matrix(points, points)


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_matches_scipy_at_any_scale(name, scale, dtype):
    x = (np.random.default_rng(0).normal(size=(30, 37)) * scale).astype(dtype)
    found, apart = matrix(name, x), ~np.eye(30, dtype=bool)
    np.testing.assert_allclose(found[apart], cdist(x, x, REFERENCES[name])[apart], rtol=1e-6)
    assert not found.diagonal().any()
    distance = component("distance", name)
    points, (i, j) = distance.encode(x), np.nonzero(apart)
    assert np.array_equal(distance.pairs(points, i, points, j), found[apart])


def test_whole_numbers_are_exact_under_an_offset():
    x = np.array([[0, 0], [3, 4]], "f4") + 1e6
    assert [matrix(n, x)[0, 1] for n in ("euclidean", "manhattan", "chebyshev")] == [5, 7, 4]


def test_haversine_gives_kilometres():
    found = matrix("haversine", [[0, 0], [90, 0], [90, 77], [0, 180], [0, -180], [0, 1e-7]])
    quarter = np.pi / 2 * 6371.0088
    np.testing.assert_allclose(found[0, [1, 3, 5]], [quarter, 2 * quarter, quarter / 9e8])
    assert found[1, 2] == found[3, 4] == 0


def test_encoding_keeps_the_array():
    for dtype in ("f4", "f8"):
        x = np.ones((3, 2), dtype)
        assert component("distance", "euclidean").encode(x) is x


@pytest.mark.parametrize(
    ("name", "bad", "cause"),
    [
        ("euclidean", [1, np.nan], "NaN"),
        ("euclidean", [-np.inf, 1], "infinite"),
        ("euclidean", [1e200, 1], "beyond"),
        ("euclidean", "text", "expected a vector"),
        ("euclidean", [1, None], "expected a vector"),
        ("euclidean", [1, [2, 3]], "expected a vector"),
        ("euclidean", [1, 2, 3], "has 3 values"),
        ("cosine", [0, 0], "zero vector"),
        ("haversine", [91, 0], "latitude 91"),
        ("haversine", [0, -181], "longitude -181"),
    ],
)
def test_a_bad_item_is_named(name, bad, cause):
    with pytest.raises(ItemError, match=cause) as caught:
        component("distance", name).encode([[1, 2], bad])
    assert caught.value.position == 1
