"""Items as callers give them, brought to the one shape that a model holds."""

from collections.abc import Mapping, Set
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from recocluster import values
from recocluster.arguments import as_list, each, frame_records, is_frame
from recocluster.components import Items
from recocluster.errors import InputError, ItemError
from recocluster.points import Array

MAX_WIDTH = 65_536

Kind = Literal["vector", "text", "record", "set", "weights", "value"]
DEFAULT_DISTANCES = {
    "vector": "euclidean",
    "text": "text",
    "record": "mixed",
    "set": "jaccard",
    "weights": "sparse-cosine",
}
LATITUDES, LONGITUDES = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


class Shape(NamedTuple):
    """What a model's items are like, as its first batch decided."""

    kind: Kind
    width: int = 0
    dtype: str = ""
    columns: tuple[str, ...] = ()  # of the frame that the vectors came from, in stored order

    def default_distance(self) -> str:
        if self.kind not in DEFAULT_DISTANCES:
            raise InputError("these items are no vectors, texts, records or sets: name a distance")
        return "haversine" if place_columns(self.columns) else DEFAULT_DISTANCES[self.kind]


def place_columns(columns: Any) -> tuple[str, ...] | None:
    """Latitude and then longitude, if the columns are just these."""
    ordered = tuple(sorted(columns, key=lambda name: name.strip().lower() in LONGITUDES))
    names = [name.strip().lower() for name in ordered]
    return ordered if len(names) == 2 and names[0] in LATITUDES and names[1] in LONGITUDES else None


def admit(
    items: Any, shape: Shape | None, takes_vectors: bool | None, widen: bool = True
) -> tuple[Items, Shape]:
    """The items as a distance gets them, and the shape of the model once it holds them.

    `takes_vectors` is None where no distance is chosen yet. A query does not `widen` to float64.
    """
    wants_vectors = shape.kind == "vector" if shape else takes_vectors is not False
    columns = shape.columns if shape else ()
    kind: Kind | None = None
    if is_frame(items):
        items, columns = _from_frame(items, shape, wants_vectors)
    elif hasattr(items, "tocsr"):
        if wants_vectors and (shape or takes_vectors):
            items = items.toarray()
        else:
            items, kind = _sparse_rows(items.tocsr()), "weights"
    elif not isinstance(items, np.ndarray):
        items = as_list(items, "items")

    given_as_vectors = isinstance(items, np.ndarray) and items.ndim == 2 and _is_numeric(items)
    if shape is None and (given_as_vectors or (wants_vectors and _looks_numeric(items))):
        shape = Shape(
            "vector", np.size(np.asarray(items[0], object)), _precision(items[0]), columns
        )
    if shape and shape.kind == "vector":
        return _vectors(items, shape, widen)
    items = as_list(items, "items")
    return values.load(each(values.dump, items)), shape or Shape(kind or _kind_of(items[0]))


def _is_numeric(array: Array) -> bool:
    return array.dtype.kind in "fiub"


def _precision(first: Any) -> str:
    return "float32" if getattr(first, "dtype", None) in (np.float32, np.float16) else "float64"


def _looks_numeric(items: Any) -> bool:
    first = items[0]
    if isinstance(first, list | tuple | np.ndarray):
        first = first[0] if len(first) else None
    return isinstance(first, int | float | np.number | np.bool_)


def _kind_of(item: Any) -> Kind:
    if isinstance(item, str):
        return "text"
    if isinstance(item, Mapping):
        return "record"
    keys = isinstance(item, list | tuple) and all(isinstance(key, str) for key in item)
    return "set" if keys or isinstance(item, Set) else "value"


def _from_frame(
    frame: Any, shape: Shape | None, wants_vectors: bool
) -> tuple[Any, tuple[str, ...]]:
    names = {str(name): name for name in frame.columns}
    if len(names) < len(frame.columns):
        raise InputError("the frame has two columns of one name")
    columns = (shape.columns if shape else place_columns(names)) or tuple(names)
    if wants_vectors:
        if set(columns) != set(names):
            raise InputError(f"the model's columns are {list(columns)}, not {list(names)}")
        cells = frame[[names[name] for name in columns]].to_numpy()
        if cells.dtype == object and all(isinstance(cell, int | float) for cell in cells.flat):
            cells = cells.astype(float)  # pandas' nullable columns
        if shape or (_is_numeric(cells) and not np.isnan(cells).any()):
            return cells, columns
    return frame_records(frame), ()


def _sparse_rows(matrix: Any) -> list[dict[str, float]]:
    matrix = matrix.copy()
    matrix.sum_duplicates()
    keys, weights = list(map(str, matrix.indices.tolist())), matrix.data.astype(float).tolist()
    spans = pairwise(matrix.indptr.tolist())
    return [dict(zip(keys[a:b], weights[a:b], strict=True)) for a, b in spans]


def _vectors(items: Any, shape: Shape, widen: bool) -> tuple[Array, Shape]:
    if not 0 < shape.width <= MAX_WIDTH:
        raise ItemError(0, f"a vector needs from 1 to {MAX_WIDTH:,} numbers, not {shape.width:,}")
    try:
        vectors = np.asarray(items)
        sound = _is_numeric(vectors) and vectors.ndim <= 2
        vectors = vectors.reshape(len(items), shape.width)
    except ValueError:
        sound = False
    if not sound:
        vectors = np.array(each(lambda item: _vector(item, shape.width), items))
    if not np.isfinite(vectors).all():
        at = np.isfinite(vectors).all(axis=1).argmin()
        raise ItemError(
            at, f"the vector holds {'NaN' if np.isnan(vectors[at]).any() else 'infinity'}"
        )
    if vectors.dtype not in (np.float32, np.float16) and shape.dtype == "float32":
        with np.errstate(over="ignore"):
            narrow = vectors.astype(np.float32)
            if ((narrow != vectors) if widen else np.isinf(narrow)).any():
                shape = shape._replace(dtype="float64")
    return np.ascontiguousarray(vectors, shape.dtype), shape


def _vector(item: Any, width: int) -> Array:
    cells = np.asarray(item, object).ravel()
    if not all(isinstance(cell, int | float | np.number | np.bool_) for cell in cells):
        raise InputError(f"the model holds vectors of {width} numbers, and this is {item!r:.60}")
    if len(cells) != width or np.ndim(item) > 1:
        found = len(cells) if np.ndim(item) <= 1 else f"the shape {np.shape(item)}"
        raise InputError(f"the model holds vectors of width {width}, and this has {found}")
    try:
        return cells.astype(float)
    except (OverflowError, TypeError) as error:
        raise InputError(str(error)) from None
