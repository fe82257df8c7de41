"""A scikit-learn estimator over a model in a temporary file."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Set
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

import recocluster
from recocluster.arguments import is_frame
from recocluster.components import OUTLIER, Component
from recocluster.points import Array
from recocluster.settings import as_component

try:
    from sklearn.base import BaseEstimator, ClusterMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("the estimator needs scikit-learn 1.6 or later: install it") from error


class Recocluster(ClusterMixin, BaseEstimator):
    """Clustering that needs no cluster count, and whose labels last through `partial_fit`.

    The parameters are the settings of `recocluster.open`, with `n_clusters` for its `count`.

    Attributes
    ----------
    labels_ : the cluster of each sample of the latest `fit` or `partial_fit`; -1 for an outlier.
    n_clusters_ : the number of clusters among all samples seen.
    model_ : the model itself. Its ids number the samples from 0; cluster `c` has label `c - 1`.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        distance: Any = None,
        membership: Any = None,
        threshold: Any = None,
        outliers: Any = None,
        reclusterer: Any = None,
        auto_recluster: bool = True,
        granularity: float = 0.0,
        neighbours: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.distance = distance
        self.membership = membership
        self.threshold = threshold
        self.outliers = outliers
        self.reclusterer = reclusterer
        self.auto_recluster = auto_recluster
        self.granularity = granularity
        self.neighbours = neighbours

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster these samples, forgetting any earlier ones."""
        self.__dict__.pop("_scratch", None)
        return self.partial_fit(X)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add samples to those seen. A cluster keeps its label for as long as it lives."""
        if first := not self.__sklearn_is_fitted__():
            self._numeric = _is_numeric(X, self.distance)
        items = self._items(X, first)
        count = items.shape[0] if hasattr(items, "shape") else len(items)
        if not count:
            raise recocluster.InputError("there are no samples to fit")
        with ExitStack() as on_failure:
            if first:
                settings = self.get_params(deep=False)
                scratch = _Scratch({"count": settings.pop("n_clusters")} | settings)
                on_failure.callback(scratch.discard)
            else:
                scratch = self._scratch
            start = 0 if first else self.n_samples_seen_
            placed = scratch.model.add(range(start, start + count), items)
            on_failure.pop_all()
        self._scratch: _Scratch = scratch
        self.n_samples_seen_: int = start + count
        self.labels_ = _as_labels(placed.clusters)
        return self

    def predict(self, X: Any) -> Array:
        """The cluster that each sample would join by itself, or -1 if it fits none."""
        return _as_labels(self.model_.assign(self._items(X, False)).clusters)

    @property
    def model_(self) -> recocluster.Model:
        check_is_fitted(self)
        return self._scratch.model

    @property
    def n_clusters_(self) -> int:
        with self.model_._reading():
            return self.model_._space("content").roster.cluster_count()

    def _items(self, X: Any, reset: bool) -> Any:
        if not self._numeric:
            return validate_data(self, X, reset=reset, skip_check_array=True) if is_frame(X) else X
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
        if reset:
            self._sparse = sparse.issparse(X)
        return sparse.csr_array(X) if self._sparse else X

    def __sklearn_is_fitted__(self) -> bool:
        return "_scratch" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_numeric(X: Any, distance: Any) -> bool:
    """Whether X is scikit-learn's usual matrix, and no texts, records or sets."""
    if sparse.issparse(X):
        return True
    if distance is not None:
        component: Any = as_component("distance", distance)
        if not component.takes_vectors:
            return isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub"
    is_column = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return not (is_column and isinstance(next(iter(X), None), str | Mapping | Set))


def _as_labels(clusters: Array) -> Array:
    """scikit-learn counts clusters from 0."""
    return np.where(clusters == OUTLIER, OUTLIER, clusters - 1)


class _Scratch:
    """A model whose file goes when this does. It pickles as the file's bytes."""

    def __init__(self, settings: dict[str, Any], saved: bytes | None = None) -> None:
        # The file names every other setting itself.
        self.handed = {k: v for k, v in settings.items() if callable(v) or isinstance(v, Component)}
        with ExitStack() as cleanup:
            path = Path(tempfile.mkdtemp(prefix="recocluster-")) / "model.db"
            cleanup.callback(shutil.rmtree, path.parent, ignore_errors=True)
            if saved is not None:
                path.write_bytes(saved)
            self.model = recocluster.open(path, **settings)
            cleanup.callback(self.model._db.close)  # `close` would first save the graph
            self.discard = weakref.finalize(self, _clean_up, cleanup.pop_all(), os.getpid())

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory(prefix="recocluster-") as folder:
            self.model.backup(copy := Path(folder) / "model.db")
            return _Scratch, (self.handed, copy.read_bytes())


def _clean_up(cleanup: ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's file alone
        cleanup.close()
