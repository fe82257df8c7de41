"""The checks of a distance."""

from collections.abc import Callable

import numpy as np

from recocluster.errors import ItemError
from recocluster.points import put
from recocluster.search import NeighbourGraph
from recocluster.testing.trial import Trial, close, require, require_array, require_storable, same


def distances_are_valid(trial: Trial) -> None:
    """`pairs` gives a float64 for each pair, and for none; never NaN or less than 0."""
    for rows in (trial.rows, trial.rows[:0]):
        found = trial.distance.pairs(trial.points, rows, trial.points, rows[::-1])
        require_array(found, len(rows), "f", "the result of pairs")
        require(found.dtype == np.float64, f"pairs gives {found.dtype}, not float64")
    _require_all(trial.matrix >= 0, trial, "are at")


def zero_to_itself(trial: Trial) -> None:
    """An item is at distance 0 from itself."""
    apart = ~np.eye(len(trial.rows), dtype=bool)
    _require_all(apart | (np.abs(trial.matrix) <= 1e-6), trial, "are one item, but at")


def symmetric(trial: Trial) -> None:
    """The distance from a to b is that from b to a."""
    alike = np.isclose(trial.matrix, trial.matrix.T, rtol=1e-6, atol=1e-9, equal_nan=True)
    _require_all(alike, trial, "differ from their reverse, at")


def triangle_inequality(trial: Trial) -> None:
    """If it declares itself a `metric`, no detour is shorter than the direct way."""
    for via in trial.rows if trial.distance.metric else ():
        detour = trial.matrix[:, via, None] + trial.matrix[via]
        short = trial.matrix <= detour * (1 + 1e-6) + 1e-9
        _require_all(short, trial, f"are nearer by way of item {via} than their")


def matrix_equals_pairs(trial: Trial) -> None:
    """`matrix` gives what `pairs` gives."""
    found = trial.distance.matrix(trial.points[trial.rows[3:10]], trial.points)
    require(close(found, trial.matrix[3:10]), "matrix and pairs disagree")


def batches_do_not_matter(trial: Trial) -> None:
    """An item is encoded alike by itself and among others, and such points can share a table."""
    table = None
    for part in (slice(1, 2), slice(4, None), slice(0, 1), slice(2, 4)):
        points = trial.distance.encode(trial.items[part])
        require(len(points) == len(trial.rows[part]), "encode does not give a point for each item")
        table = put(table, trial.rows[part], points)
    i, j = np.indices(trial.matrix.shape).reshape(2, -1)
    found = trial.distance.pairs(table, i, trial.points, j)
    require(close(found, trial.matrix.ravel()), "distances depend on how items were batched")


def fit_repeats(trial: Trial) -> None:
    """`fit` gives plain arrays, the same each time, from which alone the distance is restored."""
    state = trial.unfitted.fit(trial.items)
    require(trial.distance.fitted or not state, "it has a fit, but `fitted` is false")
    require_storable(state)
    first = trial.distance.state
    repeated = state.keys() == first.keys() and all(same(state[key], first[key]) for key in state)
    require(repeated, "two fits of the same items differ")
    restored = trial.distance.with_state({key: array.copy() for key, array in state.items()})
    found = restored.matrix(restored.encode(trial.items), trial.points)
    require(close(found, trial.matrix), "restored from its state, it gives other distances")


def bad_items_are_named(trial: Trial) -> None:
    """`encode` accepts a strange item, or raises `ItemError` with its position."""
    if isinstance(trial.items, np.ndarray):
        batches = [trial.items[:4].copy(), trial.items[:4].copy()]
        batches[0][2], batches[1][2] = 0, -1e6  # the model itself refuses NaN and infinity
    else:
        strange = (None, 1.5, "", [[None]], {"a": {"b": None}})
        batches = [[*trial.items[:2], item, trial.items[3]] for item in strange]  # type: ignore[misc]
    for batch in batches:
        try:
            trial.distance.encode(batch)
        except ItemError as error:
            require(error.position == 2, f"item 2 is bad, but it blamed {error}")


def index_agrees_with_a_scan(trial: Trial) -> None:
    """After rows come, go and return, `within` is exact and `nearest` nearly so."""
    rows, points = trial.rows, trial.points
    graph = NeighbourGraph.of(trial.distance, points[rows[:5]])
    graph.insert(rows[5:], points[rows[5:]])
    graph.remove(rows[::4])
    graph.insert(rows[::8], points[rows[::8]])
    matrix = np.where(graph.alive[rows], trial.matrix, np.inf)
    found = np.zeros(matrix.shape, bool)
    for links in graph.within(points, trial.radius):
        found[links.queries, links.rows] = True
    require(same(found, matrix <= trial.radius), "within does not give the pairs in the radius")
    nearest = graph.nearest(points, 3)
    true = np.where(nearest.rows < 0, np.inf, np.take_along_axis(matrix, nearest.rows, 1))
    require(close(nearest.distances, true), "nearest gives removed rows, or wrong distances")
    recall = np.mean(true <= np.sort(matrix)[:, 2:3] * (1 + 1e-5) + 1e-6)
    require(recall >= 0.9, f"nearest finds only {recall:.0%} of the true neighbours")


def extras_are_well_formed(trial: Trial) -> None:
    """`coordinates` gives a row of floats for each point, and `describe` a string; or None."""
    rows = trial.distance.coordinates(trial.points)
    if rows is not None:
        shaped = rows.ndim == 2 and len(rows) == len(trial.rows) and rows.dtype.kind == "f"
        require(shaped and not np.isinf(rows).any(), "coordinates are not a row for each point")
    for members in (trial.items[:1], trial.items[::3]):
        require(isinstance(trial.distance.describe(members), str | None), "describe gives no text")


def _require_all(holds: np.ndarray, trial: Trial, fault: str) -> None:
    for i, j in np.argwhere(~holds)[:1]:
        require(False, f"items {i} and {j} {fault} {trial.matrix[i, j]}")


CHECKS: list[Callable[[Trial], None]] = [
    distances_are_valid,
    zero_to_itself,
    symmetric,
    triangle_inequality,
    matrix_equals_pairs,
    batches_do_not_matter,
    fit_repeats,
    bad_items_are_named,
    index_agrees_with_a_scan,
    extras_are_well_formed,
]
