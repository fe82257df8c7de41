"""How much an event counts: above 0 a like, 0 merely seen, below 0 a dislike."""

from typing import Any

import numpy as np

from recocluster.arguments import as_list
from recocluster.errors import InputError, ItemError
from recocluster.points import Array

NUMBERS = (float, int, np.floating, np.integer, np.bool_)


def as_weights(weights: Any, count: int, scale: float | None = None) -> Array:
    """One finite weight for all, or one each. Ratings up to `scale` become -1 to 1."""
    if scale is not None and (not isinstance(scale, NUMBERS) or not 0 < scale < np.inf):
        raise InputError(f"the scale must be the highest possible rating, not {scale!r}")
    if weights is None:
        if scale is not None:
            raise InputError("a scale needs ratings: pass them as the weights")
        return np.ones(count)
    cells = [weights] * count if isinstance(weights, NUMBERS) else as_list(weights, "weights")
    if len(cells) != count:
        raise InputError(f"there are {count} items but {len(cells)} weights")
    lowest, highest = (-1e300, 1e300) if scale is None else (0, scale)
    for position, cell in enumerate(cells):
        if not isinstance(cell, NUMBERS) or not lowest <= cell <= highest:
            wanted = "a finite number" if scale is None else f"a rating from 0 to {scale:g}"
            raise ItemError(position, f"the weight {cell!r} is not {wanted}")
    values = np.array(cells, float)
    return values if scale is None else 2 * values / scale - 1


def strength(weights: Array) -> Array:
    """Weights, damped so that a play count in the thousands does not drown the rest. 1 stays 1."""
    return (np.sign(weights) * np.log2(1 + np.abs(weights))).astype(np.float32)
