"""Distances between sets, or weighted keys, whose vocabulary keeps growing."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np

from recocluster.plugin import Array, Distance, ItemError, Items, Points, Ragged
from recocluster.search import Index, InvertedIndex

LARGEST = float(np.finfo(np.float32).max)


def spelling(key: Any) -> str:
    """A key as text, so that 1, 1.0 and "1" are one key."""
    if isinstance(key, str):
        return key
    if isinstance(key, bool | np.bool_):
        return "true" if key else "false"
    if isinstance(key, Integral):
        return str(key)
    if isinstance(key, Real) and math.isfinite(key):
        return str(int(float(key))) if float(key).is_integer() else str(key)
    raise ValueError(f"a key is text or a number, not {key!r:.60}")


def hashed(spellings: Iterable[str]) -> Array:
    """An int64 for each text: the same in every process, with no table to keep."""
    digests = (
        hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
        for text in spellings
    )
    return np.frombuffer(b"".join(digests), "<i8").astype(np.int64)


def weights_of(item: Any, counted: bool, signed: bool) -> Mapping[str, float]:
    """An item's keys and their weights, none of them zero. Raises ValueError for a bad item."""
    if isinstance(item, set | frozenset | list | tuple):
        keys = [key if type(key) is str else spelling(key) for key in item]
        counted = counted and isinstance(item, list | tuple)
        return Counter(keys) if counted else dict.fromkeys(keys, 1.0)
    if not isinstance(item, Mapping):
        raise ValueError(f"expected a set, a list of keys or a dict of weights, not {item!r:.60}")
    weights: dict[str, float] = {}
    for key, weight in item.items():
        if not isinstance(weight, float | int | np.number) or not abs(float(weight)) <= LARGEST:
            raise ValueError(f"the weight of {key!r:.60} is {weight!r:.60}, not a usable number")
        if weight < 0 and not signed:
            raise ValueError(f"the weight of {key!r:.60} is negative")
        if abs(float(weight)) > 1e-37:  # anything less is zero as a float32
            name = spelling(key)
            weights[name] = weights.get(name, 0.0) + float(weight)
    return weights


class SparseDistance(Distance):
    """Items are sets, lists of keys, or dicts of key to weight. `encode` also takes a `Ragged`."""

    takes_vectors = False
    measure: ClassVar[Literal["cosine", "jaccard"]]

    def encode(self, items: Items | Ragged) -> Ragged:
        if isinstance(items, Ragged):
            return self._checked(items)
        numbers: dict[str, int] = {}
        cells: list[int] = []
        values: list[float] = []
        offsets = np.zeros(len(items) + 1, np.int64)
        for position, item in enumerate(items):
            # Empty items share a key that no other has, since equal items are at distance 0.
            weights = self._weights(position, item) or {"\0": 1.0}
            cells += [numbers.setdefault(key, len(numbers)) for key in weights]
            values += weights.values()
            offsets[position + 1] = len(cells)
        keys = hashed(numbers)
        ranks, at = np.argsort(np.argsort(keys)), np.array(cells, np.int64)
        owners = np.repeat(np.arange(len(items)), np.diff(offsets))
        order = np.argsort(owners * len(keys) + ranks[at])
        return Ragged.from_offsets(offsets, keys[at[order]], np.array(values)[order])

    def pairs(self, a: Ragged, rows_a: Array, b: Ragged, rows_b: Array) -> Array:
        return InvertedIndex.pairs(a, rows_a, b, rows_b, self.measure)

    def matrix(self, a: Ragged, b: Ragged) -> Array:
        return InvertedIndex.matrix(a, b, self.measure)

    def index(self, points: Points) -> Index:
        return InvertedIndex(self, self.measure)

    def describe(self, members: Items | Ragged) -> str | None:
        """The keys that weigh most, each member counting alike."""
        if isinstance(members, Ragged):
            return None
        totals: dict[str, float] = {}
        for position, member in enumerate(members):
            weights = self._weights(position, member)
            largest = max(map(abs, weights.values()), default=0.0) or 1.0
            for key, weight in weights.items():
                totals[key] = totals.get(key, 0.0) + weight / largest
        ranked = sorted(totals, key=lambda key: (-totals[key], key))[:4]
        return ", ".join(key for key in ranked if 3 * totals[key] >= totals[ranked[0]]) or None

    def _weights(self, position: int, item: Any) -> Mapping[str, float]:
        if isinstance(item, np.ndarray):  # a row of a 2-D array of keys
            item = item.tolist()
        try:
            return weights_of(item, self.measure == "cosine", self.measure == "cosine")
        except ValueError as error:
            raise ItemError(position, str(error)) from None

    def _checked(self, points: Ragged) -> Ragged:
        offsets, keys, values = points.csr()
        unsorted = np.zeros(len(keys) + 1, bool)
        unsorted[1:-1] = keys[1:] <= keys[:-1]
        unsorted[offsets] = False
        for bad, cause in (
            (~np.isfinite(values), "a weight is not finite"),
            ((values < 0) & (self.measure == "jaccard"), "a weight is negative"),
            (unsorted, "its keys do not ascend"),
        ):
            if bad.any():
                raise ItemError(int(np.searchsorted(offsets, bad.argmax(), "right")) - 1, cause)
        return Ragged.from_offsets(offsets, keys, values)


class Jaccard(SparseDistance):
    """One minus the shared part of two sets. With weights: summed minima over summed maxima."""

    name = "jaccard"
    metric = True
    measure = "jaccard"


class SparseCosine(SparseDistance):
    """One minus the cosine of two sparse vectors. A list counts each key as often as it occurs."""

    name = "sparse-cosine"
    measure = "cosine"
