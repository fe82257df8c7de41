"""A distance made from a plain function of two items, or from a numba kernel of two vectors."""

import functools
import reprlib
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from recocluster.components import Distance, DistanceFunction, Items
from recocluster.errors import PluginError
from recocluster.kernels import parallel, spans
from recocluster.points import Array, Points, objects
from recocluster.search import Index, as_vectors, general_index

PART = 8192  # pairs that are worth a thread


class FunctionDistance(Distance):
    """A subclass sets `name` and `function`, and `metric` if the triangle inequality holds."""

    function: ClassVar[DistanceFunction]

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        if hasattr(cls, "function"):
            cls.takes_vectors = cls._dispatcher() is not None

    @classmethod
    def _dispatcher(cls) -> Any:
        """The function as numba compiles it, or None for a plain one."""
        function = getattr(cls.function, "dispatcher", cls.function)  # unwraps `@kernel`
        return function if hasattr(function, "py_func") else None

    def encode(self, items: Items) -> Array:
        if self._dispatcher() or (isinstance(items, np.ndarray) and items.ndim == 2):
            return as_vectors(items)
        return objects(items)

    def pairs(self, a: Array, rows_a: Array, b: Array, rows_b: Array) -> Array:
        try:
            found = self._evaluate(a, rows_a, b, rows_b)
        except MemoryError:
            raise
        except Exception as error:
            for i, j in zip(rows_a, rows_b, strict=True):
                self._check(a[i], b[j])
            raise PluginError(
                f"distance {self.name!r} raised {type(error).__name__}: {error}"
            ) from error
        if len(found) and not found.min() >= 0:
            at = np.argmin(found >= 0)
            self._check(a[rows_a[at]], b[rows_b[at]])
            raise self._fault(f"returned {found[at]}", a[rows_a[at]], b[rows_b[at]])
        return found

    def index(self, points: Points) -> Index:
        return general_index(self, costly=not self._dispatcher(), guided=True)

    def _evaluate(self, a: Array, rows_a: Array, b: Array, rows_b: Array) -> Array:
        if not self._dispatcher():
            values = map(type(self).function, a[rows_a], b[rows_b])
            return np.fromiter(values, np.float64, len(rows_a))
        loop, found = _block_loop(self._dispatcher()), np.empty(len(rows_a))
        rows_a, rows_b = (np.ascontiguousarray(rows, np.int64) for rows in (rows_a, rows_b))
        parallel(
            lambda part: loop(a, rows_a[part], b, rows_b[part], found[part]),
            spans(len(found), PART),
        )
        return found

    def _check(self, left: Any, right: Any) -> None:
        """Call the function on one pair, and name the pair if it fails."""
        try:
            value = type(self).function(left, right)
        except Exception as error:
            raise self._fault(f"raised {type(error).__name__}: {error}", left, right) from error
        try:
            usable = float(value) >= 0
        except (TypeError, ValueError):
            usable = False
        if not usable:
            raise self._fault(f"returned {_short(value)}, not a number from 0 up,", left, right)

    def _fault(self, what: str, left: Any, right: Any) -> PluginError:
        return PluginError(f"distance {self.name!r} {what} for {_short(left)} and {_short(right)}")


def distance_from(
    function: DistanceFunction, name: str | None = None, metric: bool = False
) -> type[FunctionDistance]:
    """A distance class for a plugin to register. `metric` promises the triangle inequality."""
    name = name or getattr(function, "__name__", type(function).__name__)
    members = {"name": name, "metric": metric, "function": staticmethod(function)}
    return type(name, (FunctionDistance,), members | {"__doc__": function.__doc__})


def _short(value: Any) -> str:
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


@functools.lru_cache(maxsize=32)
def _block_loop(function: Any) -> Callable[..., None]:
    """Compiled around the function, so that it is inlined and its exceptions get through."""
    import numba

    @numba.njit(nogil=True)
    def loop(a: Array, rows_a: Array, b: Array, rows_b: Array, out: Array) -> None:
        for i in range(len(out)):
            out[i] = function(a[rows_a[i]], b[rows_b[i]])

    return loop
