"""Kernels on gaps. A gap is the sum, the sum of squares or the largest of two rows' differences."""

import math
from typing import TypeAlias

import numpy as np

from recocluster.kernels import inlined, kernel
from recocluster.points import Array
from recocluster.search.lists import offer

SUM, SQUARES, LARGEST = range(3)  # norms
LINE, ROOT, ARC = range(3)  # curves from a gap to a distance

Geometry: TypeAlias = tuple[int, int, float]  # a norm, a curve and a factor


@inlined
def gap(norm: int, a: Array, i: int, b: Array, j: int) -> float:
    total = 0.0
    if norm == SQUARES:
        for axis in range(a.shape[1]):
            step = np.float64(a[i, axis]) - b[j, axis]
            total += step * step
    elif norm == SUM:
        for axis in range(a.shape[1]):
            total += abs(np.float64(a[i, axis]) - b[j, axis])
    else:
        for axis in range(a.shape[1]):
            step = abs(np.float64(a[i, axis]) - b[j, axis])
            total = step if step > total else total
    return total


@inlined
def to_distance(geometry: Geometry, gap: float) -> float:
    _, curve, factor = geometry
    if curve == LINE or gap == np.inf:
        return factor * gap
    if curve == ROOT:
        return factor * math.sqrt(gap)
    return factor * 2 * math.asin(math.sqrt(gap) / 2 if gap < 4 else 1.0)


@inlined
def to_gap(geometry: Geometry, distance: float) -> float:
    """The inverse of `to_distance`, rounded up so that it is safe to prune by."""
    _, curve, factor = geometry
    length = distance / factor * (1 + 1e-12)
    if curve == LINE:
        return length
    if curve == ROOT:
        return length * length
    chord = 2 * math.sin(length / 2) if length < 3.14 else np.inf
    return chord * chord


@kernel
def measure(
    geometry: Geometry, a: Array, rows_a: Array, b: Array, rows_b: Array, out: Array
) -> None:
    for i in range(len(out)):
        out[i] = to_distance(geometry, gap(geometry[0], a, rows_a[i], b, rows_b[i]))


@kernel
def measure_all(geometry: Geometry, a: Array, b: Array, out: Array) -> None:
    for i in range(len(a)):
        for j in range(len(b)):
            out[i, j] = to_distance(geometry, gap(geometry[0], a, i, b, j))


@inlined
def push(rows: Array, gaps: Array, i: int, row: int, gap: float) -> None:
    """Put a row in list i, which does not hold it and ends in a wider gap."""
    at = np.uint64(rows.shape[1] - 1)
    while at and gaps[i, at - np.uint64(1)] > gap:
        before = at - np.uint64(1)
        rows[i, at], gaps[i, at] = rows[i, before], gaps[i, before]
        at = before
    rows[i, at], gaps[i, at] = row, gap


@kernel
def merge(
    geometry: Geometry, neighbours: Array, distances: Array, owners: Array, rows: Array, gaps: Array
) -> None:
    """Enter lists of gaps in their owners' lists of distances."""
    for i in range(len(owners)):
        owner = owners[i]
        empty = neighbours[owner, 0] < 0
        for column in range(rows.shape[1]):
            distance = to_distance(geometry, gaps[i, column])
            if empty:
                neighbours[owner, column], distances[owner, column] = rows[i, column], distance
            else:
                offer(neighbours, distances, owner, rows[i, column], distance)
