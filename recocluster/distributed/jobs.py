"""What runs on the workers."""

from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from recocluster.callables import FunctionDistance, distance_from
from recocluster.clustering import answerable
from recocluster.components import Distance, Items
from recocluster.errors import ItemError, PluginError
from recocluster.points import Array, Points, State, flatten, unflatten
from recocluster.search import Links, Minkowski, Nearest, NeighbourGraph, ScanIndex
from recocluster.search.minkowski import NARROW

ROUNDING = 1e-6  # the relative error that a distance may have


def packed(points: Points) -> Points:
    """Without the other rows' cells, which a selection of ragged rows still holds."""
    return unflatten(flatten(points))


def recipe(distance: Distance) -> tuple[Any, ...]:
    """The arguments of `make_distance`. They leave out whatever the distance has cached."""
    kind: Any = type(distance)
    settings = {name: getattr(distance, name) for name in kind.model_fields}
    if kind.__bases__ == (FunctionDistance,) and not settings and "encode" not in vars(kind):
        kind = (kind.function, kind.name, kind.metric)  # made at run time, so it has no import
    return kind, settings, distance.state, (version("recocluster"), distance.revision)


def make_distance(
    kind: Any, settings: dict[str, Any], state: State, versions: tuple[str, int]
) -> Distance:
    if isinstance(kind, tuple):
        kind = distance_from(*kind)
        kind.revision = versions[1]
    if (version("recocluster"), kind.revision) != versions:
        raise PluginError(
            f"a Dask worker has another version of recocluster or of the distance {kind.name!r}: "
            "install the same on all machines"
        )
    with answerable(kind):
        return kind(**settings).with_state(state)


def encode(distance: Distance, items: Items, start: int) -> Points:
    try:
        with answerable(distance):
            points = distance.encode(items)
    except ItemError as error:
        raise ItemError(start + error.position, error.cause) from None
    if len(points) != len(items):
        raise PluginError(f"the distance {distance.name!r} did not encode each item once")
    return packed(points)


class Atlas(NamedTuple):
    """Pivots in a row, and the stretch of them whose cells each shard covers."""

    pivots: Points
    firsts: Array
    lasts: Array


def to_pivots(distance: Distance, points: Any, pivots: Any) -> Array:
    if isinstance(distance, Minkowski) and points.shape[1] > NARROW:
        norm, curve, factor = distance.geometry
        if norm == Minkowski.SQUARES and curve != Minkowski.ARC and len(pivots) > 64:
            squares = _squares(points, pivots)
            return factor * (np.sqrt(squares, out=squares) if curve == Minkowski.ROOT else squares)
    holder = NeighbourGraph(distance)
    holder.points, table = pivots, np.empty((len(points), len(pivots)))
    for part, columns, block in ScanIndex(distance).scan(holder, points, np.arange(len(pivots))):
        table[part, columns] = block
    return table


def _squares(a: Array, b: Array) -> Array:
    """Squared distances by one matrix product, centred so that little cancels."""
    centre = b.mean(axis=0, dtype=np.float64)
    a, b = a - centre, b - centre
    squares = a @ (-2 * b.T)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return np.maximum(squares, 0, out=squares)


def nearest_pivots(distance: Distance, points: Points, pivots: Points) -> Array:
    return to_pivots(distance, points, pivots).argmin(axis=1)


def efforts(distance: Distance, points: Points, radii: Array, atlas: Atlas) -> Array:
    """For each point and shard, a lower bound on their distance, as a share of the point's radius.

    A stored x is no farther from its own pivot p than from the point's nearest pivot p0. With the
    triangle inequality, d(q, x) >= (d(q, p) - d(q, p0)) / 2.
    """
    table = to_pivots(distance, points, atlas.pivots)
    stretches = zip(atlas.firsts, atlas.lasts, strict=True)
    least = np.stack([table[:, first : last + 1].min(axis=1) for first, last in stretches], axis=1)
    squared = Minkowski.SQUARES, Minkowski.LINE
    if isinstance(distance, Minkowski) and distance.geometry[:2] == squared:
        least, radii = np.sqrt(least), np.sqrt(radii)  # the root of cosine is a metric
    with np.errstate(invalid="ignore", divide="ignore"):
        bounds = (least - least.min(axis=1, keepdims=True) * (1 + ROUNDING)) / 2
        return np.fmax(bounds / (radii[:, None] * (1 + ROUNDING)), 0)  # NaN bounds nothing


def route(distance: Distance, points: Points, radii: Array, atlas: Atlas, reach: float) -> Array:
    """Pairs of a point, by position, and a shard that it must ask."""
    return np.argwhere(efforts(distance, points, radii, atlas) <= reach)


def make_shard(distance: Distance, points: Points, lists: Nearest | int) -> NeighbourGraph:
    """A graph with these lists, or with lists of this width, which are searched for."""
    with answerable(distance):
        if isinstance(lists, int):
            return NeighbourGraph.of(distance, points, lists)
        shard = NeighbourGraph(distance)
        shard.points, shard.alive, shard.size = points, np.ones(len(points), bool), len(points)
        shard.neighbours, shard.distances = lists
        return shard


def own_lists(shard: NeighbourGraph) -> Nearest:
    return Nearest(shard.neighbours[: shard.size], shard.distances[: shard.size])


def nearest(shard: NeighbourGraph, queries: Points, k: int, allowed: Array | None) -> Nearest:
    with answerable(shard.distance):
        return shard.nearest(queries, k, allowed)


def within(shard: NeighbourGraph, queries: Points, radius: float, most: int) -> list[Links] | None:
    """None if there are more than `most` pairs and the queries can be split."""
    blocks = []
    with answerable(shard.distance):
        for links in shard.within(queries, radius):
            blocks.append(links)
            most -= len(links.rows)
            if most < 0 and len(queries) > 1:
                return None
    return blocks
