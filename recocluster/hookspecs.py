"""The five hooks. Each runs once, at discovery, and returns component classes."""

from collections.abc import Iterable

import pluggy

from recocluster.components import (
    Distance,
    MembershipRule,
    OutlierFilter,
    Reclusterer,
    ThresholdStrategy,
)

hookspec = pluggy.HookspecMarker("recocluster")
hookimpl = pluggy.HookimplMarker("recocluster")


@hookspec
def register_distances() -> Iterable[type[Distance]]:
    """Ways to encode items and measure between them."""
    return ()


@hookspec
def register_membership_rules() -> Iterable[type[MembershipRule]]:
    """Ways to decide which cluster an arriving item joins."""
    return ()


@hookspec
def register_threshold_strategies() -> Iterable[type[ThresholdStrategy]]:
    """Ways to say how near is near enough."""
    return ()


@hookspec
def register_outlier_filters() -> Iterable[type[OutlierFilter]]:
    """Ways to mark items that belong to no cluster."""
    return ()


@hookspec
def register_reclusterers() -> Iterable[type[Reclusterer]]:
    """Ways to regroup items that are already placed."""
    return ()
