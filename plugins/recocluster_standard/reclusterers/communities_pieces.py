"""Cuts a graph into well-knit pieces by raising its modularity (the Louvain method)."""

from typing import NamedTuple

import numpy as np

from recocluster.plugin import CORES, Array, kernel, parallel, spans

PASSES = 8
SHARED = 100_000  # links from which threads pay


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
        firsts = np.append(np.bincount(groups).cumsum(), len(groups))
        members, count = _members(groups, firsts), len(firsts) - 1
        parts = parallel(
            lambda part: _contract(*self, groups, members, firsts, part.start, part.stop),
            spans(count, -(-count // CORES) if len(self.targets) > SHARED else count),
        )
        degrees, targets, weights = map(np.concatenate, zip(*parts, strict=True))
        return Network(np.append(0, degrees.cumsum(dtype=np.int64)), targets, weights)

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
    seen, awake = np.empty(count + 1, np.int32), np.full(count, True)
    for node in range(count):
        totals[groups[node]] += volumes[node]
    for left in range(passes, 0, -1):
        for node in range(count):
            if not awake[node]:
                continue
            home, own, awake[node] = groups[node], np.float32(0), False
            found = np.uint64(0)
            for link in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                other, weight = np.uint32(targets[link]), weights[link]
                group = np.uint32(groups[other])
                if group == home:
                    own += weight * np.float32(other != node)
                    continue
                seen[found] = group
                found += np.uint64((sums[group] == 0) & (weight > 0))
                sums[group] += weight
            chance = resolution * volumes[node]
            best, most = home, own * (1.0001 + loyalty) - chance * (totals[home] - volumes[node])
            for at in range(found):
                group = np.uint32(seen[at])
                gain, sums[group] = sums[group] - chance * totals[group], 0
                best, most = group if gain > most else best, max(gain, most)
            if best == home:
                continue
            groups[node] = best
            totals[home] -= volumes[node]
            totals[best] += volumes[node]
            for link in range(starts[node], starts[node + 1] if left > 1 else 0):
                awake[targets[link]] |= (groups[targets[link]] != best) & (weights[link] > 0)
    return groups


@kernel
def _members(groups: Array, ends: Array) -> Array:
    """The nodes, sorted by group. Turns `ends`, the running count of members, into starts."""
    members = np.empty(len(groups), np.int32)
    for node in range(len(groups)):
        ends[groups[node]] -= 1
        members[ends[groups[node]]] = node
    return members


@kernel
def _contract(
    starts: Array,
    targets: Array,
    weights: Array,
    groups: Array,
    members: Array,
    firsts: Array,
    low: int,
    high: int,
) -> tuple[Array, Array, Array]:
    """How many links each group from `low` to `high` has, and their targets and weights."""
    sums, degrees = np.zeros(len(firsts), np.float32), np.empty(high - low, np.int32)
    new_targets = np.empty(len(targets) + 1, np.int32)
    new_weights, end = np.empty(len(targets), np.float32), np.uint64(0)
    for group in range(low, high):
        start = end
        for at in range(firsts[group], firsts[group + 1]):
            node = np.uint32(members[at])
            # No branch here, so that the processor can fetch the next members' links meanwhile.
            for link in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                other = np.uint32(groups[np.uint32(targets[link])])
                new_targets[end] = other
                end += np.uint64((sums[other] == 0) & (weights[link] > 0) & (other != group))
                sums[other] += weights[link]
        for link in range(start, end):
            other = np.uint32(new_targets[link])
            new_weights[link], sums[other] = sums[other], 0
        sums[group], degrees[group - low] = 0, end - start
    return degrees, new_targets[:end], new_weights[:end]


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
