"""From neighbour lists to weighted links, and to what each item's list says of its surroundings."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recocluster.plugin import Array, View, kernel, parallel, roots, spans, unite

SHARPNESS = 2.0
BLOCK = 16384


class Links(NamedTuple):
    """A region's links, an item to a row. One that leaves it points home."""

    targets: Array  # int32
    weights: Array  # float32; 0 for a link that does not count
    lengths: Array
    farthest: Array  # each item's longest link, so that one up to that long is returned
    volumes: Array  # the weight at each item, coming and going, in the whole space
    lost: Array  # the part of that on links that leave the region
    sparseness: Array  # the log of its mean neighbour distance, 0 on average
    flatness: Array  # about 1 / the dimension around it
    twins: Array  # the first item identical to it


def weigh(region: View) -> Links:
    """Weigh a link exp(-2 d^2 / (s_i s_j)), s being the mean neighbour distance.

    As in placement, a link counts only if its target's threshold reaches that far.
    """
    size = region.graph.size
    neighbours, distances = region.graph.neighbours[:size], region.graph.distances[:size]
    # What a link needs to know of its target shares a cache line: its scale and its radius.
    items, farthest = np.empty((size, 2)), np.empty(size)
    plain, blocks = replace(region, granularity=0.0), spans(size, BLOCK)

    def survey(part: slice) -> None:
        _survey(distances[part], items[part], farthest[part])
        items[part, 1] = region.threshold.radii(plain, np.arange(part.start, part.stop))

    parallel(survey, blocks)
    flatness = np.clip(farthest / np.where(items[:, 0], items[:, 0], np.inf) - 1, 0, 1)
    # A list full of copies has no scale of its own.
    if (blind := items[:, 0] == 0).any():
        items[blind, 0] = 1.0 if blind.all() else np.median(items[~blind, 0])
        if not region.threshold.uniform:
            items[blind, 1] = np.maximum(items[blind, 1], 2 * items[blind, 0])

    targets, weights = neighbours, np.empty(neighbours.shape, np.float32)
    if neighbours.min() < 0:  # an item outside the region is taken to be like this one
        targets = np.where(neighbours < 0, np.arange(size, dtype=np.int32)[:, None], neighbours)

    def link(part: slice) -> None:
        _link(targets, distances, items, part.start, part.stop, weights)
        np.exp(weights[part], out=weights[part])

    parallel(link, blocks)
    volumes, lost = _tally(targets, weights)
    sparseness = np.log(items[:, 0])
    sparseness -= sparseness.mean()
    copies = np.flatnonzero(distances[:, 0] == 0)
    twins = joined(size, copies, neighbours[copies], distances[copies] == 0)
    return Links(targets, weights, distances, farthest, volumes, lost, sparseness, flatness, twins)


def discounted(links: Links, labels: Array, share: float) -> Array:
    """The weights, with only this share left of those between two clusters. Label -1 is none."""
    if labels.max() < 0:
        return links.weights
    return _discount(links.targets, links.weights.copy(), labels, share)


def joined(size: int, rows: Array, neighbours: Array, chosen: Array) -> Array:
    """For each item, the first that the chosen cells of these rows' lists connect it to."""
    parents = np.arange(size)
    at, rank = np.nonzero(chosen & (neighbours >= 0))
    if not len(at):
        return parents
    unite(parents, rows[at], neighbours[at, rank].astype(np.int64))
    return roots(parents)


@kernel
def _survey(distances: Array, items: Array, farthest: Array) -> None:
    for row in range(len(distances)):
        total, count, last = 0.0, 0, 0.0
        for distance in distances[row]:
            if distance < np.inf:
                total, count, last = total + distance, count + 1, distance
        items[row, 0], farthest[row] = total / max(count, 1), last


@kernel
def _link(
    targets: Array, distances: Array, items: Array, start: int, stop: int, exponents: Array
) -> None:
    for row in range(start, stop):
        for rank in range(targets.shape[1]):
            other, distance = targets[row, rank], distances[row, rank]
            counts = distance <= items[other, 1] and distance < np.inf
            stretch = (distance / items[row, 0]) * (distance / items[other, 0])
            exponents[row, rank] = -min(SHARPNESS * stretch, 30.0) if counts else -np.inf


@kernel
def _tally(targets: Array, weights: Array) -> tuple[Array, Array]:
    volumes, lost = np.full(len(targets), 1e-20), np.zeros(len(targets))
    for row in range(len(targets)):
        total = 0.0
        for rank in range(targets.shape[1]):
            total += weights[row, rank]
            volumes[targets[row, rank]] += weights[row, rank]
            if targets[row, rank] == row:
                lost[row] += 2 * weights[row, rank]
        volumes[row] += total
    return volumes, lost


@kernel
def _discount(targets: Array, weights: Array, labels: Array, share: float) -> Array:
    for row in range(len(targets)):
        for rank in range(targets.shape[1] if labels[row] >= 0 else 0):
            other = labels[targets[row, rank]]
            if other != labels[row] and other >= 0:
                weights[row, rank] *= share
    return weights
