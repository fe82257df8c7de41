"""The names that plugins build on. Search indexes are in `recocluster.search`."""

from recocluster.callables import FunctionDistance, distance_from
from recocluster.components import (
    OUTLIER,
    UNPLACED,
    Distance,
    Items,
    MembershipRule,
    OutlierFilter,
    Placement,
    Placer,
    Proposal,
    Reclusterer,
    Regrouping,
    Roles,
    ThresholdStrategy,
    View,
)
from recocluster.errors import InputError, ItemError, SettingsError, suggestion
from recocluster.hookspecs import hookimpl
from recocluster.kernels import CORES, kernel, parallel, spans
from recocluster.points import (
    Array,
    Bundle,
    Points,
    Ragged,
    State,
    grown,
    nested,
    objects,
    unnested,
)
from recocluster.registry import component
from recocluster.unions import find, roots, unite
from recocluster.whispers import chinese_whispers

__all__ = [
    "CORES",
    "OUTLIER",
    "UNPLACED",
    "Array",
    "Bundle",
    "Distance",
    "FunctionDistance",
    "InputError",
    "ItemError",
    "Items",
    "MembershipRule",
    "OutlierFilter",
    "Placement",
    "Placer",
    "Points",
    "Proposal",
    "Ragged",
    "Reclusterer",
    "Regrouping",
    "Roles",
    "SettingsError",
    "State",
    "ThresholdStrategy",
    "View",
    "chinese_whispers",
    "component",
    "distance_from",
    "find",
    "grown",
    "hookimpl",
    "kernel",
    "nested",
    "objects",
    "parallel",
    "roots",
    "spans",
    "suggestion",
    "unite",
    "unnested",
]
