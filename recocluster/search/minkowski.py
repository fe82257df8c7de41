"""Distances that grow with a Minkowski distance between encoded rows, and so share two indexes."""

import reprlib
from typing import Any, ClassVar

import numpy as np

from recocluster.components import Distance, Items
from recocluster.errors import ItemError
from recocluster.kernels import parallel, spans
from recocluster.points import Array
from recocluster.search import gaps
from recocluster.search.cells import CellIndex
from recocluster.search.index import Index
from recocluster.search.kdtree import KdTreeIndex

LARGEST_VALUE = 1e150  # its square is still a float64
NARROW = 8  # the widest vectors that a kd-tree suits
SHARE = 1 << 21  # cells of work that are worth a thread


def as_vectors(items: Items) -> Array:
    """Items as a contiguous float32 or float64 matrix of finite numbers, copied only if need be."""
    if not (isinstance(items, np.ndarray) and items.ndim == 2 and items.dtype.kind in "fiub"):
        items = _stacked(items)
    rows = np.ascontiguousarray(items, np.float32 if items.dtype == np.float32 else np.float64)
    if not len(rows):
        return rows
    if not rows.shape[1]:
        raise ItemError(0, "the vector is empty")
    if not -LARGEST_VALUE <= float(rows.min()) <= float(rows.max()) <= LARGEST_VALUE:
        position, column = np.argwhere(~(np.abs(rows) <= np.float64(LARGEST_VALUE)))[0]
        value = rows[position, column]
        what = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else "beyond 1e150"
        raise ItemError(position, f"the value at index {column} is {what}")
    return rows


def _stacked(items: Items) -> Array:
    rows: list[Array] = []
    for position, item in enumerate(items):
        try:
            row = np.asarray(item)
        except ValueError:  # nested lists of unequal lengths
            row = np.empty(())
        if row.ndim != 1 or row.dtype.kind not in "fiub":
            raise ItemError(position, f"expected a vector of numbers, got {reprlib.repr(item)}")
        if rows and len(row) != len(rows[0]):
            raise ItemError(position, f"has {len(row)} values, where others have {len(rows[0])}")
        rows.append(row)
    return np.array(rows) if rows else np.empty((0, 0))


class Minkowski(Distance):
    """A subclass sets `geometry`, and may map its items to other rows in `encode`."""

    SUM: ClassVar[int] = gaps.SUM
    SQUARES: ClassVar[int] = gaps.SQUARES
    LARGEST: ClassVar[int] = gaps.LARGEST
    LINE: ClassVar[int] = gaps.LINE
    ROOT: ClassVar[int] = gaps.ROOT
    ARC: ClassVar[int] = gaps.ARC

    geometry: ClassVar[gaps.Geometry]

    def encode(self, items: Items) -> Array:
        return as_vectors(items)

    def pairs(self, a: Array, rows_a: Array, b: Array, rows_b: Array) -> Array:
        _check_widths(a, b)
        rows_a, rows_b = (np.ascontiguousarray(rows, np.int64) for rows in (rows_a, rows_b))
        out = np.empty(len(rows_a))
        parallel(
            lambda part: gaps.measure(self.geometry, a, rows_a[part], b, rows_b[part], out[part]),
            spans(len(out), SHARE // (a.shape[1] + 16)),
        )
        return out

    def matrix(self, a: Array, b: Array) -> Array:
        _check_widths(a, b)
        out = np.empty((len(a), len(b)))
        parallel(
            lambda part: gaps.measure_all(self.geometry, a[part], b, out[part]),
            spans(len(a), SHARE // (b.size + 1)),
        )
        return out

    def index(self, points: Any) -> Index:
        return KdTreeIndex(self) if points.shape[1] <= NARROW else CellIndex(self)

    def coordinates(self, points: Array) -> Array:
        return points


def _check_widths(a: Array, b: Array) -> None:
    if len(a) and len(b) and a.shape[1] != b.shape[1]:
        raise ItemError(0, f"has {a.shape[1]} values, where others have {b.shape[1]}")
