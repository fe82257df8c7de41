"""One threshold for all items."""

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, ThresholdStrategy, View


class Fixed(ThresholdStrategy):
    """Join at this distance or nearer."""

    name = "fixed"
    uniform = True

    value: float = Field(ge=0)

    def radii(self, view: View, rows: Array) -> Array:
        return np.full(len(rows), self.value)
