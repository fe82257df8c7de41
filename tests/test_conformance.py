import itertools

import numpy as np
import pytest
from pydantic import Field

from recocluster import testing
from recocluster.errors import InputError
from recocluster.plugin import (
    OUTLIER,
    Distance,
    ItemError,
    MembershipRule,
    OutlierFilter,
    Placement,
    Placer,
    Proposal,
    Reclusterer,
    SettingsError,
    ThresholdStrategy,
    component,
)
from recocluster.registry import registry
from recocluster.search import ScanIndex
from recocluster.testing.samples import samples

VECTORS, TEXTS, SETS, RECORDS = samples()
ITEMS = {"mixed": RECORDS, "jaccard": SETS, "sparse-cosine": SETS}
SETTINGS = {"fixed": {"value": 1.0}}
SHIPPED = [
    (role, name)
    for role, entries in registry().entries.items()
    for name, entry in entries.items()
    if entry.package == "recocluster"
]


@pytest.mark.parametrize(("role", "name"), SHIPPED)
def test_every_shipped_component_conforms(role, name):
    shipped = component(role, name, **SETTINGS.get(name, {}))
    for_text = type(shipped).__module__.startswith("recocluster_text")
    testing.conform(shipped, TEXTS if for_text else ITEMS.get(name), "text" if for_text else None)


class Line(Distance):
    name = "line"

    def encode(self, items):
        return np.asarray(items)

    def pairs(self, a, rows_a, b, rows_b):
        return np.abs(a[rows_a, 0] - b[rows_b, 0])


class Everywhere(ThresholdStrategy):
    name = "everywhere"

    def radii(self, view, rows):
        return 1.0 + rows


class Last(OutlierFilter):
    name = "last"

    def flag(self, view, rows):
        return rows > 80


class Halves(Reclusterer):
    name = "halves"
    regional = True

    def propose(self, region, count=None):
        if count:
            raise SettingsError("it takes no count")
        return Proposal(region.graph.rows() % 2)


class Loners(Placer):
    def place(self, view, rows):
        return Placement(view.next_cluster + np.arange(len(rows)), np.full(len(rows), np.inf))

    def assign(self, view, points):
        return Placement(np.full(len(points), OUTLIER), np.full(len(points), np.inf))


class Alone(MembershipRule):
    name = "alone"

    def start(self, view):
        return Loners()


def spoiled(base, **members):
    return type(base.__name__, (base,), {"__module__": __name__, **members})


def rule(**members):
    return spoiled(Alone, start=lambda self, view: spoiled(Loners, **members)())


def measuring(function, **members):
    return spoiled(Line, pairs=lambda _, a, i, b, j: function(a[i, 0] - b[j, 0]), **members)


class Forgetful(Line):
    scale: float = Field(default=1, exclude=True)


class Blind(ScanIndex):
    def within(self, graph, queries, radius):
        return super().within(graph, queries, radius / 2)


def blame_the_first(self, items):
    if not items.all():
        raise ItemError(0, "it holds a zero")
    return items


def scribble(self, view, rows):
    view.labels[rows] = 7
    return np.ones(len(rows))


def never_forget(self, view, rows):
    self.cluster = getattr(self, "cluster", view.next_cluster)
    return Placement(np.full(len(rows), self.cluster), np.zeros(len(rows)))


TICKS = itertools.count()
BROKEN = {
    "settings_round_trip": Forgetful(scale=2),
    "distances_are_valid": measuring(lambda d: np.where(d > 50, np.nan, abs(d))),
    "zero_to_itself": measuring(lambda d: abs(d) + 1),
    "symmetric": measuring(lambda d: np.maximum(d, 0)),
    "triangle_inequality": measuring(np.square, metric=True),
    "matrix_equals_pairs": spoiled(Line, matrix=lambda _, a, b: np.zeros((len(a), len(b)))),
    "batches_do_not_matter": spoiled(Line, encode=lambda _, items: items - items.mean(axis=0)),
    "fit_repeats": spoiled(Line, fitted=True, fit=lambda *_: {"at": np.array([next(TICKS)])}),
    "bad_items_are_named": spoiled(Line, encode=blame_the_first),
    "index_agrees_with_a_scan": spoiled(Line, index=lambda self, points: Blind(self)),
    "extras_are_well_formed": spoiled(Line, coordinates=lambda _, points: points[:, 0]),
    "view_is_left_alone": spoiled(Everywhere, radii=scribble),
    "results_repeat": spoiled(Everywhere, radii=lambda _, view, rows: 1.0 * rows + next(TICKS)),
    "tiny_spaces_work": spoiled(Last, flag=lambda _, view, rows: rows > view.graph.rows()[5]),
    "rows_are_judged_alone": spoiled(Last, flag=lambda _, view, rows: np.arange(len(rows)) == 0),
    "radii_are_valid": spoiled(Everywhere, uniform=True),
    "flags_are_valid": spoiled(Last, flag=lambda _, view, rows: rows % 2),
    "proposal_is_valid": spoiled(Halves, propose=lambda _, r: Proposal(r.graph.rows() - 2)),
    "count_is_honoured_or_refused": spoiled(Halves, propose=lambda _, r, count: Proposal(r.labels)),
    "regions_work": spoiled(Halves, propose=lambda _, r: Proposal(np.arange(r.total))),
    "placements_are_valid": rule(place=lambda _, view, rows: Placement(2 * rows, 1.0 * rows)),
    "assign_changes_nothing": rule(assign=lambda self, view, points: self.place(view, points)),
    "removals_are_followed": rule(place=never_forget),
}


@pytest.mark.parametrize("sound", [Line, Everywhere, Last, Halves, Alone])
def test_the_unspoiled_components_conform(sound):
    testing.conform(sound)


@pytest.mark.parametrize("name", sorted({c.__name__ for cs in testing.CHECKS.values() for c in cs}))
def test_each_check_catches_a_broken_component(name):
    (check,) = [check for check in testing.checks(BROKEN[name]) if check.name == name]
    with pytest.raises(testing.ConformanceError, match=name):
        check()


def test_conform_names_every_failure():
    with pytest.raises(testing.ConformanceError, match=r"(?s)zero_to_itself.*symmetric: items"):
        testing.conform(measuring(lambda d: np.maximum(d, 0) + 1))


def test_a_bare_function_or_too_few_items_are_refused():
    with pytest.raises(InputError, match="distance_from"):
        testing.conform(abs)
    with pytest.raises(InputError, match="at least 10"):
        testing.conform(Line, VECTORS[:3])
