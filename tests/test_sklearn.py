import copy
import gc
import os
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import recocluster
from recocluster.sklearn import Recocluster

X, Y = make_blobs(150, centers=[(0, 0), (20, 0), (0, 20)], random_state=0)
TEXTS = [
    f"{topic} {word}"
    for topic in ("striker goal league match referee", "bank interest inflation market shares")
    for word in ("today", "again", "report", "week", "news", "update")
]


def taxicab(a, b):
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@parametrize_with_checks([Recocluster()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), Recocluster())
    labels = pipeline.fit_predict(X)
    assert adjusted_rand_score(Y, labels) == 1
    assert set(labels) == {0, 1, 2}
    assert pipeline[-1].n_clusters_ == 3
    assert (pipeline.predict(X) == labels).all()
    assert pipeline.predict([[900, 900]]).tolist() == [-1]


def test_in_a_grid_search():
    search = GridSearchCV(
        Recocluster(), {"n_clusters": [9, 3]}, scoring="adjusted_rand_score", cv=2
    )
    assert search.fit(X, Y).best_params_ == {"n_clusters": 3}


def test_labels_last_through_partial_fit():
    estimator = Recocluster().partial_fit(X[Y < 2])
    before = estimator.labels_
    estimator.partial_fit(X[Y == 2])
    assert set(estimator.labels_) == {2}
    assert (estimator.predict(X[Y < 2]) == before).all()
    assert (estimator.model_.labels(range(100)) - 1 == before).all()
    assert estimator.n_samples_seen_ == len(estimator.model_) == 150
    assert len(estimator.fit(X[:20]).model_) == 20


@pytest.mark.parametrize("distance", [None, "manhattan", taxicab])
@pytest.mark.parametrize("copied", [copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
def test_a_copy_lives_on_by_itself(distance, copied):
    original = Recocluster(distance=distance).fit(X[:100])
    twin = copied(original)
    assert (twin.predict(X) == original.predict(X)).all()
    twin.partial_fit(X[100:])
    assert (len(original.model_), len(twin.model_)) == (100, 150)
    del original
    assert twin.model_.check() == []


def test_a_clone_is_unfitted():
    twin = clone(Recocluster(threshold={"name": "local", "factor": 2}).fit(X))
    assert twin.threshold == {"name": "local", "factor": 2}
    with pytest.raises(NotFittedError):
        twin.predict(X)


def test_no_file_outlives_its_estimator(scratch):
    estimator = Recocluster().fit(X).fit(X)
    assert len(list(scratch.iterdir())) == 1
    twin = pickle.loads(pickle.dumps(estimator))
    assert len(list(scratch.iterdir())) == 2
    del estimator, twin
    gc.collect()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("settings", [{"granularity": 7}, {"distance": "haversine"}])
def test_a_failed_fit_leaves_nothing(scratch, settings):
    estimator = Recocluster(**settings)
    with pytest.raises(recocluster.RecoclusterError):
        estimator.fit(X * 100)
    assert not list(scratch.iterdir())
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_file_goes_at_exit_but_not_at_a_childs(tmp_path):
    script = """
import os, sys
from recocluster.sklearn import Recocluster
estimator = Recocluster().fit([[0.0], [1.0]])
if not os.fork():
    sys.exit()
os.wait()
assert estimator.model_.path.exists()
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("steps", [[], [TfidfVectorizer()]])
def test_texts_raw_or_as_sparse_rows(steps):
    pipeline = make_pipeline(*steps, Recocluster(2))
    labels = pipeline.fit_predict(TEXTS)
    assert adjusted_rand_score([0] * 6 + [1] * 6, labels) == 1
    assert pipeline.predict(TEXTS[-1:]).tolist() == [labels[-1]]


@pytest.mark.parametrize("distance", [None, "euclidean"])
def test_sparse_and_dense_may_alternate(distance):
    estimator = Recocluster(distance=distance).fit(sparse.coo_array(X))
    assert (estimator.predict(X) == estimator.predict(sparse.csc_matrix(X))).all()
    assert (estimator.predict(X) >= 0).all()


def test_a_frame_of_records():
    frame = pd.DataFrame({"kind": np.array(list("abc"))[Y], "weight": X[:, 0], "height": X[:, 1]})
    estimator = Recocluster(distance="mixed").fit(frame)
    assert adjusted_rand_score(Y, estimator.predict(frame)) == 1
    with pytest.raises(ValueError, match="height"):
        estimator.predict(frame[["kind", "weight"]])
