"""Items and metadata as JSON text, with sets kept as sets."""

import json
from collections.abc import Mapping, Set
from datetime import date, time
from decimal import Decimal
from typing import Any

import numpy as np

from recocluster.errors import InputError

MAX_CHARACTERS = 10_000_000
MAX_DEPTH = 64
SET = "$set"


def _plain(value: Any) -> Any:
    if isinstance(value, Set):
        return {SET: sorted(value, key=repr)}
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    raise InputError(f"a {type(value).__name__} cannot be stored: use JSON-like values or sets")


_encode = json.JSONEncoder(
    default=_plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")
).encode


def _tidy(record: Mapping[Any, Any]) -> dict[str, Any]:
    """NaN marks a missing cell, and JSON's keys are text."""
    return {
        str(key): None if isinstance(cell, float | np.floating) and cell != cell else cell
        for key, cell in record.items()
    }


def dump(value: Any) -> str:
    try:
        try:
            text = _encode(value)
        except (TypeError, ValueError):
            if not isinstance(value, Mapping):
                raise
            text = _encode(_tidy(value))
        if not text.isascii():
            text.encode()
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"it is nested more than {MAX_DEPTH} deep") from None
    except (TypeError, ValueError) as error:
        cause = "it holds NaN or infinity" if "Out of range" in str(error) else str(error)
        raise InputError(cause) from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"it is longer than {MAX_CHARACTERS:,} characters")
    if len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        check_depth(value)
    return text


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [node for node in level if isinstance(node, Mapping | list | tuple)]
        if not nests:
            return
        level = [
            c for node in nests for c in (node.values() if isinstance(node, Mapping) else node)
        ]
    raise InputError(f"it is nested more than {MAX_DEPTH} deep")


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _revive(found: dict[str, Any]) -> Any:
    members = found.get(SET)
    is_set = len(found) == 1 and isinstance(members, list)
    return frozenset(_hashable(members)) if is_set else found


def load(texts: list[str]) -> list[Any]:
    joined = f"[{','.join(texts)}]"
    return json.loads(joined, object_hook=_revive if SET in joined else None)
