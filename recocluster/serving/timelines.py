"""Events in time order, a row for each user or each item, cheap to extend and to read."""

from typing import NamedTuple

import numpy as np

from recocluster.kernels import kernel
from recocluster.points import Array, Ragged, grown

START, STOP, LIMIT = range(3)

# A description keeps this many users of an item, or items of a user.
SKETCH = 256


class Timelines(NamedTuple):
    """Row r lies in the pooled arrays from `bounds[r, START]` to `bounds[r, STOP]`."""

    bounds: Array  # int64 (rows, 3); a row has room up to LIMIT
    other: Array  # int32: the item in a user's row, the user in an item's
    at: Array  # float64, ascending in a row; ties stay in order of arrival
    strength: Array  # float32
    used: int

    @classmethod
    def empty(cls) -> "Timelines":
        other, at, strength = (np.zeros(0, kind) for kind in (np.int32, np.float64, np.float32))
        return cls(np.zeros((0, 3), np.int64), other, at, strength, 0)

    def with_rows(self, count: int) -> "Timelines":
        return self._replace(bounds=grown(self.bounds, count))

    def extended(self, rows: Array, other: Array, at: Array, strength: Array) -> "Timelines":
        """With these events merged in. It takes over the arrays of `self`."""
        by_time = at.argsort(kind="stable")
        # Sorting plain integers is ten times as fast as sorting by two keys.
        packed = np.sort(rows[by_time].astype(np.int64) << 32 | np.arange(len(rows)))
        rows, order = packed >> 32, by_time[packed & 0xFFFFFFFF]
        size = self.used + _room_needed(self.bounds, rows)
        larger = Timelines(
            self.bounds,
            grown(self.other, size),
            grown(self.at, size),
            grown(self.strength, size),
            size,
        )
        _merge(larger, self.used, rows, other[order], at[order], strength[order])
        return larger

    def row(self, row: int) -> slice:
        return slice(self.bounds[row, START], self.bounds[row, STOP])

    def lengths(self, rows: Array) -> Array:
        return self.bounds[rows, STOP] - self.bounds[rows, START]

    def latest(self, rows: Array) -> Array:
        """The time of the last event in each of these rows, none of which is empty."""
        return self.at[self.bounds[rows, STOP] - 1]

    def holds(self, rows: Array, other: Array, at: Array, strength: Array) -> Array:
        """True for each event that is there already, or earlier in this batch."""
        order = np.lexsort((other, at, rows))
        held = np.empty(len(rows), bool)
        batch = rows[order], other[order], at[order], strength[order]
        held[order] = _holds(self, *batch)
        return held

    def described(self, rows: Array) -> Ragged:
        """Each row's likes as a sparse vector. The latest event of a pair decides."""
        lengths = self.lengths(rows)
        owner = np.repeat(np.arange(len(rows)), lengths)
        ends = np.cumsum(lengths)
        cells = np.arange(len(owner)) + np.repeat(self.bounds[rows, STOP] - ends, lengths)
        # Every long row keeps the keys of lowest hash, so that their samples still overlap.
        hashed = self.other[cells].astype(np.int64) * 2654435761 & 0xFFFFFFFF
        _, last = np.unique((owner << 32 | hashed)[::-1], return_index=True)
        owner, cells = owner[::-1][last], cells[::-1][last]
        liked = self.strength[cells] > 0
        owner, cells = owner[liked], cells[liked]
        kept = np.arange(len(owner)) - np.searchsorted(owner, owner) < SKETCH
        owner, cells = owner[kept], cells[kept]
        cells = cells[np.argsort(owner << 32 | self.other[cells])]
        offsets = np.searchsorted(owner, np.arange(len(rows) + 1))
        return Ragged.from_offsets(offsets, self.other[cells], self.strength[cells])


@kernel
def first_from(at: Array, low: int, high: int, moment: float) -> int:
    """The first place from `low` to `high` whose time is not before `moment`."""
    while low < high:
        middle = (low + high) // 2
        if at[middle] < moment:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _run_end(rows: Array, first: int) -> int:
    last = first + 1
    while last < len(rows) and rows[last] == rows[first]:
        last += 1
    return last


@kernel
def _new_room(bounds: Array, row: int, arriving: int) -> int:
    """The size of the row's next place in the pool, or 0 if it can stay where it is."""
    if bounds[row, STOP] + arriving <= bounds[row, LIMIT]:
        return 0
    return 2 * (bounds[row, STOP] - bounds[row, START]) + arriving


@kernel
def _room_needed(bounds: Array, rows: Array) -> int:
    room, first = 0, 0
    while first < len(rows):
        last = _run_end(rows, first)
        room += _new_room(bounds, rows[first], last - first)
        first = last
    return room


@kernel
def _merge(
    timelines: Timelines,
    used: int,
    rows: Array,
    new_other: Array,
    new_at: Array,
    new_strength: Array,
) -> None:
    bounds, other, at, strength, _ = timelines
    first = 0
    while first < len(rows):
        row, last = rows[first], _run_end(rows, first)
        start, stop = bounds[row, START], bounds[row, STOP]
        room = _new_room(bounds, row, last - first)
        if room:
            for old in range(start, stop):
                to = used + old - start
                other[to], at[to], strength[to] = other[old], at[old], strength[old]
            start, stop, used = used, used + stop - start, used + room
            bounds[row, START], bounds[row, LIMIT] = start, used
        bounds[row, STOP] = stop + last - first
        old = stop - 1
        for new in range(last - 1, first - 1, -1):
            while old >= start and at[old] > new_at[new]:
                to = old + new - first + 1
                other[to], at[to], strength[to] = other[old], at[old], strength[old]
                old -= 1
            to = old + new - first + 1
            other[to], at[to], strength[to] = new_other[new], new_at[new], new_strength[new]
        first = last


@kernel
def _holds(
    timelines: Timelines,
    rows: Array,
    new_other: Array,
    new_at: Array,
    new_strength: Array,
) -> Array:
    bounds, other, at, strength, _ = timelines
    held = np.zeros(len(rows), np.bool_)
    first = 0
    while first < len(rows):
        row, moment, last = rows[first], new_at[first], first + 1
        while last < len(rows) and rows[last] == row and new_at[last] == moment:
            held[last] = (
                new_other[last] == new_other[last - 1]
                and new_strength[last] == new_strength[last - 1]
            )
            last += 1
        old = first_from(at, bounds[row, START], bounds[row, STOP], moment)
        while old < bounds[row, STOP] and at[old] == moment:
            new = first_from(new_other, first, last, other[old])
            if new < last and new_other[new] == other[old]:
                held[new] = new_strength[new] == strength[old]
            old += 1
        first = last
    return held
