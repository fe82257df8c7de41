"""Kernels on neighbour lists: rows of a fixed width, nearest first, padded with -1 and inf."""

import numpy as np

from recocluster.kernels import inlined, kernel
from recocluster.points import Array


def empty_lists(count: int, width: int) -> tuple[Array, Array]:
    return np.full((count, width), -1, np.int32), np.full((count, width), np.inf)


@inlined
def offer(neighbours: Array, distances: Array, owner: int, row: int, distance: float) -> bool:
    """Put `row` in the list of `owner`, if it is near enough and not there yet."""
    at = neighbours.shape[1] - 1
    if not distance < distances[owner, at]:
        return False
    for column in range(at + 1):
        if neighbours[owner, column] == row:
            return False
    while at > 0 and distances[owner, at - 1] > distance:
        neighbours[owner, at] = neighbours[owner, at - 1]
        distances[owner, at] = distances[owner, at - 1]
        at -= 1
    neighbours[owner, at], distances[owner, at] = row, distance
    return True


@kernel
def offer_block(
    neighbours: Array, distances: Array, owners: Array, rows: Array, block: Array, mutual: bool
) -> None:
    """Offer each row to each owner. With `mutual`, also the reverse, and none to itself."""
    last = neighbours.shape[1] - 1
    for i, owner in enumerate(owners):
        for j, row in enumerate(rows):
            if mutual and owner == row:
                continue
            if block[i, j] < distances[owner, last]:
                offer(neighbours, distances, owner, row, block[i, j])
            if mutual and block[i, j] < distances[row, last]:
                offer(neighbours, distances, row, owner, block[i, j])


@kernel
def strike(neighbours: Array, distances: Array, alive: Array, low: int, high: int) -> Array:
    """Drop dead rows, which all lie from `low` to `high`, from every list. Returns the owners."""
    width, cells = neighbours.shape[1], neighbours.reshape(-1)
    owners, count = np.empty(len(neighbours), np.int64), 0
    least, span = np.int32(low), np.uint32(high - low)
    for first in range(0, len(neighbours), 16):
        stretch, suspects = cells[first * width : (first + 16) * width], 0
        for cell in range(len(stretch)):
            suspects += 1 if np.uint32(stretch[cell] - least) <= span else 0
        for owner in range(first, min(first + 16, len(neighbours)) if suspects else first):
            lost = 0
            for column in range(width):
                row = neighbours[owner, column]
                if row >= 0 and not alive[row]:
                    lost += 1
                elif lost:
                    neighbours[owner, column - lost] = row
                    distances[owner, column - lost] = distances[owner, column]
            for column in range(width - lost, width):
                neighbours[owner, column], distances[owner, column] = -1, np.inf
            owners[count] = owner
            count += lost > 0
    return owners[:count].copy()
