"""Cuts a graph into well-knit pieces by raising its modularity (the Louvain method)."""

from typing import NamedTuple

import numpy as np

from recocluster.plugin import Array, kernel

PASSES = 8


class Network(NamedTuple):
    """Node i links to `targets[starts[i]:starts[i + 1]]`."""

    starts: Array  # int64
    targets: Array  # int32
    weights: Array  # float32

    @classmethod
    def of_lists(cls, targets: Array, weights: Array) -> "Network":
        return cls(np.arange(len(targets) + 1) * targets.shape[1], targets.ravel(), weights.ravel())

    @classmethod
    def sum(cls, parts: "list[Network]") -> "Network":
        """The links of several networks over the same nodes."""
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([part.sources() for part in parts]), kind="stable")
        starts, targets, weights = zip(*parts, strict=True)
        return cls(
            np.sum(starts, 0), np.concatenate(targets)[order], np.concatenate(weights)[order]
        )

    def sources(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def contracted(self, groups: Array) -> "Network":
        """The network of the groups, with one link for each ordered pair of them."""
        return Network(*_contract(*self, groups, int(groups.max()) + 1))

    def both_ways(self) -> "Network":
        """Each link listed at both of its ends."""
        return Network(*_mirror(*self))


def numbered(labels: Array) -> Array:
    """The same grouping, numbered from 0 without gaps. The labels are small and not negative."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


def pieces(lists: Network, volumes: Array, resolution: float) -> Array:
    """The communities of items. One cheap pass over their own lists does the first contraction."""
    seeds = numbered(move(*lists, volumes, _alone(volumes), resolution, 0.0, 1))
    coarse = _louvain(lists.contracted(seeds).both_ways(), np.bincount(seeds, volumes), resolution)
    # A list holds half of an item's weight, so chance is halved too.
    return numbered(move(*lists, volumes, coarse[seeds], resolution / 2, 0.0, 3))


def _louvain(network: Network, volumes: Array, resolution: float) -> Array:
    groups = numbered(move(*network, volumes, _alone(volumes), resolution, 0.0, PASSES))
    if groups.max() + 1 == len(volumes):
        return groups
    coarse = _louvain(network.contracted(groups), np.bincount(groups, volumes), resolution)
    return move(*network, volumes, coarse[groups], resolution, 0.0, PASSES)


def _alone(nodes: Array) -> Array:
    return np.arange(len(nodes), dtype=np.int32)


@kernel
def move(
    starts: Array,
    targets: Array,
    weights: Array,
    volumes: Array,
    groups: Array,
    resolution: float,
    loyalty: float,
    passes: int,
) -> Array:
    """Move each node to the group that has the most of its weight beyond what chance would give."""
    count = len(volumes)
    totals, sums = np.zeros(count), np.zeros(count, np.float32)
    seen, awake = np.empty(count + 1, np.int32), np.ones(count, np.bool_)
    for node in range(count):
        totals[groups[node]] += volumes[node]
    for _ in range(passes):
        for node in range(count):
            if not awake[node]:
                continue
            found, home, awake[node] = 0, groups[node], False
            for link in range(starts[node], starts[node + 1]):
                group, weight = groups[targets[link]], weights[link] * (targets[link] != node)
                seen[found] = group
                found += (sums[group] == 0) & (weight > 0)
                sums[group] += weight
            totals[home] -= volumes[node]
            chance = resolution * volumes[node]
            best, most = home, sums[home] * (1.0001 + loyalty) - chance * totals[home]
            for at in range(found):
                group = seen[at]
                gain, sums[group] = sums[group] - chance * totals[group], 0
                if gain > most:
                    best, most = group, gain
            groups[node] = best
            totals[best] += volumes[node]
            if best != home:
                for link in range(starts[node], starts[node + 1]):
                    awake[targets[link]] |= groups[targets[link]] != best
    return groups


@kernel
def _contract(
    starts: Array, targets: Array, weights: Array, groups: Array, count: int
) -> tuple[Array, Array, Array]:
    first, following = np.full(count, -1, np.int64), np.empty(len(groups), np.int64)
    for node in range(len(groups) - 1, -1, -1):
        following[node], first[groups[node]] = first[groups[node]], node
    new_starts, slots = np.full(count + 1, 0, np.int64), np.full(count, -1, np.int64)
    new_targets, new_weights = np.empty(len(targets), np.int32), np.empty(len(targets), np.float32)
    end = 0
    for group in range(count):
        node, start = first[group], end
        while node >= 0:
            for link in range(starts[node], starts[node + 1]):
                other = groups[targets[link]]
                if slots[other] >= start:
                    new_weights[slots[other]] += weights[link]
                elif other != group:
                    slots[other], new_targets[end], new_weights[end] = end, other, weights[link]
                    end += 1
            node = following[node]
        new_starts[group + 1] = end
    return new_starts, new_targets[:end], new_weights[:end]


@kernel
def _mirror(starts: Array, targets: Array, weights: Array) -> tuple[Array, Array, Array]:
    count = len(starts) - 1
    ends = np.full(count + 1, 0, np.int64)
    for target in targets:
        ends[target] += 1
    total = 0
    for node in range(count):
        total += ends[node] + starts[node + 1] - starts[node]
        ends[node] = total
    ends[count] = total
    new_targets, new_weights = np.empty(total, np.int32), np.empty(total, np.float32)
    for node in range(count):
        for link in range(starts[node], starts[node + 1]):
            other = targets[link]
            ends[node] -= 1
            new_targets[ends[node]], new_weights[ends[node]] = other, weights[link]
            ends[other] -= 1
            new_targets[ends[other]], new_weights[ends[other]] = node, weights[link]
    return ends, new_targets, new_weights
