"""Union-find over an array of parents."""

import numpy as np

from recocluster.kernels import inlined, kernel
from recocluster.points import Array


@inlined
def find(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def unite(parents: Array, a: Array, b: Array) -> Array:
    """Join each a[i] with b[i] under the lower root. True where that joined two sets."""
    joined = np.zeros(len(a), np.bool_)
    for i in range(len(a)):
        left, right = find(parents, np.int64(a[i])), find(parents, np.int64(b[i]))  # type: ignore[arg-type]
        joined[i] = left != right
        parents[max(left, right)] = min(left, right)
    return joined


@kernel
def roots(parents: Array) -> Array:
    """Each node's root."""
    found = np.empty_like(parents)
    for node in range(len(parents)):
        found[node] = find(parents, node)
    return found
