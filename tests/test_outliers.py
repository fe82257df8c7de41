import numpy as np
import pytest
from papers import blobs, components, fill, labels_of, same_partition
from scipy.spatial.distance import cdist

import recocluster


def dumbbell():
    """Two groups of 300, and then a thin chain from one to the other."""
    x, truth = blobs(600, [[0, 0], [16, 0]])
    steps = np.arange(1, 15.1, 0.45)
    return np.vstack([x, np.column_stack([steps, 0 * steps])]), truth


def are_apart(labels, truth):
    left, right = (labels[:600][truth == group] for group in (0, 1))
    whole = all(np.bincount(side[side >= 0]).max() > 230 for side in (left, right))
    return whole and not (set(left) & set(right)) - {-1}


def test_few_neighbours_counts_those_within_the_threshold(path):
    x = blobs(300, [[0, 0]])[0]
    settings = {"membership": "single-linkage", "threshold": 0.3, "outliers": "few-neighbours"}
    with recocluster.open(path, **settings) as model:
        fill(model, x, 40)
        model.remove(range(250, 300))
        labels, x = labels_of(model), x[:250]
    few = (cdist(x, x) <= 0.3).sum(axis=1) - 1 < 5
    assert ((labels == -1) == few).all()
    assert same_partition(labels[~few], components(x[~few], 0.3))


@pytest.mark.parametrize("threshold", [0.6, "local"])
def test_a_chain_is_cut_by_few_neighbours(path, threshold):
    x, truth = dumbbell()
    with recocluster.open(path, membership="single-linkage", threshold=0.6) as model:
        assert not are_apart(fill(model, x), truth)
        model.configure(outliers="few-neighbours", threshold=threshold)
        assert are_apart(labels_of(model), truth)
        assert model.recluster("relink").moved == 0
        assert len(model) == len(x)


@pytest.mark.parametrize("settings", [{}, {"membership": "nearest", "threshold": 0.6}])
def test_a_chain_is_cut_by_relink_alone(path, settings):
    x, truth = dumbbell()
    with recocluster.open(path, **settings) as model:
        fill(model, x)
        model.recluster("relink")
        labels = labels_of(model)
    assert are_apart(labels, truth)
    assert labels[615] == -1


def test_relink_leaves_the_choice_of_outliers_to_the_filter(path):
    x, lenient = dumbbell()[0], {"name": "few-neighbours", "minimum": 1}
    with recocluster.open(path, membership="nearest", threshold=0.6, outliers=lenient) as model:
        fill(model, x)
        model.recluster("relink")
        labels = labels_of(model)
    lone = (cdist(x, x) <= 0.6).sum(axis=1) == 1
    assert ((labels == -1) == lone).all()
    assert same_partition(labels[~lone], components(x[~lone], 0.6))


@pytest.mark.parametrize("outliers", ["few-neighbours", "low-density"])
def test_an_outlier_rejoins_when_neighbours_arrive(path, outliers):
    with recocluster.open(path, membership="nearest", threshold=1.5, outliers=outliers) as model:
        fill(model, blobs(100, [[0, 0]])[0])
        assert model.add(["lone"], [[50.0, 50.0]]).clusters[0] == -1
        model.add(range(100, 130), blobs(30, [[50, 50]], spread=0.3)[0])
        assert model.labels(["lone"])[0] == model.labels([100])[0] >= 0


def test_low_density_marks_whole_sparse_clusters(path):
    x = np.vstack([blobs(400, [[0, 0], [15, 0]])[0], blobs(30, [[0, 200]], spread=8)[0]])
    settings = {"membership": "single-linkage", "threshold": 6}
    with recocluster.open(path, **settings, outliers="low-density") as model:
        labels = fill(model, x)
    spacings = np.sort(cdist(x, x), axis=1)[:, 1:17].mean(axis=1)
    groups = components(x, 6)
    sparse = [spacings[groups == group].mean() > 3 * np.median(spacings) for group in groups]
    assert (labels == -1).tolist() == sparse == [False] * 400 + [True] * 30


def test_a_minimum_beyond_the_neighbour_lists_is_refused(path):
    with recocluster.open(path, outliers={"name": "few-neighbours", "minimum": 99}) as model:
        with pytest.raises(recocluster.SettingsError, match="raise the neighbours setting"):
            fill(model, np.eye(3))
        assert len(model) == 0
