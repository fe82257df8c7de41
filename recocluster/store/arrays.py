"""Shelves of named arrays, kept in checksummed chunks: fitted state and saved graphs."""

import json
import zlib

import numpy as np

from recocluster.errors import PluginError, StoreError
from recocluster.points import Array, State
from recocluster.store.database import Database

CHUNK = 1 << 20


class DamagedError(StoreError):
    """A shelf that does not hold what was written."""


def clear(db: Database, shelf: str) -> None:
    db.execute("DELETE FROM arrays WHERE shelf = ?", shelf)


def save(db: Database, shelf: str, state: State) -> None:
    clear(db, shelf)
    for name, value in state.items():
        array = np.asarray(value, order="C")
        if array.dtype.hasobject:
            raise PluginError(f"the array {name!r} holds Python objects, which cannot be stored")
        layout, data = (name, array.dtype.str, json.dumps(array.shape)), _bytes(array)
        for start in range(0, max(len(data), 1), CHUNK):
            chunk = data[start : start + CHUNK].data
            row = shelf, *layout, start, _checksum(layout, start, len(state), chunk), chunk
            db.execute("INSERT INTO arrays VALUES (?, ?, ?, ?, ?, ?, ?)", *row)


def load(db: Database, shelf: str) -> State:
    state: State = {}
    unfilled = 0
    chunks = db.execute("SELECT rowid, name FROM arrays WHERE shelf = ?", shelf)
    count = len({name for _, name in chunks})
    for rowid, name in chunks:
        ((dtype, shape, start, checksum, chunk),) = db.execute(
            "SELECT dtype, shape, start, checksum, data FROM arrays WHERE rowid = ?", rowid
        )
        if checksum != _checksum((name, dtype, shape), start, count, chunk) or "O" in dtype:
            raise DamagedError(f"{db.path}: the array {name!r} of {shelf!r} is damaged")
        if name not in state:
            state[name] = np.empty(json.loads(shape), dtype)
            unfilled += state[name].nbytes
        _bytes(state[name])[start : start + len(chunk)] = np.frombuffer(chunk, np.uint8)
        unfilled -= len(chunk)
    if unfilled:
        raise DamagedError(f"{db.path}: part of {shelf!r} is missing")
    return state


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _checksum(layout: tuple[str, ...], start: int, count: int, chunk: bytes | memoryview) -> int:
    return zlib.crc32(chunk, zlib.crc32(json.dumps([layout, start, count]).encode()))
