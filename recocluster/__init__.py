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

__all__ = [
    "Change",
    "Cluster",
    "InputError",
    "Match",
    "Member",
    "Model",
    "NotFoundError",
    "Placed",
    "PluginError",
    "RecoclusterError",
    "Results",
    "SettingsError",
    "StoreError",
    "component",
    "hookimpl",
    "open",
    "register",
]
