"""How significant it is that two terms share sentences: the weight g of equation 3.

Each measure takes the sentences with both terms, with the one, with the other, and in all.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from recocluster.plugin import Array

Significance: TypeAlias = Literal["dice", "poisson", "log-likelihood"]


def dice(both: Array, a: Array, b: Array, total: int) -> Array:
    return 2 * both / (a + b)


def poisson(both: Array, a: Array, b: Array, total: int) -> Array:
    """Quasthoff and Wolff's measure; 0 for pairs that meet less often than chance has it."""
    from scipy.special import gammaln

    expected = a * b / total
    surprise = expected - both * np.log(expected) + gammaln(both + 1)
    return np.where(both >= expected, surprise / np.log(max(total, 2)), 0)


def log_likelihood(both: Array, a: Array, b: Array, total: int) -> Array:
    """Dunning's ratio; 0 for pairs that meet no more often than chance has it."""
    from scipy.special import xlogy

    counts = np.arange(total + 1.0)
    x_log_x = xlogy(counts, counts)
    cells = x_log_x[both] + x_log_x[total - a - b + both] + (x_log_x[a - both] + x_log_x[b - both])
    margins = x_log_x + x_log_x[::-1]
    ratio = 2 * (cells - (margins[a] + margins[b]) + x_log_x[total])
    return np.where(both * total > a * b, ratio, 0)


MEASURES: dict[Significance, Callable[[Array, Array, Array, int], Array]] = {
    "dice": dice,
    "poisson": poisson,
    "log-likelihood": log_likelihood,
}
