"""Schnell's climb up the density of points with coordinates (equations 1 and 2)."""

import numpy as np

from recocluster.plugin import Array, kernel

GAUSSIAN = 0  # in place of a B-spline's degree
# In sigmas. A B-spline of degree k has variance (k + 1) / 12, and ends at (k + 1) / 2.
REACH = {GAUSSIAN: 6.0, 2: 3.0, 3: 12**0.5}
AT_REST = 1e-3  # a step, in sigmas, that ends a climb
TOGETHER = 0.2  # the share of the grain within which climbers go on as one
SAME_MODE = 0.5  # in sigmas


@kernel
def bell(degree: int, square: float) -> float:
    """The weight at this squared distance in sigmas, up to a constant factor."""
    if degree == GAUSSIAN:
        return np.exp(-square / 2)
    x = np.sqrt(square * (degree + 1) / 12)
    if degree == 2:
        return 0.75 - x * x if x < 0.5 else max(1.5 - x, 0.0) ** 2 / 2
    return 2 / 3 - x * x + x**3 / 2 if x < 1 else max(2 - x, 0.0) ** 3 / 6


def pooled(x: Array, weights: Array, side: float) -> tuple[Array, Array, Array]:
    """The mean and the weight of each occupied cell of a grid, and each row's cell."""
    cells = _cells(x, side) if side else np.arange(len(x))
    return *_means(x, weights, cells, cells.max() + 1), cells


def climb(
    starts: Array, x: Array, weights: Array, degree: int, grain: float, iterations: int
) -> tuple[Array, Array]:
    """The modes that `starts` reach on the density of weighted `x`, and which each one reaches.

    All lengths are in sigmas.
    """
    order = np.argsort(x[:, 0])
    x, weights = x[order], weights[order]
    keys = x[:, 0].copy()
    places, reached = starts.copy(), np.arange(len(starts))
    moving: Array = np.ones(len(starts))
    for _ in range(iterations):
        _step(places, moving, x, keys, weights, degree, REACH[degree])
        if not moving.any():
            break
        places, _, cells = pooled(places, np.ones(len(places)), TOGETHER * grain)
        moving, reached = np.bincount(cells, moving), cells[reached]
    order = np.argsort(places[:, 0])
    modes = np.empty(len(places), np.int64)
    modes[order] = _gather(places[order])
    return _means(places, np.ones(len(places)), modes, modes.max() + 1)[0], modes[reached]


def work(x: Array, degree: int) -> float:
    """About how many coordinates one step of all of `x` reads."""
    keys = np.sort(x[:, 0])
    ahead = np.searchsorted(keys, keys + REACH[degree]) - np.arange(len(keys))
    return 2.0 * ahead.sum() * x.shape[1]


@kernel
def _step(
    places: Array, moving: Array, x: Array, keys: Array, weights: Array, degree: int, reach: float
) -> None:
    """Move along equation 1's gradient, divided by the density: a step that cannot overshoot."""
    pull = np.zeros(x.shape[1])
    for i in range(len(places)):
        if not moving[i]:
            continue
        place, density = places[i], 0.0
        for j in range(_first_from(keys, place[0] - reach), _first_from(keys, place[0] + reach)):
            square = _square(place, x[j])
            if square < reach * reach:
                weight = weights[j] * bell(degree, square)
                density += weight
                for axis in range(len(pull)):
                    pull[axis] += weight * (x[j, axis] - place[axis])
        length = 0.0
        for axis in range(len(pull)):
            step = pull[axis] / density if density > 0 else 0.0
            place[axis] += step
            length, pull[axis] = length + step * step, 0.0
        moving[i] = length > AT_REST**2


@kernel
def _gather(places: Array) -> Array:
    """A number for each mode, given places sorted by their first coordinate."""
    modes, count = np.full(len(places), -1), 0
    for i in range(len(places)):
        j = i - 1
        while j >= 0 and modes[i] < 0 and places[i, 0] - places[j, 0] <= SAME_MODE:
            if _square(places[i], places[j]) <= SAME_MODE**2:
                modes[i] = modes[j]
            j -= 1
        if modes[i] < 0:
            modes[i] = count
            count += 1
    return modes


@kernel
def _square(a: Array, b: Array) -> float:
    total = 0.0
    for axis in range(len(a)):
        total += (a[axis] - b[axis]) ** 2
    return total


@kernel
def _first_from(keys: Array, value: float) -> int:
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < value else (low, middle)
    return low


@kernel
def _cells(x: Array, side: float) -> Array:
    """A number for each row's grid cell, through a hash table of each cell's first row."""
    table, cells, count = np.full(2 * len(x) + 1, -1), np.zeros(len(x), np.int64), 0
    for i in range(len(x)):
        code = 0
        for axis in range(x.shape[1]):
            code = (code + int(np.floor(x[i, axis] / side))) * 6364136223846793005
            code ^= code >> 32
        slot = code % len(table)
        while table[slot] >= 0:
            axis, other = 0, x[table[slot]]
            while axis < len(other) and np.floor(x[i, axis] / side) == np.floor(other[axis] / side):
                axis += 1
            if axis == len(other):
                break
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot], cells[i] = i, count
            count += 1
        cells[i] = cells[table[slot]]
    return cells


@kernel
def _means(x: Array, weights: Array, groups: Array, count: int) -> tuple[Array, Array]:
    means, totals = np.zeros((count, x.shape[1])), np.zeros(count)
    for i in range(len(x)):
        group = groups[i]
        totals[group] += weights[i]
        for axis in range(x.shape[1]):
            means[group, axis] += (x[i, axis] - means[group, axis]) * weights[i] / totals[group]
    return means, totals
