"""Which items' metadata match a filter, kept as masks that follow the journal."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from recocluster import values
from recocluster.errors import InputError, blame
from recocluster.kernels import spans
from recocluster.points import Array, grown
from recocluster.roster import Roster
from recocluster.store.tables import Tables

CACHED = 64


def matches(meta: Mapping[str, Any], where: Mapping[str, Any]) -> bool:
    """Every key must match: by equality, by any of several values, or by a function."""
    for key, wanted in where.items():
        held = meta.get(key)
        if callable(wanted):
            with blame(f"the filter on {key!r}"):
                if held is None or not wanted(held):
                    return False
        elif _spellings(held).isdisjoint(_spellings(wanted)):
            return False
    return True


def _spellings(value: Any) -> set[str | None]:
    """Values compare as text, so that 1995 from a program equals "1995" from a file."""
    if isinstance(value, list | tuple | Set | np.ndarray):
        return set().union(*map(_spellings, value))
    if isinstance(value, bool | np.bool_):
        return {str(value).lower()}
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)
    return {None if value is None else str(value)}


class Filters:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._masks: dict[Any, tuple[int, Array]] = {}

    def mask(self, where: Mapping[str, Any], roster: Roster, revision: int) -> Array:
        """By row. The caller must not change it."""
        if not isinstance(where, Mapping):
            raise InputError(f"where must be a dict of metadata keys and values, not {where!r}")
        key = frozenset((name, frozenset(_spellings(wanted))) for name, wanted in where.items())
        cacheable = not any(map(callable, where.values()))
        known_at, mask = self._masks.pop(key, (-1, np.zeros(0, bool)))
        mask = grown(mask, len(roster.labels))
        if known_at != revision:
            changed = self.tables.since(known_at) if 0 <= known_at < revision else None
            rows = np.union1d(*changed) if changed else np.arange(roster.top)
            mask[rows[rows < len(mask)]] = False
            rows = rows[roster.holds(rows)]
            for span in spans(len(rows), 50_000):
                metas = values.load([meta or "{}" for *_, meta in self.tables.details(rows[span])])
                mask[rows[span]] = [matches(meta, where) for meta in metas]
        if cacheable:
            self._masks[key] = revision, mask
            if len(self._masks) > CACHED:
                del self._masks[next(iter(self._masks))]
        return mask
