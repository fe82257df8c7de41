"""Live clustering for recommenders: one SQLite file, no cluster count, ids that last."""

from recocluster.errors import (
    InputError,
    NotFoundError,
    PluginError,
    RecoclusterError,
    SettingsError,
    StoreError,
)
from recocluster.hookspecs import hookimpl
from recocluster.model import Model, open
from recocluster.registry import component, register
from recocluster.results import Change, Cluster, Match, Member, Placed, Results
from recocluster.serving import Interest, Recommendation

__all__ = [
    "Change",
    "Cluster",
    "InputError",
    "Interest",
    "Match",
    "Member",
    "Model",
    "NotFoundError",
    "Placed",
    "PluginError",
    "RecoclusterError",
    "Recommendation",
    "Results",
    "SettingsError",
    "StoreError",
    "component",
    "hookimpl",
    "open",
    "register",
]
