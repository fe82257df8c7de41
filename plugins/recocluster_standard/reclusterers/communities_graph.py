"""Weighted graphs of items or of groups, and the two ways to coarsen them."""

from typing import NamedTuple

import numpy as np

from recocluster.plugin import Array, find, kernel


class Network(NamedTuple):
    """Node i links to `targets[starts[i]:starts[i + 1]]`. A link may be listed more than once."""

    starts: Array  # int64
    targets: Array  # int32
    weights: Array  # float32


@kernel
def contract(
    starts: Array, targets: Array, weights: Array, groups: Array, count: int
) -> tuple[Array, Array, Array]:
    """The network of the groups, with one link for each pair and none from a group to itself."""
    first, following = np.full(count, -1, np.int64), np.empty(len(groups), np.int64)
    for node in range(len(groups) - 1, -1, -1):
        following[node], first[groups[node]] = first[groups[node]], node
    new_starts, slots = np.zeros(count + 1, np.int64), np.full(count, -1, np.int64)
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
def agglomerate(
    starts: Array, targets: Array, weights: Array, volumes: Array
) -> tuple[Array, Array]:
    """Merge the pair with the highest weight / (volume x volume) until no links remain.

    The network lists each link at both ends. Merge m makes node `len(volumes) + m`, and comes
    after those of its children. Returns the children of each merge and the weight between them.
    """
    count = len(volumes)
    targets, weights, volumes = targets.copy(), weights.copy(), volumes.copy()
    # A cluster's links fill a chain of its members' slices, and are repacked at each visit.
    stops, following, last = starts[1:].copy(), np.full(count, -1, np.int64), np.arange(count)
    parents, nodes = np.arange(count), np.arange(count)
    sums, seen, chain = np.zeros(count), np.empty(count, np.int64), np.empty(count + 1, np.int64)
    children, between = np.empty((count, 2), np.int64), np.empty(count)
    merges = 0
    for seed in range(count):
        chain[0], depth = seed, 1 if parents[seed] == seed else 0
        while depth:
            top = piece = chain[depth - 1]
            found = 0
            while piece >= 0:
                for link in range(starts[piece], stops[piece]):
                    other = find(parents, np.int64(targets[link]))  # type: ignore[arg-type]
                    if other != top and weights[link] > 0:
                        if sums[other] == 0:
                            seen[found] = other
                            found += 1
                        sums[other] += weights[link]
                piece = following[piece]
            previous = chain[depth - 2] if depth > 1 else -1
            # Favouring the chain's last step keeps rounding from making a cycle.
            best, weight = previous, sums[previous] if depth > 1 else 0.0
            strongest = 1.001 * weight / volumes[previous]
            piece, link = top, starts[top]
            for at in range(found):
                other = seen[at]
                if sums[other] > strongest * volumes[other]:
                    best, weight, strongest = other, sums[other], sums[other] / volumes[other]
                while link == starts[piece + 1]:
                    stops[piece] = link
                    piece = following[piece]
                    link = starts[piece]
                targets[link], weights[link], sums[other] = other, sums[other], 0.0
                link += 1
            stops[piece], following[piece], last[top] = link, -1, piece
            if best < 0:
                break
            if best != previous:
                chain[depth] = best
                depth += 1
                continue
            children[merges, 0], children[merges, 1] = nodes[best], nodes[top]
            between[merges], nodes[best], parents[top] = weight, count + merges, best
            volumes[best] += volumes[top]
            following[last[best]], last[best] = top, last[top]
            merges += 1
            depth = max(depth - 2, 1)
    return children[:merges], between[:merges]
