"""Cosine and weighted Jaccard distances between sparse rows, from what two rows share.

Every path adds up in ascending key order, so that all give the same bits.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from recocluster.kernels import kernel, parallel, spans
from recocluster.points import Array, Ragged
from recocluster.search.postings import Postings, hash_table, lists_of, slot_of

Measure: TypeAlias = Literal["cosine", "jaccard"]


class Rows(NamedTuple):
    """A `Ragged` as kernels take it."""

    starts: Array
    stops: Array
    keys: Array
    values: Array
    sizes: Array  # the Euclidean length for cosine, the sum for Jaccard

    @classmethod
    def of(cls, points: Ragged, jaccard: bool) -> "Rows":
        starts, stops = np.ascontiguousarray(points.starts), np.ascontiguousarray(points.stops)
        sizes = _sizes(starts, stops, points.values, jaccard)
        return cls(starts, stops, points.keys, points.values, sizes)


def sparse_pairs(a: Ragged, rows_a: Array, b: Ragged, rows_b: Array, measure: Measure) -> Array:
    """The distance from `a[rows_a[i]]` to `b[rows_b[i]]`. Rows that share no key are at 1."""
    jaccard, found = measure == "jaccard", np.empty(len(rows_a))

    def job(part: slice) -> None:
        left, right = Rows.of(a[rows_a[part]], jaccard), Rows.of(b[rows_b[part]], jaccard)
        _pairs(left, right, jaccard, found[part])

    parallel(job, spans(len(found), 16384))
    return found


def sparse_matrix(a: Ragged, b: Ragged, measure: Measure) -> Array:
    """The distances from each row of `a` to each of `b`."""
    if len(a) < len(b):  # posting lists cost more to make than to read
        return np.ascontiguousarray(sparse_matrix(b, a, measure).T)
    jaccard, found = measure == "jaccard", np.zeros((len(a), len(b)))
    postings, sizes = Postings.empty().entered(np.arange(len(b)), b), Rows.of(b, jaccard).sizes
    parallel(
        lambda part: _matrix(postings, sizes, Rows.of(a[part], jaccard), jaccard, found[part]),
        spans(len(a), max(256, 2**18 // max(1, len(b)))),
    )
    return found


@kernel
def share(x: float, y: float, jaccard: bool) -> float:
    """What one common key adds."""
    return np.float64(min(x, y)) if jaccard else np.float64(x) * np.float64(y)


@kernel
def distance_of(shared: float, size_a: float, size_b: float, jaccard: bool) -> float:
    if shared == 0:
        return 1.0
    distance = 1 - shared / (size_a + size_b - shared if jaccard else size_a * size_b)
    return distance if distance > 1e-12 else 0.0


@kernel
def shared_with(
    table: Array, keys: Array, values: Array, rows: Rows, row: int, jaccard: bool
) -> float:
    """What a row shares with a query, whose keys are in a hash table."""
    shared = 0.0
    for cell in range(rows.starts[row], rows.stops[row]):
        at = table[slot_of(table, keys, rows.keys[cell])]
        if at >= 0:
            shared += share(values[at], rows.values[cell], jaccard)
    return shared


@kernel
def _sizes(starts: Array, stops: Array, values: Array, jaccard: bool) -> Array:
    sizes = np.zeros(len(starts))
    for row in range(len(starts)):
        total = 0.0
        for value in values[starts[row] : stops[row]]:
            total += share(value, value, jaccard)
        sizes[row] = total if jaccard else np.sqrt(total)
    return sizes


@kernel
def _pairs(a: Rows, b: Rows, jaccard: bool, found: Array) -> None:
    table = hash_table(a.keys[:0], 0)
    for i in range(len(found)):
        keys, values = a.keys[a.starts[i] : a.stops[i]], a.values[a.starts[i] : a.stops[i]]
        if i == 0 or a.starts[i] != a.starts[i - 1] or a.stops[i] != a.stops[i - 1]:
            table = hash_table(keys, 8 * len(keys))
        shared = shared_with(table, keys, values, b, i, jaccard)
        found[i] = distance_of(shared, a.sizes[i], b.sizes[i], jaccard)


@kernel
def _matrix(postings: Postings, sizes: Array, a: Rows, jaccard: bool, found: Array) -> None:
    for i in range(len(found)):
        line = found[i]
        starts, lengths = lists_of(postings, a.keys[a.starts[i] : a.stops[i]])
        for at in range(len(starts)):
            value = a.values[a.starts[i] + at]
            for cell in range(starts[at], starts[at] + lengths[at]):
                line[postings.rows[cell]] += share(value, postings.values[cell], jaccard)
        for j in range(len(line)):
            line[j] = distance_of(line[j], a.sizes[i], sizes[j], jaccard)
