"""The arrays of a kd-tree with bucket leaves, and the kernels that build, change and search it."""

from typing import NamedTuple

import numpy as np

from recocluster.kernels import inlined, kernel
from recocluster.points import Array
from recocluster.search.gaps import LARGEST, SQUARES, Geometry, push, to_distance, to_gap
from recocluster.search.lists import offer

ROOM = 32  # points that a leaf can hold
FILL = 20  # and that a new one gets, at most
DEPTH = 256  # far above what the rule of balance allows

# A node's columns. CHILD is the first of two adjacent nodes, or ~bucket for a leaf.
CHILD, PARENT, AXIS, COUNT = range(4)
NODES, BUCKETS = range(2)


class Tree(NamedTuple):
    nodes: Array  # int32
    boxes: Array  # by node: the low corner, the high corner, the widest last gap in a list below
    members: Array  # int32 (bucket, ROOM)
    coordinates: Array  # (bucket, axis, ROOM); after the axes, the last gap in each member's list
    leaves: Array  # int32 by row
    used: Array  # how many NODES and BUCKETS


@kernel
def build(
    tree: Tree, geometry: Geometry, distances: Array, top: int, points: Array, rows: Array
) -> None:
    """Grow a balanced subtree at the node `top`. Reorders `points` and `rows`."""
    nodes, boxes, members, coordinates, leaves, used = tree
    width = points.shape[1]
    todo, starts, depth = np.empty(DEPTH, np.int64), np.empty(DEPTH, np.int64), 1
    todo[0], starts[0], nodes[top, COUNT] = top, 0, len(rows)
    while depth:
        depth -= 1
        node, start = todo[depth], starts[depth]
        count = nodes[node, COUNT]
        part, widest = points[start : start + count], -np.inf
        for axis in range(width):
            low, high = np.inf, -np.inf
            for i in range(count):
                low = part[i, axis] if part[i, axis] < low else low
                high = part[i, axis] if part[i, axis] > high else high
            boxes[node, axis], boxes[node, width + axis] = low, high
            if high - low >= widest:
                nodes[node, AXIS], widest = axis, high - low
        if count <= FILL:
            bucket = used[BUCKETS]
            nodes[node, CHILD], used[BUCKETS] = ~bucket, bucket + 1
            for i in range(count):
                members[bucket, i], leaves[rows[start + i]] = rows[start + i], node
                for axis in range(width):
                    coordinates[bucket, axis, i] = part[i, axis]
                coordinates[bucket, width, i] = to_gap(geometry, distances[rows[start + i], -1])
            _refresh(nodes, boxes, coordinates, node, True)
            continue
        buckets, child = (count + FILL - 1) // FILL, used[NODES]
        half = count * (buckets // 2) // buckets
        _select(part, rows[start:], nodes[node, AXIS], half)
        nodes[node, CHILD], used[NODES] = child, child + 2
        nodes[child, PARENT] = nodes[child + 1, PARENT] = node
        nodes[child, COUNT], nodes[child + 1, COUNT] = half, count - half
        todo[depth], starts[depth] = child + 1, start + half
        todo[depth + 1], starts[depth + 1] = child, start
        depth += 2


@kernel
def _select(points: Array, rows: Array, axis: int, rank: int) -> None:
    """Hoare's selection, which also splits runs of equal values evenly."""
    low, high, draw = 0, len(points) - 1, 1
    while low < high:
        draw = draw * 48271 % 2147483647
        pivot, i, j = points[low + draw % (high - low + 1), axis], low, high
        while i <= j:
            while points[i, axis] < pivot:
                i += 1
            while points[j, axis] > pivot:
                j -= 1
            if i <= j:
                rows[i], rows[j] = rows[j], rows[i]
                for column in range(points.shape[1]):
                    points[i, column], points[j, column] = points[j, column], points[i, column]
                i, j = i + 1, j - 1
        low, high = i if rank > j else low, j if rank < i else high


@inlined
def _refresh(nodes: Array, boxes: Array, coordinates: Array, node: int, new: bool) -> None:
    """Bring the reach of a leaf and of its ancestors up to date with that of its members."""
    reach, bucket = 0.0, ~nodes[node, CHILD]
    for i in range(nodes[node, COUNT]):
        last = coordinates[bucket, -1, i]
        reach = last if last > reach else reach
    while new or boxes[node, -1] != reach:
        boxes[node, -1] = reach
        if not node:
            break
        node = nodes[node, PARENT]
        left, right = boxes[nodes[node, CHILD], -1], boxes[nodes[node, CHILD] + 1, -1]
        reach = left if left > right else right


@kernel
def insert(tree: Tree, geometry: Geometry, distances: Array, points: Array, rows: Array) -> bool:
    """Add points, regrowing any subtree that tips over. False if the arrays ran out of room."""
    nodes, boxes, members, coordinates, leaves, used = tree
    width = points.shape[1]
    for i in range(len(rows)):
        node, tipped = 0, -1
        while True:
            nodes[node, COUNT] += 1
            child, count = nodes[node, CHILD], nodes[node, COUNT]
            for axis in range(width):
                if points[i, axis] < boxes[node, axis]:
                    boxes[node, axis] = points[i, axis]
                if points[i, axis] > boxes[node, width + axis]:
                    boxes[node, width + axis] = points[i, axis]
            if child < 0:
                break
            axis, left, right = nodes[node, AXIS], nodes[child, COUNT], nodes[child + 1, COUNT]
            cut = (boxes[child, width + axis] + boxes[child + 1, axis]) / 2
            if tipped < 0 and count > 4 * ROOM and 5 * max(left, right) > 4 * count:
                tipped = node
            node = child + (points[i, axis] > cut or (points[i, axis] == cut and right < left))
        members[~child, count - 1], leaves[rows[i]] = rows[i], node
        for axis in range(width):
            coordinates[~child, axis, count - 1] = points[i, axis]
        coordinates[~child, width, count - 1] = 0.0  # until its own list is announced
        if tipped >= 0 or count == ROOM:
            top = tipped if tipped >= 0 else node
            if used[BUCKETS] + nodes[top, COUNT] // FILL + 1 > len(members):
                return False
            below = np.empty(nodes[top, COUNT], np.int64)
            places = np.empty((len(below), width))
            collect(tree, top, places, below)
            build(tree, geometry, distances, top, places, below)
    return True


@kernel
def collect(tree: Tree, top: int, points: Array, rows: Array) -> None:
    """Copy out the points and rows below a node, in leaf order."""
    nodes, _, members, coordinates, _, _ = tree
    todo, depth, count = np.empty(DEPTH, np.int64), 1, 0
    todo[0] = top
    while depth:
        depth -= 1
        child, size = nodes[todo[depth], CHILD], nodes[todo[depth], COUNT]
        if child >= 0:
            todo[depth], todo[depth + 1] = child + 1, child
            depth += 2
            continue
        for i in range(size):
            rows[count + i] = members[~child, i]
            for axis in range(points.shape[1]):
                points[count + i, axis] = coordinates[~child, axis, i]
        count += size


@kernel
def delete(tree: Tree, rows: Array) -> None:
    nodes, _, members, coordinates, leaves, _ = tree
    for row in rows:
        node = leaves[row]
        bucket, last, at = ~nodes[node, CHILD], nodes[node, COUNT] - 1, 0
        while members[bucket, at] != row:
            at += 1
        members[bucket, at] = members[bucket, last]
        for axis in range(coordinates.shape[1]):
            coordinates[bucket, axis, at] = coordinates[bucket, axis, last]
        while node >= 0:
            nodes[node, COUNT] -= 1
            node = nodes[node, PARENT]


@inlined
def _widen(norm: int, total: float, step: float) -> float:
    if norm == SQUARES:
        return total + step * step
    return total + abs(step) if norm != LARGEST else abs(step) if abs(step) > total else total


@inlined
def _box_gap(norm: int, boxes: Array, node: int, queries: Array, i: int) -> float:
    total, width = 0.0, queries.shape[1]
    for axis in range(width):
        below = boxes[node, axis] - queries[i, axis]
        above = queries[i, axis] - boxes[node, width + axis]
        step = below if below > above else above
        total = _widen(norm, total, step if step > 0 else 0.0)
    return total


@inlined
def _leaf_gaps(
    norm: int, coordinates: Array, bucket: int, queries: Array, i: int, gaps: Array
) -> None:
    """Whole buckets, spare slots too: a fixed length becomes straight vector code."""
    for slot in range(ROOM):
        gaps[slot] = 0.0
    for axis in range(queries.shape[1]):
        value = queries[i, axis]
        for slot in range(ROOM):
            gaps[slot] = _widen(norm, gaps[slot], coordinates[bucket, axis, slot] - value)


@kernel
def nearest(
    tree: Tree, norm: int, queries: Array, own: Array, allowed: Array, rows: Array, found: Array
) -> None:
    """Fill each query's list of rows and gaps, leaving out its `own` row."""
    nodes, boxes, members, coordinates, _, _ = tree
    todo, floors, gaps = np.empty(DEPTH, np.int64), np.empty(DEPTH), np.empty(ROOM)
    slots = np.empty(ROOM + 1, np.uint32)
    for i in range(len(queries)):
        todo[0], floors[0], depth, bound = 0, 0.0, 1, np.inf
        while depth:
            depth -= 1
            node = todo[depth]
            if floors[depth] >= bound:
                continue
            child = nodes[node, CHILD]
            if child >= 0:
                left = _box_gap(norm, boxes, child, queries, i)
                right = _box_gap(norm, boxes, child + 1, queries, i)
                swap = right < left
                todo[depth], floors[depth] = child + 1 - swap, left if swap else right
                todo[depth + 1], floors[depth + 1] = child + swap, right if swap else left
                depth += 2
                continue
            _leaf_gaps(norm, coordinates, ~child, queries, i, gaps)
            count = 0
            for slot in range(nodes[node, COUNT]):  # no branch to mispredict
                slots[count] = slot
                count += gaps[slot] < bound
            for at in range(count):
                row, gap = members[~child, slots[at]], gaps[slots[at]]
                if gap < bound and row != own[i] and allowed[row]:
                    push(rows, found, i, row, gap)
                    bound = found[i, -1]


@inlined
def _reached(
    nodes: Array,
    boxes: Array,
    top: int,
    norm: int,
    queries: Array,
    i: int,
    limit: float,
    todo: Array,
) -> int:
    """List the leaves up to `limit` away, or if that is negative, within their own reach.

    They go to `todo` from DEPTH on; returns where they end.
    """
    todo[0], depth, end = top, 1, DEPTH
    while depth:
        depth -= 1
        node = todo[depth]
        gap, child = _box_gap(norm, boxes, node, queries, i), nodes[node, CHILD]
        if gap > limit if limit >= 0 else gap >= boxes[node, -1]:
            continue
        if child >= 0:
            todo[depth], todo[depth + 1] = child + 1, child
            depth += 2
        else:
            todo[end] = node
            end += 1
    return end


@kernel
def note_reaches(tree: Tree, geometry: Geometry, rows: Array, distances: Array) -> None:
    """These rows' lists are complete."""
    nodes, boxes, members, coordinates, leaves, _ = tree
    for row in rows:
        node, slot = np.int64(leaves[row]), 0
        while members[~nodes[node, CHILD], slot] != row:
            slot += 1
        coordinates[~nodes[node, CHILD], -1, slot] = to_gap(geometry, distances[row, -1])
        _refresh(nodes, boxes, coordinates, node, False)  # type: ignore[arg-type]


@kernel
def announce(
    tree: Tree, geometry: Geometry, top: int, points: Array, rows: Array, lists: tuple[Array, Array]
) -> None:
    """Enter these rows in every list below the node `top` that they belong in."""
    (nodes, boxes, members, coordinates, _, used), (neighbours, distances) = tree, lists
    todo, gaps = np.empty(DEPTH + used[BUCKETS], np.int64), np.empty(ROOM)
    for i in range(len(points)):
        for at in range(DEPTH, _reached(nodes, boxes, top, geometry[0], points, i, -1.0, todo)):
            node, changed = todo[at], False
            bucket = ~nodes[node, CHILD]
            _leaf_gaps(geometry[0], coordinates, bucket, points, i, gaps)
            for slot in range(nodes[node, COUNT]):
                other = np.int64(members[bucket, slot])
                if gaps[slot] < coordinates[bucket, -1, slot] and other != rows[i]:
                    distance, changed = to_distance(geometry, gaps[slot]), True
                    offer(neighbours, distances, other, np.int32(rows[i]), distance)  # type: ignore[arg-type]
                    coordinates[bucket, -1, slot] = to_gap(geometry, distances[other, -1])
            if changed:
                _refresh(nodes, boxes, coordinates, node, False)


@kernel
def within(
    tree: Tree, norm: int, queries: Array, first: int, limit: float, enough: int, pairs: Array
) -> tuple[int, int]:
    """Write pairs of a query and a row until there are `enough`. Returns the next query too."""
    nodes, boxes, members, coordinates, _, used = tree
    todo, gaps, count = np.empty(DEPTH + used[BUCKETS], np.int64), np.empty(ROOM), 0
    while first < len(queries) and count < enough:
        for at in range(DEPTH, _reached(nodes, boxes, 0, norm, queries, first, limit, todo)):
            bucket = ~nodes[todo[at], CHILD]
            _leaf_gaps(norm, coordinates, bucket, queries, first, gaps)
            for slot in range(nodes[todo[at], COUNT]):
                pairs[0, count], pairs[1, count] = first, members[bucket, slot]
                count += gaps[slot] <= limit
        first += 1
    return count, first
