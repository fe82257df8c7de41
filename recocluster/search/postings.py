"""Posting lists: for each key, the rows that have it and their values, in one growing arena."""

from typing import NamedTuple

import numpy as np

from recocluster.kernels import kernel
from recocluster.points import Array, Ragged, grown

KEY, START, LENGTH, ROOM = 0, 1, 2, 3


class Postings(NamedTuple):
    """List i of `lists` holds `rows[start:start + length]`, oldest first, and as many `values`."""

    table: Array  # a hash table of positions in `lists`; -1 is a free slot
    lists: Array  # (count, 4): KEY, START, LENGTH, ROOM
    rows: Array
    values: Array
    used: Array  # how many lists, and how many cells of the arena

    @classmethod
    def empty(cls) -> "Postings":
        lists, used = np.zeros((0, 4), np.int64), np.zeros(2, np.int64)
        table = np.full(16, -1, np.int32)
        return cls(table, lists, np.zeros(0, np.int32), np.zeros(0, np.float32), used)

    def entered(self, rows: Array, points: Ragged) -> "Postings":
        """These postings with more rows. Arrays are reused, so drop the old tuple."""
        offsets, keys, values = points.csr()
        table, lists, used = self.table, self.lists, self.used
        owners = np.empty(len(keys), np.int32)
        done = 0
        while (done := _name_lists(table, lists, used, keys, owners, done)) < len(keys):
            lists = grown(lists, 2 * len(lists) + 64)
            table = hash_table(lists[: used[0], KEY].copy(), 2 * len(lists))
        arena = _append(lists, self.rows, self.values, used, owners, offsets, rows, values)
        return Postings(table, lists, *arena, used)


@kernel
def slot_of(table: Array, keys: Array, key: int) -> int:
    """The slot that holds the position of `key` in `keys`, or else the free one that would."""
    mask = len(table) - 1
    slot = ((key ^ (key >> 32)) * -7046029254386353131 >> 32) & mask
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def hash_table(keys: Array, slots: int) -> Array:
    """A table of the positions of these distinct keys, with at least so many slots."""
    size = 16
    while size < slots:
        size *= 2
    table = np.full(size, -1, np.int32)
    for at in range(len(keys)):
        table[slot_of(table, keys, keys[at])] = at
    return table


@kernel
def lists_of(postings: Postings, keys: Array) -> tuple[Array, Array]:
    """The start and the length of each key's list."""
    starts, lengths = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    known = postings.lists[:, KEY]
    for at in range(len(keys)):
        owner = postings.table[slot_of(postings.table, known, keys[at])]
        if owner >= 0:
            starts[at], lengths[at] = postings.lists[owner, START], postings.lists[owner, LENGTH]
    return starts, lengths


@kernel
def purge(postings: Postings, keys: Array, alive: Array) -> None:
    """Drop the rows that are not alive from the lists of these keys."""
    known = postings.lists[:, KEY]
    for key in keys:
        entry = postings.lists[postings.table[slot_of(postings.table, known, key)]]
        end = entry[START]
        for cell in range(entry[START], entry[START] + entry[LENGTH]):
            postings.rows[end], postings.values[end] = postings.rows[cell], postings.values[cell]
            end += alive[postings.rows[cell]]
        entry[LENGTH] = end - entry[START]


@kernel
def _name_lists(
    table: Array, lists: Array, used: Array, keys: Array, owners: Array, first: int
) -> int:
    """Find or found each key's list. Returns where it stopped for want of room."""
    known = lists[:, KEY]
    for at in range(first, len(keys)):
        slot = slot_of(table, known, keys[at])
        if table[slot] < 0:
            if used[0] == len(lists):
                return at
            table[slot], known[used[0]] = used[0], keys[at]
            used[0] += 1
        owners[at] = table[slot]
    return len(keys)


@kernel
def _append(
    lists: Array,
    rows: Array,
    values: Array,
    used: Array,
    owners: Array,
    offsets: Array,
    new_rows: Array,
    new_values: Array,
) -> tuple[Array, Array]:
    for i in range(len(new_rows)):
        for at in range(offsets[i], offsets[i + 1]):
            entry = lists[owners[at]]
            length = entry[LENGTH]
            if length == entry[ROOM]:  # move to the arena's end, with twice the room
                end, room = used[1], max(1, 2 * length)
                if end + room > len(rows):
                    size = (end + room) * 3 // 2
                    more_rows, more_values = np.empty(size, np.int32), np.empty(size, np.float32)
                    _copy(rows, values, 0, more_rows, more_values, 0, end)
                    rows, values = more_rows, more_values
                _copy(rows, values, entry[START], rows, values, end, length)
                entry[START], entry[ROOM], used[1] = end, room, end + room
            rows[entry[START] + length], values[entry[START] + length] = new_rows[i], new_values[at]
            entry[LENGTH] += 1
    return rows, values


@kernel
def _copy(
    rows: Array, values: Array, start: int, to_rows: Array, to_values: Array, to: int, count: int
) -> None:
    for at in range(count):
        to_rows[to + at], to_values[to + at] = rows[start + at], values[start + at]
