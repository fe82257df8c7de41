"""What the checks of one component share: its data, and small spaces built on that."""

import copy
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from recocluster.components import UNPLACED, Distance, Items, Roles, ThresholdStrategy, View
from recocluster.items import admit
from recocluster.points import Array, Points, flatten
from recocluster.registry import component as named
from recocluster.search import NeighbourGraph
from recocluster.testing.samples import samples
from recocluster.unions import roots, unite


class ConformanceError(AssertionError):
    """A component breaks the contract of its role."""


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ConformanceError(otherwise)


def close(a: Array, b: Array) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=True)


def require_array(array: Any, count: int, kinds: str, what: str) -> None:
    """`kinds` are numpy's letters for the types allowed."""
    require(isinstance(array, np.ndarray), f"{what} is a {type(array).__name__}, not an array")
    require(array.shape == (count,), f"{what} has the shape {array.shape}, not ({count},)")
    require(array.dtype.kind in kinds or not count, f"{what} has the wrong type, {array.dtype}")


class Trial:
    """A component, with items and the other components that it is tried beside."""

    def __init__(
        self, component: Any, items: Sequence[Any] | None, distance: Distance | str | None
    ) -> None:
        self.component, self._items = component, items
        self._distance = component if component.role == "distance" else distance or "euclidean"

    @cached_property
    def unfitted(self) -> Distance:
        given = self._distance
        return named("distance", given) if isinstance(given, str) else given

    @cached_property
    def items(self) -> Any:
        if self._items is not None:
            return admit(self._items, None, self.unfitted.takes_vectors)[0]
        refusals = []
        for items in samples():
            try:
                distance = self.fit(items)
                points = distance.encode(items)
                distance.pairs(points, np.arange(3), points, np.arange(3, 6))
            except Exception as error:
                refusals.append(str(error))
            else:
                return items
        raise ConformanceError(f"give some items, as the kit's own were refused: {refusals}")

    def fit(self, items: Items) -> Distance:
        distance = self.unfitted
        return distance.with_state(distance.fit(items)) if distance.fitted else distance

    @cached_property
    def distance(self) -> Distance:
        return self.fit(self.items)

    @cached_property
    def points(self) -> Points:
        return self.distance.encode(self.items)

    @cached_property
    def rows(self) -> Array:
        return np.arange(len(self.items))

    @cached_property
    def matrix(self) -> Array:
        """All distances, by `pairs`."""
        return Distance.matrix(self.distance, self.points, self.points)

    @cached_property
    def radius(self) -> float:
        """A distance that reaches the fifth neighbour of most items, and that no pair is at."""
        reach = np.sort(self.matrix)[:, 5]
        reach = np.quantile(np.where(np.isfinite(reach), reach, 0), 0.9)
        beyond = self.matrix[(self.matrix > reach * 1.001) & np.isfinite(self.matrix)]
        return float((reach * 1.001 + beyond.min(initial=2 * reach + 1)) / 2)

    def view(self, count: int | None = None, placed: bool = True) -> View:
        """A new space of the first items, labelled by their connected components if `placed`."""
        rows = self.rows[:count]
        graph = NeighbourGraph.of(self.distance, self.points[rows])
        labels = np.full(len(graph.alive), UNPLACED, np.int64)
        if placed:
            parents = rows.copy()
            unite(parents, *map(np.ascontiguousarray, np.nonzero(self.near[rows][:, rows])))
            labels[rows] = np.unique(roots(parents), return_inverse=True)[1]
        view = View(graph, labels, self.threshold, len(rows), int(labels.max(initial=-1)) + 1)
        if self.threshold.fitted:
            view.threshold = self.threshold.with_state(self.threshold.fit(view))
        return view

    @cached_property
    def near(self) -> Array:
        return self.matrix <= self.radius

    @cached_property
    def threshold(self) -> ThresholdStrategy:
        """The threshold to work beside. A component that refuses the company fails here."""
        roles: dict[str, Any] = dict.fromkeys(Roles._fields)
        roles["membership"] = named("membership", "neighbours")
        roles["threshold"] = named("threshold", "fixed", value=self.radius)
        roles |= {self.component.role: self.component, "distance": self.distance}
        reason = self.component.refuses(Roles(**roles))
        require(reason is None, f"give the checks a distance that suits it, since {reason}")
        return roles["threshold"]


@contextmanager
def left_alone(view: View) -> Iterator[None]:
    """Fails if the body changes the view."""

    def contents() -> dict[str, Any]:
        graph = view.graph
        parts = {"labels": view.labels, "next_cluster": view.next_cluster, "alive": graph.alive}
        parts |= {"neighbours": graph.neighbours, "distances": graph.distances}
        return parts | flatten(graph.points)

    before = copy.deepcopy(contents())
    yield
    for name, after in contents().items():
        require(same(before[name], after), f"it changed the view's {name}")


def same(a: Any, b: Any) -> bool:
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype == object:
        return a.shape == b.shape and all(map(np.array_equal, a.flat, b.flat))
    return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")


def require_storable(state: Any) -> None:
    for name, array in state.items():
        plain = isinstance(array, np.ndarray) and not array.dtype.hasobject
        require(isinstance(name, str) and plain, f"the state's {name!r} is not a plain array")


def settings_round_trip(trial: Trial) -> None:
    """It has a name and a revision, and its settings and summary survive JSON."""
    component = trial.component
    require(isinstance(component.name, str) and component.name, "it has no name")
    require(isinstance(component.revision, int), "its revision is not an integer")
    restored = type(component)(**json.loads(component.model_dump_json()))
    require(dict(restored) == dict(component), f"{component!r} came back as {restored!r}")
    json.dumps((trial.distance if component.role == "distance" else component).summary())
