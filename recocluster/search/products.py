"""Kernels that compare blocks of wide vectors.

Float32 products of centred rows give a floor under each gap. Only pairs whose floor is low enough
are measured exactly, so rounding never changes a result.
"""

import functools
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from recocluster.kernels import inlined, kernel
from recocluster.points import Array
from recocluster.search.gaps import SQUARES, SUM, Geometry, gap, push, to_distance, to_gap
from recocluster.search.lists import offer

ASKED, STORED = 128, 512  # the most rows on each side of one product
FEW = 3  # below this many queries, measuring costs less than packing for a product


class Cells(NamedTuple):
    """Cell c holds `members[starts[c]:][:counts[c]]`, and has room up to `starts[c + 1]`."""

    centres: Array
    radii: Array  # the widest gap from each centre to a member
    starts: Array
    counts: Array
    members: Array
    unit: float  # brings typical differences near 1, in the middle of float32's range


_lock = threading.Lock()
_limits: list[Any] = []


@functools.cache
def _blas() -> Any:
    import scipy.linalg.cython_blas  # noqa: F401  (the library behind numba's products)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """One BLAS thread for each of ours. The last caller to leave restores the setting."""
    with _lock:
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()


@kernel
def _pack(
    norm: int, points: Array, rows: Array, centre: Array, unit: float, side: int, out: Array
) -> None:
    """Centre rows, and append what turns a product of side 0 and side 1 into a floor."""
    width = points.shape[1]
    rounding = (width + 10) * 1.3e-7  # twice float32's, for each term of the sum
    factor = -2 * unit if norm == SQUARES and side else unit
    for i in range(len(rows)):
        row, size = rows[i], 0.0
        for axis in range(width):
            step = (points[row, axis] - centre[axis]) * factor
            out[i, axis] = step
            size += step * step
        if not size < 1e30:  # would overflow: let every pair through
            for axis in range(width):
                out[i, axis] = 0.0
            size = -1e36
        elif norm == SQUARES:
            size *= (1 - rounding) * (0.25 if side else 1.0)
        else:
            size = -rounding * math.sqrt(size * width if norm == SUM else size)
        out[i, width + side], out[i, width + 1 - side] = size - 1e-30, 1.0


@kernel
def _floors(norm: int, left: Array, right: Array, space: Array) -> Array:
    floors = space[: len(left) * len(right)].reshape(len(left), len(right))
    if norm == SQUARES:
        return np.dot(left, right.T, floors)
    width = left.shape[1] - 2
    # Positive floats order as their bits do, and a maximum of integers becomes vector code.
    for i in range(len(left)):
        for j in range(len(right)):
            total, bits = np.float32(0), np.int32(0)
            if norm == SUM:
                for axis in range(width):
                    total += abs(left[i, axis] - right[j, axis])
            else:
                for axis in range(width):
                    step = np.float32(abs(left[i, axis] - right[j, axis])).view(np.int32)
                    bits = step if step > bits else bits
                total = np.int32(bits).view(np.float32)
            floors[i, j] = total + left[i, width] + right[j, width + 1]
    return floors


@kernel
def _scratch(width: int, asked: int, stored: int) -> tuple[Array, Array, Array]:
    left = np.empty((asked, width + 2), np.float32)
    return left, np.empty((stored, width + 2), np.float32), np.empty(asked * stored, np.float32)


@inlined
def _below(floors: Array, i: int, limit: Any) -> int:
    count, bar = np.int32(0), np.float32(limit)
    for j in range(floors.shape[1]):
        count = np.int32(count + (floors[i, j] < bar))
    return int(count)


@inlined
def _between(floors: Array, i: int, low: Any, high: Any, slots: Array) -> int:
    """List the columns whose floor is from `low` to under `high`, testing 32 at a stroke."""
    count, whole = np.uint64(0), floors.shape[1] // 32 * 32
    for first in range(0, whole, 32):
        bits = np.uint32(0)
        for j in range(32):
            value = floors[i, np.uint64(first + j)]
            bits = np.uint32(bits | np.uint32((value < high) & (value >= low)) << np.uint32(j))
        while bits:
            rest = np.uint32(bits & (bits - np.uint32(1)))
            slots[count] = first + (np.float32(bits ^ rest).view(np.int32) >> 23) - 127  # its log2
            count, bits = count + np.uint64(1), rest
    for j in range(whole, floors.shape[1]):
        slots[count] = j
        count += np.uint64((floors[i, j] < high) & (floors[i, j] >= low))
    return np.int64(count)  # type: ignore[return-value]


@kernel
def route(
    norm: int, centres: Array, unit: float, queries: Array, rows: Array, slack: float, out: Array
) -> None:
    """Each query's cells, nearest first and ended by -1.

    They are those whose gap exceeds the least by at most `slack` times the second least.
    """
    count, width = centres.shape
    packing = len(rows) >= FEW
    left, right, space = _scratch(width, ASKED if packing else 1, count)
    middle, floors = np.zeros(width), space[:count].reshape(1, count)
    if packing:
        for cell in range(count):
            for axis in range(width):
                middle[axis] += centres[cell, axis] / count
        _pack(norm, centres, np.arange(count), middle, unit, 1, right)
    bits = space.view(np.int32).reshape(-1, count)
    gaps, kept = np.empty(count), np.empty((1, out.shape[1]))
    best = np.empty((1, out.shape[1]), np.int32)
    for i in range(len(rows)):
        at = i % ASKED if packing else 0
        if packing and not at:
            asked = rows[i : i + ASKED]
            _pack(norm, queries, asked, middle, unit, 0, left)
            floors = _floors(norm, left[: len(asked)], right, space)
        least, second = _two_least(bits, at)
        # Floors will do unless the query is far from the middle, beside its gaps.
        noise = abs(left[at, width]) * ((width + 10) * 1e-5 if norm == SQUARES else 40.0)
        if not (packing and second > noise):
            small = 1e300
            for cell in range(count):
                gaps[cell] = gap(norm, queries, rows[i], centres, cell)
                small = gaps[cell] if 1e-300 < gaps[cell] < small else small
            for cell in range(count):
                floors[at, cell] = gaps[cell] / small if gaps[cell] < small * 1e30 else 1e30
            least, second = _two_least(bits, at)
        for column in range(out.shape[1]):
            best[0, column], kept[0, column] = -1, np.inf
        limit = np.float32(least + slack * second)
        for first in range(0, count, 32):
            passing = np.int32(first + 32 > count)
            if not passing:
                for cell in range(32):
                    passing = np.int32(passing | (floors[at, np.uint64(first + cell)] <= limit))
            for cell in range(first, min(first + 32, count) if passing else first):
                value = np.float64(floors[at, cell])
                if value <= limit and value < kept[0, -1]:
                    push(best, kept, 0, np.int32(cell), value)  # type: ignore[arg-type]
        for column in range(out.shape[1]):
            out[i, column] = best[0, column]


@inlined
def _two_least(bits: Array, i: int) -> tuple[float, float]:
    """The two least floats of a row, compared as integers; those below zero count as zero."""
    least = second = np.int32(0x7F000000)
    ties = np.int32(0)
    for j in range(bits.shape[1]):
        least = bits[i, j] if bits[i, j] < least else least
    least = least if least > 0 else np.int32(0)
    for j in range(bits.shape[1]):
        value = bits[i, j] if bits[i, j] > least else np.int32(0x7F000000)
        second = value if value < second else second
        ties = np.int32(ties + (bits[i, j] <= least))
    second = least if ties > 1 else second
    return np.int32(least).view(np.float32), np.int32(second).view(np.float32)  # type: ignore[return-value]


@kernel
def _visitors(routes: Array, count: int, lane: int, lanes: int) -> tuple[Array, Array]:
    """The queries of each of a lane's cells: first for home cells, then from `count` for others.

    Home cells go first where one lane has them all, since they tighten a list the most.
    """
    ends = np.zeros(2 * count + 2, np.int64)
    visitors = np.empty(0, np.int64)
    for filling in range(2):
        for i in range(len(routes)):
            for column in range(routes.shape[1]):
                cell = routes[i, column]
                if cell < 0:
                    break
                if lanes == 1 or cell % lanes == lane:
                    key = cell + (count if column or lanes > 1 else 0)
                    if filling:
                        visitors[ends[key + 1]] = i
                    ends[key + 2 - filling] += 1
        if not filling:
            for key in range(1, len(ends)):
                ends[key] += ends[key - 1]
            visitors = np.empty(ends[-1], np.int64)
    return ends, visitors


@inlined
def _first_bar(floors: Array, i: int, bound: float, k: int) -> float:
    """A limit under `bound` that little more than k floors pass, found by bisection."""
    low, high = 0.0, bound
    if high > 1e30:
        total = np.float32(0)
        for j in range(floors.shape[1]):
            total += floors[i, j]
        high = 1.5 * total / floors.shape[1]
    for _ in range(8):
        middle = (low + high) / 2
        count = _below(floors, i, middle)
        low, high = (middle, high) if count <= k else (low, middle)
        if k < count <= k + k // 4 + 1:
            break
    return high


@kernel
def sweep(
    cells: Cells,
    geometry: Geometry,
    points: Array,
    allowed: Array,
    queries: Array,
    rows: Array,
    routes: Array,
    lane: tuple[int, int],
    roles: tuple[bool, bool],
    lists: tuple[Array, Array],
    found: tuple[Array, Array],
) -> None:
    """Fill `found` with rows and gaps for `queries[rows]`, from one of several lanes of cells.

    `roles`: whether queries are stored rows, and whether to enter them in the graph's `lists`.
    """
    centres, _, starts, counts, members, unit = cells
    (neighbours, distances), (best, gaps), (stored, mutual) = lists, found, roles
    norm, k = geometry[0], best.shape[1]
    scale = (unit * unit if norm == SQUARES else unit) * (1 + 1e-6)
    ends, visitors = _visitors(routes, len(counts), lane[0], lane[1])
    left, right, space = _scratch(points.shape[1], ASKED, STORED)
    others, asked = np.empty(STORED, np.int64), np.empty(ASKED, np.int64)
    reaches, slots = np.zeros(STORED, np.float32), np.empty(STORED + 1, np.uint32)
    for key in range(2 * len(counts)):
        cell, waiting = key % len(counts), ends[key + 1] - ends[key]
        at, stop = starts[cell], starts[cell] + counts[cell]
        while waiting and at < stop:
            size = 0
            while at < stop and size < STORED:
                others[size] = members[at]
                size += allowed[members[at]]
                at += 1
            for j in range(size if mutual else 0):
                reach = distances[others[j], -1]  # a short list is about to have its own search
                reaches[j] = to_gap(geometry, reach) * scale + 1e-35 if reach < np.inf else -np.inf
            if waiting >= FEW:
                _pack(norm, points, others[:size], centres[cell], unit, 1, right)
            for first in range(ends[key], ends[key + 1] if size else 0, ASKED):
                block = visitors[first : min(first + ASKED, ends[key + 1])]
                if waiting >= FEW:
                    for i in range(len(block)):
                        asked[i] = rows[block[i]]
                    _pack(norm, queries, asked[: len(block)], centres[cell], unit, 0, left)
                    floors = _floors(norm, left[: len(block)], right[:size], space)
                else:
                    floors = space[: len(block) * size].reshape(len(block), size)
                    for i in range(len(block)):
                        for j in range(size):
                            value = gap(norm, queries, rows[block[i]], points, others[j]) * scale
                            floors[i, j] = value * 0.99999 - 1e-30 if value < 1e30 else 1e30
                for i in range(len(block)):
                    query = block[i]
                    row, done = rows[query], np.float32(-np.inf)
                    for step in range(3 if mutual else 2):
                        bound, count = gaps[query, -1] * scale, 0
                        if step == 2:
                            for j in range(size):
                                count += floors[i, j] < reaches[j]
                            if not count:
                                break
                            count = 0
                            for j in range(size):
                                slots[count] = j
                                count += floors[i, j] < reaches[j]
                        elif done < np.float32(bound) and bound > 0:
                            passing = _below(floors, i, bound)
                            if step == 0 and passing > k + k // 2:
                                bound = _first_bar(floors, i, bound, k)
                            elif passing <= (_below(floors, i, done) if step else 0):
                                done = np.float32(np.inf)
                                continue
                            count = _between(floors, i, done, np.float32(bound), slots)
                            done = np.float32(bound)
                        for slot in range(count):
                            other = others[slots[slot]]
                            if stored and other == row:
                                continue
                            value = gap(norm, queries, row, points, other)
                            if step == 2:
                                distance = to_distance(geometry, value)
                                offer(neighbours, distances, other, np.int32(row), distance)  # type: ignore[arg-type]
                            elif value < gaps[query, -1]:
                                push(best, gaps, query, np.int32(other), value)  # type: ignore[arg-type]


@kernel
def within(
    cells: Cells,
    norm: int,
    points: Array,
    queries: Array,
    limit: float,
    tiles: Array,
    enough: int,
    pairs: Array,
) -> tuple[int, int]:
    """Write the pairs that may lie within a gap, from tiles of (cell, first member, last + 1).

    Stops at `enough`. Returns how many pairs were written and how many tiles were read.
    """
    centres, radii, _, _, members, unit = cells
    bar = np.float32(limit * (unit * unit if norm == SQUARES else unit) * (1 + 1e-6))
    left, right, space = _scratch(points.shape[1], ASKED, STORED)
    asked, count = np.empty(len(queries), np.int64), 0
    for tile in range(len(tiles)):
        if count >= enough:
            return count, tile
        cell, waiting = tiles[tile, 0], 0
        others = members[tiles[tile, 1] : tiles[tile, 2]]
        far = radii[cell] + limit  # the triangle inequality
        far += 2 * math.sqrt(radii[cell]) * math.sqrt(limit) if norm == SQUARES else 0.0
        for i in range(len(queries)):
            asked[waiting] = i
            waiting += not gap(norm, queries, i, centres, cell) > far * (1 + 1e-9)
        if waiting < FEW:
            for i in asked[:waiting]:
                for other in others:
                    pairs[0, count], pairs[1, count] = i, other
                    count += gap(norm, queries, i, points, other) <= limit
            continue
        _pack(norm, points, others, centres[cell], unit, 1, right)
        for first in range(0, waiting, ASKED):
            block = asked[first : min(first + ASKED, waiting)]
            _pack(norm, queries, block, centres[cell], unit, 0, left)
            floors = _floors(norm, left[: len(block)], right[: len(others)], space)
            for i in range(len(block)):
                for j in range(len(others) if _below(floors, i, bar) else 0):
                    pairs[0, count], pairs[1, count] = block[i], others[j]
                    count += floors[i, j] < bar
    return count, len(tiles)
