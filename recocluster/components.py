"""The five roles that plugins fill, and what the engine hands them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, PrivateAttr

from recocluster.points import Array, Points, State

if TYPE_CHECKING:
    from recocluster.search import Index, NeighbourGraph

OUTLIER = -1
UNPLACED = -2

# Vectors come as one 2-D float array; anything else as a list of JSON-like values and sets.
Items: TypeAlias = Array | Sequence[Any]


class Component(BaseModel):
    """A named piece of behaviour whose fields are its settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    role: ClassVar[str]
    name: ClassVar[str]
    revision: ClassVar[int] = 1  # raise it when the same settings give different results

    _state: State = PrivateAttr(default_factory=dict)

    @property
    def state(self) -> State:
        """What `fit` learned. It is kept in the model's file, so it holds no object arrays."""
        return self._state

    def with_state(self, state: State) -> Self:
        fitted = type(self)(**dict(self))
        fitted._state = state
        return fitted

    def refuses(self, roles: "Roles") -> str | None:
        """Why this component cannot work beside the others, if it cannot."""
        return None

    def summary(self) -> dict[str, Any]:
        """What was inferred from the data, as JSON values, for `info`."""
        return {}


class Distance(Component):
    """Encodes items and measures between them: symmetric, never negative, possibly infinite."""

    role = "distance"
    metric: ClassVar[bool] = False  # whether search may prune by the triangle inequality
    fitted: ClassVar[bool] = False  # whether it has a `fit`
    takes_vectors: ClassVar[bool] = True  # if not, lists stay lists and a frame's rows are records

    @abstractmethod
    def encode(self, items: Items) -> Points:
        """Validate and encode a batch. Raise `ItemError` for a bad item."""

    @abstractmethod
    def pairs(self, a: Any, rows_a: Array, b: Any, rows_b: Array) -> Array:
        """The float64 distance from `a[rows_a[i]]` to `b[rows_b[i]]`, for each i."""

    def matrix(self, a: Any, b: Any) -> Array:
        """The distances from each point of `a` to each of `b`, equal to those of `pairs`."""
        rows_a, rows_b = np.indices((len(a), len(b))).reshape(2, -1)
        return self.pairs(a, rows_a, b, rows_b).reshape(len(a), len(b))

    def index(self, points: Points) -> "Index":
        """An empty search index that suits this distance and points like these."""
        from recocluster.search import general_index

        return general_index(self)

    def fit(self, items: Items) -> State:
        """Learn from all the model's items. The engine then encodes them anew."""
        return {}

    def outgrown(self, arriving: Items, fitted_on: int, written_since: int) -> bool:
        """Whether to fit again now. `written_since` counts the `arriving` items too."""
        return written_since >= (fitted_on / 2 if fitted_on < 5000 else fitted_on)

    def coordinates(self, points: Any) -> Array | None:
        """Rows whose means and Euclidean distances make sense (NaN = missing), if there are any."""
        return None

    def describe(self, members: Items) -> str | None:
        """A readable label for a cluster, from a sample of its members."""
        return None


@dataclass
class View:
    """A space, or a copy of a region of it, as components see it. They change none of it."""

    graph: "NeighbourGraph"
    labels: Array  # int64 by row: a cluster, OUTLIER, or UNPLACED (as every dead row is)
    threshold: "ThresholdStrategy"
    total: int  # items in the whole space
    next_cluster: int  # above every label in use
    granularity: float = 0.0  # from -1 (broad topics) to 1 (near-duplicates)
    outliers: "OutlierFilter | None" = None


class ThresholdStrategy(Component):
    """Says how near is near enough to join."""

    role = "threshold"
    fitted: ClassVar[bool] = False  # whether it has a `fit`
    uniform: ClassVar[bool] = False  # whether every item has the same radius

    @abstractmethod
    def radii(self, view: View, rows: Array) -> Array:
        """For each of these items, the distance up to which a newcomer may join it."""

    def fit(self, view: View) -> State:
        """Learn from the whole space. Called as it grows; every item is then placed anew."""
        return {}


class Placement(NamedTuple):
    """Where items go. New clusters count up from `view.next_cluster`, with no gaps."""

    clusters: Array  # int64
    distances: Array  # to the cluster joined, or to the best one refused; inf if there is none
    merges: Array | None = None  # (m, 2): every member of the first cluster moves to the second


class Regrouping(NamedTuple):
    """Items that move. New clusters count up from `view.next_cluster`."""

    rows: Array
    clusters: Array


class Placer(ABC):
    """A membership rule at work on one space.

    It may keep state. Whenever labels change by another hand (a reclusterer, another process, a
    rollback), the engine drops it and starts a new one.
    """

    @abstractmethod
    def place(self, view: View, rows: Array) -> Placement:
        """Place these rows, in order. They are in the graph already, labelled UNPLACED."""

    @abstractmethod
    def assign(self, view: View, points: Points) -> Placement:
        """Where each point would go by itself, OUTLIER for nowhere. Changes no state."""

    def leave(self, view: View, rows: Array, clusters: Array) -> Regrouping | None:
        """These rows have left these clusters. Their points can still be read."""
        return None


class MembershipRule(Component):
    """Decides which cluster an arriving item joins."""

    role = "membership"
    # What to use where the settings name no threshold, or no reclusterer.
    threshold: ClassVar[str] = "local"
    reclusterer: ClassVar[str | None] = None

    @abstractmethod
    def start(self, view: View) -> Placer:
        """A placer for the space as it stands."""

    def check(self, view: View) -> list[str]:
        """The promises of this rule that the labels break."""
        return []


class OutlierFilter(Component):
    """Marks items that belong to no cluster."""

    role = "outliers"
    stage: ClassVar[Literal["before", "after"]] = "before"  # "after" may read the labels

    @abstractmethod
    def flag(self, view: View, rows: Array) -> Array:
        """True for each of these rows that is an outlier."""


@dataclass(frozen=True)
class Proposal:
    """A grouping of a region's rows. Numbers are arbitrary: the engine matches them to old ids."""

    labels: Array  # non-negative, or OUTLIER
    report: dict[str, Any] = field(default_factory=dict)  # JSON values, such as the MSE


class Reclusterer(Component):
    """Proposes a better grouping of items that are already placed."""

    role = "reclusterer"
    regional: ClassVar[bool] = False  # whether it can work on a few whole clusters at a time

    @abstractmethod
    def propose(self, region: View, count: int | None = None) -> Proposal:
        """Group a region, whose rows are all alive; into `count` clusters, if that is given.

        Labels from `region.next_cluster` up belong to no lasting cluster yet: placement founded
        them during this very call. Raise `SettingsError` for a `count` that cannot be honoured.
        """

    def due(self, changed: int, size: int) -> bool:
        """Whether to run by itself, now that `changed` of `size` items came, changed or left."""
        return 4 * changed >= size


class Roles(NamedTuple):
    """The components of one space."""

    distance: Distance
    membership: MembershipRule
    threshold: ThresholdStrategy
    outliers: OutlierFilter | None
    reclusterer: Reclusterer | None


DistanceFunction: TypeAlias = Callable[[Any, Any], float]
