"""An edit distance, for names and codes with typing errors."""

import numpy as np

from recocluster.plugin import Array, Distance, ItemError, Items, Ragged, hookimpl, kernel

LONGEST = 1000  # a pair costs the product of its lengths


class Levenshtein(Distance):
    """The fewest insertions, deletions and replacements that turn one string into another."""

    name = "levenshtein"
    metric = True
    takes_vectors = False

    ignore_case: bool = True

    def encode(self, items: Items) -> Ragged:
        """A row for each string, with positions for keys and code points for values."""
        texts = []
        for position, item in enumerate(items):
            if not isinstance(item, str) or len(item) > LONGEST:
                cause = f"expected a string of up to {LONGEST} characters, not {item!r:.40}"
                raise ItemError(position, cause)
            texts.append(item.casefold() if self.ignore_case else item)
        offsets = np.cumsum([0, *map(len, texts)])
        positions = np.array([at for text in texts for at in range(len(text))])
        return Ragged.from_offsets(offsets, positions, np.array(list(map(ord, "".join(texts)))))

    def pairs(self, a: Ragged, rows_a: Array, b: Ragged, rows_b: Array) -> Array:
        a, b = a[rows_a], b[rows_b]
        return edits(a.values, a.starts, a.stops, b.values, b.starts, b.stops)


@kernel
def edits(
    a: Array, starts_a: Array, stops_a: Array, b: Array, starts_b: Array, stops_b: Array
) -> Array:
    found = np.empty(len(starts_a))
    for pair in range(len(found)):
        left, right = a[starts_a[pair] : stops_a[pair]], b[starts_b[pair] : stops_b[pair]]
        costs = np.arange(len(right) + 1)
        for i in range(len(left)):
            diagonal, costs[0] = costs[0], i + 1
            for j in range(len(right)):
                best = min(diagonal + (left[i] != right[j]), costs[j] + 1, costs[j + 1] + 1)
                diagonal, costs[j + 1] = costs[j + 1], best
        found[pair] = costs[-1]
    return found


@hookimpl
def register_distances() -> list[type[Distance]]:
    return [Levenshtein]
