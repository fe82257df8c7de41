"""The shipped distances, membership rules, thresholds, outlier filters and reclusterers."""

from recocluster.plugin import Distance, MembershipRule, Reclusterer, ThresholdStrategy, hookimpl
from recocluster_standard.distances.mixed import Mixed
from recocluster_standard.distances.sparse import Jaccard, SparseCosine
from recocluster_standard.distances.vectors import (
    Chebyshev,
    Cosine,
    Euclidean,
    Haversine,
    Manhattan,
)
from recocluster_standard.membership.neighbours import Neighbours
from recocluster_standard.membership.single_linkage import SingleLinkage
from recocluster_standard.reclusterers.communities import Communities
from recocluster_standard.thresholds.fixed import Fixed
from recocluster_standard.thresholds.local import Local


@hookimpl
def register_distances() -> list[type[Distance]]:
    return [
        Euclidean,
        Manhattan,
        Chebyshev,
        Cosine,
        Haversine,
        Mixed,
        Jaccard,
        SparseCosine,
    ]


@hookimpl
def register_threshold_strategies() -> list[type[ThresholdStrategy]]:
    return [
        Local,
        Fixed,
    ]


@hookimpl
def register_membership_rules() -> list[type[MembershipRule]]:
    return [
        Neighbours,
        SingleLinkage,
    ]


@hookimpl
def register_reclusterers() -> list[type[Reclusterer]]:
    return [
        Communities,
    ]
