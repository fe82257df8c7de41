"""Encoded items: an array with a row each, ragged rows, or a bundle of these side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
State: TypeAlias = dict[str, Array]


@dataclass(frozen=True)
class Ragged:
    """Sparse rows. Row i has `keys[starts[i]:stops[i]]`, ascending, and as many `values`."""

    starts: Array  # int64
    stops: Array  # int64
    keys: Array  # int64
    values: Array  # float32

    @classmethod
    def from_offsets(cls, offsets: Array, keys: Array, values: Array) -> "Ragged":
        """From the three arrays of a CSR matrix."""
        offsets = offsets.astype(np.int64)
        keys, values = np.asarray(keys, np.int64), np.asarray(values, np.float32)
        return cls(offsets[:-1].copy(), offsets[1:].copy(), keys, values)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array | slice) -> "Ragged":
        return Ragged(self.starts[rows], self.stops[rows], self.keys, self.values)

    def csr(self) -> tuple[Array, Array, Array]:
        """Offsets, keys and values, packed in row order."""
        lengths = self.stops - self.starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        cells = np.arange(offsets[-1]) + np.repeat(self.starts - offsets[:-1], lengths)
        return offsets, self.keys[cells], self.values[cells]


@dataclass(frozen=True)
class Bundle:
    """Several encodings of the same items."""

    parts: tuple["Points", ...]

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, rows: Array | slice) -> "Bundle":
        return Bundle(tuple(part[rows] for part in self.parts))


Points: TypeAlias = Array | Ragged | Bundle


def objects(values: Any) -> Array:
    """A flat array of Python objects, whatever their shape."""
    return np.fromiter(values, object, len(values))


def grown(array: Array, count: int, fill: Any = 0) -> Array:
    """`array` itself if it has `count` rows, or else a copy with those and room to spare."""
    if count <= len(array):
        return array
    larger = np.zeros((max(count, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill != 0:
        larger[len(array) :] = fill
    return larger


def put(table: Any, rows: Array, points: Points) -> Points:
    """`table` (None at first) with `points` written at `rows`. It grows as needed."""
    count = int(rows.max(initial=-1)) + 1
    if isinstance(points, Bundle):
        tables = table.parts if table is not None else [None] * len(points.parts)
        return Bundle(tuple(put(t, rows, p) for t, p in zip(tables, points.parts, strict=True)))
    if isinstance(points, Ragged):
        return _put_ragged(points[:0] if table is None else table, rows, points, count)
    table = points[:0] if table is None else table
    table = grown(table.astype(np.result_type(table, points), copy=False), count)
    table[rows] = points
    return table


def _put_ragged(table: Ragged, rows: Array, points: Ragged, count: int) -> Ragged:
    offsets, new_keys, new_values = points.csr()
    starts, stops = grown(table.starts, count), grown(table.stops, count)
    keys, values, end = table.keys, table.values, int(stops.max(initial=0))
    if end == 0 or end + len(new_keys) > len(keys):  # repack, which drops replaced rows
        stops[rows] = starts[rows]
        packed, keys, values = Ragged(starts, stops, keys, values).csr()
        starts, stops, end = packed[:-1].copy(), packed[1:].copy(), len(keys)
        room = (end + len(new_keys)) * 3 // 2
        keys, values = grown(keys, room), grown(values, room)
    keys[end : end + len(new_keys)], values[end : end + len(new_keys)] = new_keys, new_values
    starts[rows], stops[rows] = end + offsets[:-1], end + offsets[1:]
    return Ragged(starts, stops, keys, values)


def nested(prefix: str, state: State) -> State:
    return {f"{prefix}.{name}": array for name, array in state.items()}


def unnested(prefix: str, state: State) -> State:
    """The arrays that `nested` put under this prefix."""
    names = [name for name in state if name.startswith(f"{prefix}.")]
    return {name[len(prefix) + 1 :]: state[name] for name in names}


def flatten(points: Points, name: str = "points") -> State:
    """Named plain arrays, from which `unflatten` rebuilds the points."""
    if isinstance(points, Bundle):
        parts = [flatten(part, f"{name}.{at}") for at, part in enumerate(points.parts)]
        state = {key: array for part in parts for key, array in part.items()}
        return state | {f"{name}.parts": np.array([len(parts)])}
    if isinstance(points, Ragged):
        return dict(zip(_ragged_names(name), points.csr(), strict=True))
    return {name: points}


def unflatten(state: Mapping[str, Array], name: str = "points") -> Points:
    if f"{name}.parts" in state:
        count = state[f"{name}.parts"][0]
        return Bundle(tuple(unflatten(state, f"{name}.{at}") for at in range(count)))
    if name in state:
        return state[name]
    return Ragged.from_offsets(*(state[key] for key in _ragged_names(name)))


def _ragged_names(name: str) -> list[str]:
    return [f"{name}.{field}" for field in ("offsets", "keys", "values")]
