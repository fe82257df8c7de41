"""Rows divided into cells around centres. It holds row numbers only, no copy of the points."""

import numpy as np

from recocluster.kernels import kernel, parallel, spans
from recocluster.points import Array, State, grown
from recocluster.search import products
from recocluster.search.gaps import LINE, gap, measure
from recocluster.search.products import FEW, Cells, serial_blas

SAMPLE = 24  # points for each centre that is trained
ROUNDS = 4


def cell_size(size: int) -> int:
    """Balances the cost of choosing cells against that of reading them."""
    return max(256, int(0.6 * size**0.5))


class Partition:
    """Cells, and the home cell of each row (-1 for none)."""

    def __init__(self, norm: int, state: State) -> None:
        self.norm, self.homes, self.splits = norm, state["homes"], state["splits"]
        self._arrange(state["centres"], state["radii"], float(state["unit"][0]))

    @classmethod
    def train(cls, norm: int, points: Array, rows: Array, count: int) -> "Partition":
        """About `count` cells that hold these rows."""
        sample = points[rows[:: len(rows) // 256 + 1]].astype(np.float64)
        steps = np.abs(np.diff(sample, axis=0)).max(axis=1)
        unit = 1 / max(np.median(steps[steps > 0]), 1e-150) if steps.any() else 1.0
        centres = np.zeros((1, points.shape[1]))
        if len(rows):
            centres = _centres(norm, points, rows, count, unit)
            _chain(norm, centres)
        state = {
            "centres": centres,
            "radii": np.zeros(len(centres)),
            "unit": np.array([unit]),
            "splits": np.zeros(len(centres), np.int64),
            "homes": np.full(len(points), -1, np.int32),
        }
        partition = cls(norm, state)
        partition.add(points, rows)
        return partition

    def state(self) -> State:
        cells = self.cells
        state = {"centres": cells.centres, "radii": cells.radii, "unit": np.array([cells.unit])}
        return state | {"homes": self.homes, "splits": self.splits}

    def add(self, points: Array, rows: Array) -> None:
        cells = self.cells
        self.homes = grown(self.homes, len(points), -1)
        homes = _homes(self.norm, cells.centres, cells.unit, points, rows)
        if not _enter(cells, self.norm, points, rows, homes, self.homes):
            self._arrange(cells.centres, cells.radii, cells.unit)

    def remove(self, rows: Array) -> None:
        left = np.unique(self.homes[rows])
        self.homes[rows] = -1
        _sift(self.cells, left, self.homes)

    def members(self, cell: int) -> Array:
        return self.cells.members[self.cells.starts[cell] :][: self.cells.counts[cell]]

    def tidy(self, points: Array, size: int) -> None:
        """Split crowded cells, and drop those that stand empty."""
        centres, radii, _, counts, _, unit = self.cells
        crowded = np.flatnonzero(counts > np.maximum(2 * size, 2 * self.splits))
        kept = counts > 0
        if not len(crowded) and kept.all():
            return
        groups = [self.members(cell) for cell in crowded.tolist()]
        new = [_centres(self.norm, points, rows, len(rows) // size, unit) for rows in groups]
        kept[crowded] = False
        self.homes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[self.homes].astype("i4")
        centres, old = np.concatenate([centres[kept], *new]), int(kept.sum())
        self._arrange(centres, np.append(radii[kept], np.zeros(len(centres) - old)), unit)
        if groups:
            self.add(points, np.concatenate(groups))
        # Identical points do not split: such a cell is left alone until it has doubled.
        stubborn = self.cells.counts[old:]
        self.splits = np.append(self.splits[kept], np.where(stubborn > 2 * size, stubborn, 0))

    def _arrange(self, centres: Array, radii: Array, unit: float) -> None:
        self.cells = Cells(centres, radii, *_sorted(self.homes, len(centres)), unit)


def centre_gaps(norm: int, points: Array, rows: Array, centres: Array, cells: Array) -> Array:
    gaps = np.empty(len(rows))
    measure((norm, LINE, 1.0), points, rows, centres, cells.astype(np.int64), gaps)
    return gaps


def _homes(norm: int, centres: Array, unit: float, points: Array, rows: Array) -> Array:
    homes = np.zeros((len(rows), 1), np.int32)

    def job(part: slice) -> None:
        products.route(norm, centres, unit, points, rows[part], 0.0, homes[part])

    if len(rows) < FEW:
        job(slice(None))
    elif len(centres) > 1:
        with serial_blas():
            parallel(job, spans(len(rows), 2048 if len(rows) > 2048 else 512))
    return homes[:, 0]


def _centres(norm: int, points: Array, rows: Array, count: int, unit: float) -> Array:
    """k-means on a sample. Half the centres start at random, the rest where points lie far out."""
    rng = np.random.default_rng(len(rows))
    rows = np.sort(rng.choice(rows, min(len(rows), SAMPLE * count + 64), replace=False))
    centres = points[rng.choice(rows, (count + 1) // 2, replace=False)].astype(np.float64)
    for remaining in range(min(ROUNDS, count // 2), -1 - (count < 16), -1):
        homes = _homes(norm, centres, unit, points, rows)
        means = _means(points, rows, homes, len(centres))
        wanted = -((len(means) - count) // max(remaining, 1)) if remaining > 0 else 0
        if wanted > 0:
            gaps = centre_gaps(norm, points, rows, centres, homes)
            weights = (gaps / (gaps.max() or 1)) ** 2 / rng.exponential(size=len(rows))
            far = np.argsort(-weights)[:wanted]
            means = np.concatenate([means, points[rows[far[weights[far] > 0]]]])
        centres = means
    return centres


@kernel
def _chain(norm: int, centres: Array) -> None:
    """Put after each centre the nearest of the rest, so that a run of cells shares its reading."""
    for at in range(1, len(centres)):
        nearest, least = at, np.inf
        for other in range(at, len(centres)):
            value = gap(norm, centres, at - 1, centres, other)
            nearest, least = (other, value) if value < least else (nearest, least)
        for axis in range(centres.shape[1]):
            centres[at, axis], centres[nearest, axis] = centres[nearest, axis], centres[at, axis]


@kernel
def _means(points: Array, rows: Array, homes: Array, count: int) -> Array:
    """The mean of each cell that has any points."""
    sums, sizes, kept = np.zeros((count, points.shape[1])), np.zeros(count), 0
    for i in range(len(rows)):
        sizes[homes[i]] += 1
        for axis in range(points.shape[1]):
            sums[homes[i], axis] += points[rows[i], axis]
    for cell in range(count):
        for axis in range(points.shape[1]):
            sums[kept, axis] = sums[cell, axis] / sizes[cell]
        kept += sizes[cell] > 0
    return sums[:kept]


@kernel
def _sorted(homes: Array, count: int) -> tuple[Array, Array, Array]:
    """Starts, counts and members, with room for each cell to grow."""
    starts, counts = np.zeros(count + 1, np.int64), np.zeros(count, np.int64)
    for home in homes:
        if home >= 0:
            counts[home] += 1
    for cell in range(count):
        starts[cell + 1], counts[cell] = starts[cell] + counts[cell] * 3 // 2 + 128, 0
    members = np.empty(starts[-1], np.int64)
    for row in range(len(homes)):
        if homes[row] >= 0:
            members[starts[homes[row]] + counts[homes[row]]] = row
            counts[homes[row]] += 1
    return starts, counts, members


@kernel
def _enter(cells: Cells, norm: int, points: Array, rows: Array, new: Array, homes: Array) -> bool:
    """False if a cell ran out of room, so that the members must be sorted anew."""
    centres, radii, starts, counts, members, _ = cells
    fits = True
    for i in range(len(rows)):
        cell = homes[rows[i]] = new[i]
        radii[cell] = max(radii[cell], gap(norm, points, rows[i], centres, np.int64(cell)))  # type: ignore[arg-type]
        fits &= starts[cell] + counts[cell] < starts[cell + 1]
        if fits:
            members[starts[cell] + counts[cell]] = rows[i]
            counts[cell] += 1
    return fits


@kernel
def _sift(cells: Cells, changed: Array, homes: Array) -> None:
    _, _, starts, counts, members, _ = cells
    for cell in changed:
        kept = starts[cell]
        for at in range(starts[cell], starts[cell] + counts[cell]):
            members[kept] = members[at]
            kept += homes[members[at]] == cell
        counts[cell] = kept - starts[cell]
