"""Section 4's test for a natural clustering: its count holds over a wide range of scales."""

import numpy as np

from recocluster.plugin import Array

NOISE = 1e-3  # the weighted width that a plateau reaches by chance


def least_size(count: int) -> int:
    """How many of `count` items a cluster needs to be counted. Strays come and go at any scale."""
    return max(2, round(count**0.5 / 2))


def widest_plateau(scales: Array, counts: Array, weights: Array) -> tuple[float, float] | None:
    """The ends of the widest run of one count above 1, on a log axis; None if there is none.

    There are `counts[i]` clusters from `scales[i]` to the next, a range that weighs `weights[i]`.
    """
    counts, weights = counts[: len(scales) - 1], weights[: len(scales) - 1]
    if not (counts > 1).any():
        return None
    starts = np.flatnonzero(np.diff(counts, prepend=-1))
    widths = np.add.reduceat(np.diff(np.log(scales)) * weights * (counts > 1), starts)
    if widths[best := widths.argmax()] < NOISE:
        return None
    return float(scales[starts[best]]), float(scales[np.append(starts, len(counts))[best + 1]])
