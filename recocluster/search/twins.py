"""Identical points, found by a hash and chained in order of arrival.

Each lists the one before it, so they stay connected however many there are. None becomes a hub,
and those whose lists are full of twins need no search.
"""

import hashlib
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from recocluster.kernels import kernel
from recocluster.points import Array, Bundle, Points, Ragged, State, grown
from recocluster.search.index import measured
from recocluster.search.lists import offer

if TYPE_CHECKING:
    from recocluster.search.graph import NeighbourGraph

EARLIER, LATER = 0, 1


class Twins:
    """A chained hash table of the live rows."""

    def __init__(self, rows: Array, marks: Array, ages: Array) -> None:
        """`marks` and `ages` give each row's fingerprint and its place in the order of arrival."""
        self.marks, self.ages, self.clock = marks, ages, int(ages.max(initial=0)) + 1
        self._rehash(rows)

    @classmethod
    def of(cls, graph: "NeighbourGraph") -> "Twins":
        rows, marks = graph.rows(), np.zeros(len(graph.alive), np.uint64)
        if len(rows):
            marks[rows] = fingerprints(graph.points[rows])
        return cls(rows, marks, np.zeros(len(marks), np.int64))

    def add(self, graph: "NeighbourGraph", rows: Array, points: Points) -> Array:
        """Link rows, not yet alive, with their twins. Returns those that still need a search."""
        count = len(graph.alive)
        if count > len(self.marks):
            self.marks, self.ages = grown(self.marks, count), grown(self.ages, count)
            self._rehash(graph.rows())
        self.marks[rows] = fingerprints(points)
        self.ages[rows] = np.arange(self.clock, self.clock + len(rows))
        self.clock += len(rows)
        _enter(self.heads, self.chain, self.marks, rows)
        return self.link(graph, rows, True)

    def remove(self, rows: Array) -> None:
        _leave(self.heads, self.chain, self.marks, rows)

    def link(self, graph: "NeighbourGraph", rows: Array, arriving: bool) -> Array:
        """Put twins in the lists of these rows. Returns those whose lists they do not fill."""
        twins = np.empty(len(rows), np.int64)
        if not _find(self.chain, self.marks, rows, not arriving, twins):
            return rows
        at = np.flatnonzero(twins >= 0)
        # A distance is free to hold identical points apart, such as two records full of gaps.
        at = at[measured(graph.distance, graph.points, rows[at], graph.points, twins[at]) == 0]
        lists, wanting = (graph.neighbours, graph.distances), np.ones(len(rows), bool)
        wanting[at] = _tie(self.chain, self.marks, rows[at], arriving, *lists)
        return rows[wanting]

    def state(self) -> State:
        return {"marks": self.marks, "ages": self.ages}

    def _rehash(self, rows: Array) -> None:
        self.heads = np.full(1 << len(self.marks).bit_length(), -1, np.int32)
        self.chain = np.empty((len(self.marks), 2), np.int32)
        _enter(self.heads, self.chain, self.marks, rows[np.argsort(self.ages[rows], kind="stable")])


def fingerprints(points: Points) -> Array:
    """64 bits for each point, the same in every process."""
    if isinstance(points, Bundle):
        parts = [fingerprints(part) for part in points.parts]
        return fingerprints(np.stack(parts, axis=1)) if parts else np.zeros(0, np.uint64)
    if isinstance(points, Ragged):
        offsets, keys, values = points.csr()
        cells = fingerprints(np.stack([keys, values.view(np.int32)], axis=1))
        return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])[offsets])
    if points.dtype.kind not in "fiub":
        return np.frombuffer(b"".join(map(_digest, points.tolist())), np.uint64)
    table = points.reshape(len(points), -1)
    if table.dtype.kind != "f":  # as halves, which floats hold exactly
        table = np.ascontiguousarray(table, np.int64).view(np.int32)
    marks = np.empty(len(table), np.uint64)
    _hash(table if table.dtype == np.float32 else np.ascontiguousarray(table, np.float64), marks)
    return marks


def spelled(value: Any) -> str:
    """Any item as text, the same in every process."""
    try:
        return json.dumps(value, sort_keys=True, default=_spelling)
    except TypeError:  # keys that JSON cannot spell or sort
        return repr(value)


def _digest(value: Any) -> bytes:
    return hashlib.blake2b(spelled(value).encode(errors="replace"), digest_size=8).digest()


def _spelling(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return {"set": sorted(map(repr, value))}
    return value.tolist() if isinstance(value, np.ndarray) else {"object": repr(value)}


@kernel
def _hash(table: Array, marks: Array) -> None:
    for i in range(len(table)):
        total = np.uint64(0)
        for axis in range(table.shape[1]):
            bits = np.float64(table[i, axis] + 0.0).view(np.uint64)  # -0.0 becomes 0.0
            bits += np.uint64(axis + 1) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)  # splitmix64
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            total += bits ^ (bits >> np.uint64(31))
        marks[i] = total


@kernel
def _enter(heads: Array, chain: Array, marks: Array, rows: Array) -> None:
    for row in rows:
        bucket = marks[row] & np.uint64(len(heads) - 1)
        chain[row, EARLIER], chain[row, LATER] = heads[bucket], -1
        if heads[bucket] >= 0:
            chain[heads[bucket], LATER] = row
        heads[bucket] = row


@kernel
def _leave(heads: Array, chain: Array, marks: Array, rows: Array) -> None:
    for row in rows:
        earlier, later = chain[row, EARLIER], chain[row, LATER]
        if earlier >= 0:
            chain[earlier, LATER] = later
        if later >= 0:
            chain[later, EARLIER] = earlier
        else:
            heads[marks[row] & np.uint64(len(heads) - 1)] = earlier


@kernel
def _next(chain: Array, marks: Array, row: int, way: int) -> int:
    other = np.int64(chain[row, way])
    while other >= 0 and marks[other] != marks[row]:
        other = np.int64(chain[other, way])
    return int(other)


@kernel
def _find(chain: Array, marks: Array, rows: Array, both_ways: bool, twins: Array) -> int:
    """A twin of each row, or -1. Returns how many have one."""
    count = 0
    for i in range(len(rows)):
        twins[i] = -1
        for way in range(1 + both_ways):
            twins[i] = max(twins[i], _next(chain, marks, rows[i], way))
        count += twins[i] >= 0
    return count


@kernel
def _tie(
    chain: Array, marks: Array, rows: Array, arriving: bool, neighbours: Array, distances: Array
) -> Array:
    wanting = np.empty(len(rows), np.bool_)
    for i in range(len(rows)):
        row = rows[i]
        for way in range(2 - arriving):
            twin = _next(chain, marks, row, way)
            while twin >= 0 and distances[row, -1] > 0:
                offer(neighbours, distances, row, np.int32(twin), 0.0)  # type: ignore[arg-type]
                if arriving:
                    offer(neighbours, distances, twin, np.int32(row), 0.0)  # type: ignore[arg-type]
                twin = _next(chain, marks, twin, way)
        wanting[i] = distances[row, -1] > 0
    return wanting
