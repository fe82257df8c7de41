"""Each arrival's nearest placed item, as if a batch had come one item at a time."""

import numpy as np

from recocluster.plugin import Array, Points, View, spans

BLOCK = 1024


def nearest_earlier(view: View, rows: Array) -> tuple[Array, Array]:
    """For each of these unplaced rows, the nearest item that is placed or comes earlier in `rows`.

    Returns those items' rows and distances: -1 and inf where there is none.
    """
    graph, order = view.graph, np.arange(len(rows))
    lists = graph.neighbours[rows]
    turns = positions(rows, lists)
    earlier = np.where(turns >= 0, turns < order[:, None], (lists >= 0) & (view.labels[lists] >= 0))
    first = earlier.argmax(axis=1)
    listed = earlier[order, first]
    found = np.where(listed, lists[order, first], -1).astype(np.int64)
    distances = np.where(listed, graph.distances[rows, first], np.inf)
    if listed.all():
        return found, distances
    placed = view.labels >= 0
    for span in spans(len(rows), BLOCK):
        if len(lost := order[span][~listed[span]]):
            queries = graph.points[rows[lost]]
            found[lost], distances[lost] = nearest_among(view, queries, placed)
            block = graph.distance.matrix(queries, graph.points[rows[span]])
            block = np.where(order[span] < lost[:, None], block, np.inf)
            least = block.min(axis=1)
            better = least < distances[lost]
            found[lost[better]] = rows[span][block[better].argmin(axis=1)]
            distances[lost[better]] = least[better]
        placed[rows[span]] = True
    return found, distances


def nearest_among(view: View, points: Points, allowed: Array) -> tuple[Array, Array]:
    """The row and distance of each point's nearest allowed item, or -1 and inf."""
    if not allowed.any():
        return np.full(len(points), -1), np.full(len(points), np.inf)
    found, distances = view.graph.nearest(points, 1, allowed)
    return found[:, 0].astype(np.int64), distances[:, 0]


def radii_of(view: View, rows: Array) -> Array:
    """The radius of each row. It is finite, so that an infinite distance is never within it.

    Nothing at all is within that of row -1.
    """
    radii = np.full(rows.shape, -np.inf)
    if (real := rows >= 0).any():
        distinct, back = np.unique(rows[real], return_inverse=True)
        radii[real] = np.minimum(
            view.threshold.radii(view, distinct), np.finfo(float).max, dtype=float
        )[back]
    return radii


def positions(rows: Array, sought: Array) -> Array:
    """Where each sought row stands in `rows`, or -1."""
    table = np.zeros(max(rows.max(initial=0), sought.max(initial=0)) + 2, np.int64)
    table[rows] = np.arange(1, len(rows) + 1)
    return table[sought] - 1
