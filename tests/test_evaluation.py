import numpy as np
import pytest
from sklearn import metrics

from recocluster import RecoclusterError
from recocluster.evaluation import agreement, cohesion
from recocluster.plugin import component

EUCLIDEAN = component("distance", "euclidean")


@pytest.mark.parametrize(("count", "classes", "clusters"), [(1, 1, 1), (9, 1, 3), (300, 4, 7)])
def test_agreement_matches_references(count, classes, clusters):
    rng = np.random.default_rng(count)
    truth = rng.integers(classes, size=count)
    labels = (truth + rng.integers(3, size=count)) % clusters
    same_class, same_cluster = truth[:, None] == truth, labels[:, None] == labels
    precision = np.mean((same_class & same_cluster).sum(1) / same_cluster.sum(1))
    recall = np.mean((same_class & same_cluster).sum(1) / same_class.sum(1))
    assert agreement(truth.astype(str), labels) == pytest.approx(
        {
            "ari": metrics.adjusted_rand_score(truth, labels),
            "nmi": metrics.normalized_mutual_info_score(truth, labels),
            "bcubed_precision": precision,
            "bcubed_recall": recall,
            "bcubed_f1": 2 * precision * recall / (precision + recall),
        }
    )


def test_an_outlier_is_a_singleton():
    assert agreement([0, 0, 1, 1], [5, 5, -1, -1]) == agreement([0, 0, 1, 1], [5, 5, 6, 7])


def test_unequal_lengths_are_refused():
    with pytest.raises(RecoclusterError, match="2 labels with 3"):
        agreement([0, 0, 1], [0, 0])


def test_cohesion_matches_references_and_skips_outliers():
    rng = np.random.default_rng(0)
    labels = np.append(rng.integers(-1, 4, size=600), 9)
    x = rng.normal(size=(len(labels), 3)) + labels[:, None]
    kept = labels >= 0
    means = np.array([x[labels == label].mean(0) for label in labels])
    assert cohesion(EUCLIDEAN, EUCLIDEAN.encode(x), labels) == pytest.approx(
        {
            "silhouette": metrics.silhouette_score(x[kept], labels[kept]),
            "mse": np.square(x - means)[kept].sum(1).mean(),
        }
    )


def test_the_sample_does_not_turn_small_clusters_into_singletons():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(4000), 3)
    x = rng.normal(size=(4000, 8))[labels] + 0.001 * rng.normal(size=(len(labels), 8))
    assert cohesion(EUCLIDEAN, EUCLIDEAN.encode(x), labels)["silhouette"] > 0.99


def test_undefined_figures_are_none():
    points = EUCLIDEAN.encode(np.eye(3))
    assert cohesion(EUCLIDEAN, points, [1, 1, 1])["silhouette"] is None
    assert cohesion(EUCLIDEAN, points, [-1, -1, -1]) == {"silhouette": None, "mse": None}
