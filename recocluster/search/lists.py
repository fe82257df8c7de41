"""Kernels on neighbour lists: rows of a fixed width, nearest first, padded with -1 and inf."""

import numpy as np

from recocluster.kernels import kernel
from recocluster.points import Array


def empty_lists(count: int, width: int) -> tuple[Array, Array]:
    return np.full((count, width), -1, np.int32), np.full((count, width), np.inf)


@kernel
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
