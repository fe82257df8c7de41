"""The shipped distances, membership rules, thresholds, outlier filters and reclusterers."""

from recocluster.plugin import (
    Distance,
    MembershipRule,
    OutlierFilter,
    Reclusterer,
    ThresholdStrategy,
    hookimpl,
)
from recocluster_standard.distances.mixed import Mixed
from recocluster_standard.distances.sparse import Jaccard, SparseCosine
from recocluster_standard.distances.vectors import (
    Chebyshev,
    Cosine,
    Euclidean,
    Haversine,
    Manhattan,
)
from recocluster_standard.membership.average import Average
from recocluster_standard.membership.centroid import Centroid
from recocluster_standard.membership.neighbours import Neighbours
from recocluster_standard.membership.sequential import Nearest
from recocluster_standard.membership.single_linkage import SingleLinkage
from recocluster_standard.outliers import FewNeighbours, LowDensity
from recocluster_standard.reclusterers.communities import Communities
from recocluster_standard.reclusterers.density_modes import DensityModes
from recocluster_standard.reclusterers.k_means import HKMeans, KMeans
from recocluster_standard.reclusterers.links import ChineseWhispers, Relink
from recocluster_standard.thresholds.fixed import Fixed
from recocluster_standard.thresholds.local import Local
from recocluster_standard.thresholds.plateau import Plateau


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
        Plateau,
    ]


@hookimpl
def register_membership_rules() -> list[type[MembershipRule]]:
    return [
        Neighbours,
        SingleLinkage,
        Nearest,
        Centroid,
        Average,
    ]


@hookimpl
def register_reclusterers() -> list[type[Reclusterer]]:
    return [
        Communities,
        Relink,
        ChineseWhispers,
        DensityModes,
        KMeans,
        HKMeans,
    ]


@hookimpl
def register_outlier_filters() -> list[type[OutlierFilter]]:
    return [
        FewNeighbours,
        LowDensity,
    ]
