"""Ids, times, metadata and counts as callers give them, checked and made plain."""

import math
import operator
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np

from recocluster.errors import InputError, ItemError, StoreError
from recocluster.values import dump


def as_list(values: Any, what: str) -> list[Any]:
    if type(values) is list:
        return values
    if isinstance(values, str | bytes | Mapping) or not np.iterable(values):
        raise InputError(
            f"{what} must be a sequence, not one {type(values).__name__}: wrap it in []"
        )
    if hasattr(values, "to_list"):  # a pandas or polars series
        return values.to_list()
    return values.tolist() if isinstance(values, np.ndarray) and values.ndim == 1 else list(values)


def as_batch(items: Any) -> tuple[Any, int]:
    """Items as an array, a matrix, a frame or a list, and how many they are."""
    if getattr(items, "shape", None):
        return items, items.shape[0]
    items = as_list(items, "items")
    return items, len(items)


def as_id(value: Any) -> str:
    return as_ids([value])[0]


def as_ids(values: Any, what: str = "ids") -> list[str]:
    """Ids as text. An integer is the same id as its decimal spelling."""
    ids = as_list(values, what)
    if not set(map(type, ids)) <= {str}:
        for value in ids:
            if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
                raise InputError(f"the id {value!r} is neither text nor an integer")
        ids = list(map(str, ids))
    if not all(ids):
        raise InputError(f"the id at position {ids.index('')} is empty")
    if not _is_plain("".join(ids)):
        bad = next(id_ for id_ in ids if not _is_plain(id_))
        raise InputError(f"the id {bad!r} holds a NUL or a lone surrogate")
    return ids


def _is_plain(text: str) -> bool:
    return "\0" not in text and (text.isascii() or text.encode(errors="ignore").decode() == text)


def distinct(ids: list[str]) -> list[str]:
    if len(set(ids)) < len(ids):
        raise InputError(f"item {Counter(ids).most_common(1)[0][0]!r} is in the batch twice")
    return ids


def as_count(value: Any, name: str, least: int = 0) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be a whole number, not {value!r}") from None
    if not least <= count < 2**62:
        raise InputError(f"{name} must be from {least} to 2**62, not {count}")
    return count


def as_seconds(at: Any) -> float:
    """Epoch seconds. A time with no zone is UTC, so that it means the same on every machine."""
    if isinstance(at, np.datetime64):
        at = at.astype("datetime64[us]").item()
    if isinstance(at, date):
        moment = at if isinstance(at, datetime) else datetime(at.year, at.month, at.day)
        if moment == moment:  # pandas' missing time is a datetime
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    elif isinstance(at, int | float | np.integer | np.floating) and math.isfinite(at):
        return float(at)
    raise InputError(f"the time {at!r} is neither epoch seconds nor a datetime")


def as_times(at: Any, count: int) -> list[float] | float:
    """One time for all (now, if None), or one each."""
    if at is None or isinstance(at, str) or not np.iterable(at):
        return time.time() if at is None else as_seconds(at)
    times = _one_each(list(at) if isinstance(at, np.ndarray) else as_list(at, "at"), count, "times")
    return each(as_seconds, times)


def as_meta(meta: Any, count: int) -> list[str | None] | None:
    """Each item's metadata as JSON, or None to keep what it has."""
    if meta is None:
        return None
    rows = frame_records(meta) if is_frame(meta) else as_list(meta, "meta")
    return each(_meta_text, _one_each(rows, count, "metadata entries"))


def _meta_text(entry: Any) -> str | None:
    if entry is not None and not isinstance(entry, Mapping):
        raise InputError(f"metadata must be a dict, not {type(entry).__name__}")
    return None if entry is None else dump(entry)


def _one_each(values: list[Any], count: int, what: str) -> list[Any]:
    if len(values) != count:
        raise InputError(f"there are {count} ids but {len(values)} {what}")
    return values


def each(convert: Any, values: Sequence[Any]) -> list[Any]:
    """Convert every value. A failure gives its position."""
    converted: list[Any] = []
    try:
        for value in values:
            converted.append(convert(value))
    except InputError as error:
        raise ItemError(len(converted), str(error)) from None
    return converted


@contextmanager
def naming(ids: Any) -> Iterator[None]:
    """Put the id in place of the position in an item's error."""
    try:
        yield
    except ItemError as error:
        raise InputError(f"item {ids[error.position]!r}: {error.cause}") from None


def as_target(path: str | os.PathLike[str], model: Path) -> Path:
    """Refuse, before any work, a path that cannot take a new file or that holds a database."""
    target = Path(path)
    own = {Path(f"{model}{suffix}") for suffix in ("", "-wal", "-shm", "-lock")}
    try:
        # Closing any descriptor of the model's file would drop SQLite's locks on it.
        if target.resolve() in own or (target.exists() and target.samefile(model)):
            raise InputError(f"{target} is the model's own file: name another to write")
        if target.suffix.lower() in (".db", ".sqlite", ".sqlite3") and target.exists():
            raise InputError(f"{target} looks like a database: name another file to write")
        if target.is_dir() or not target.parent.is_dir():
            cause = "it is a folder" if target.is_dir() else "its folder does not exist"
            raise StoreError(f"cannot write {target}: {cause}")
    except OSError as error:
        raise StoreError(f"cannot write {target}: {error.strerror}") from error
    return target


def is_frame(table: Any) -> bool:
    return hasattr(table, "columns") and hasattr(table, "to_numpy")


def frame_records(frame: Any) -> list[dict[str, Any]]:
    """The rows of a polars or pandas frame."""
    return frame.to_dicts() if hasattr(frame, "to_dicts") else frame.to_dict("records")
