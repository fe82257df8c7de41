"""The paper's distance: the shortest path between two documents' centroid terms (equation 6)."""

from functools import cached_property

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, Items, Points, State, spans
from recocluster.search import Index, ScanIndex, general_index
from recocluster_text.base import TermDistance
from recocluster_text.centroids import CELLS, WORDS, centroid_nodes, leading_words, row_of
from recocluster_text.corpus import Corpus, positions
from recocluster_text.graph import TermGraph

UNSEEN = 0.75  # a document with a larger share of nouns that the fit never saw has a new subject


class CentroidTerm(TermDistance):
    """The shortest path between two texts' centroid terms in the co-occurrence graph."""

    name = "centroid-term"
    metric = True

    words: int = Field(WORDS, ge=1)

    def learn(self, corpus: Corpus, graph: TermGraph) -> State:
        return {"seen": corpus.keys}

    def encode(self, items: Items) -> Array:
        """A node each. A text outside the graph has minus the key of its most frequent word."""
        return np.concatenate([self._encode(corpus) for corpus in self.batches(items)])

    def _encode(self, corpus: Corpus) -> Array:
        points = centroid_nodes(self.graph, self.leading_words(corpus))
        for row in np.flatnonzero(points < 0).tolist():
            points[row] = -1 - corpus.keys[_commonest(corpus, row)]
        return points

    def leading_words(self, corpus: Corpus) -> list[Array]:
        """The nodes from which each document's centroid term is found."""
        nodes = self.graph.nodes(corpus.keys)
        unseen = positions(self._learned["seen"], corpus.keys) < 0
        documents = []
        for row in range(len(corpus)):
            columns, counts = row_of(corpus.nouns, row)
            if counts[unseen[columns]].sum() > UNSEEN * counts.sum():
                columns, counts = columns[:0], counts[:0]
            elif not (nodes[columns] >= 0).any():  # other words may be nouns elsewhere
                columns, counts = row_of(corpus.words, row)
            documents.append(leading_words(self.graph, nodes[columns], counts, self.words))
        return documents

    def index(self, points: Points) -> Index:
        return general_index(self) if self.large else ScanIndex(self)

    def centroids(self, points: Array) -> Array:
        return points

    def terms(self, texts: Items) -> list[str]:
        """Each text's centroid term; for a text outside the graph, its most frequent word."""
        return [
            self.graph.terms[node] if node >= 0 else corpus.terms[_commonest(corpus, row)]
            for corpus in self.batches(texts)
            for row, node in enumerate(self._encode(corpus))
        ]

    def pairs(self, a: Array, rows_a: Array, b: Array, rows_b: Array) -> Array:
        a, b = a[rows_a], b[rows_b]
        found = np.where(a == b, 0.0, np.inf)
        inside = np.flatnonzero((a >= 0) & (b >= 0))
        sources, slots = np.unique(a[inside], return_inverse=True)
        order = inside[np.argsort(slots, kind="stable")]
        groups = np.split(order, np.cumsum(np.bincount(slots))[:-1])
        for span in spans(len(sources), self._room):
            for row, group in zip(self._rows_from(sources[span]), groups[span], strict=True):
                found[group] = row[b[group]]
        return found

    def matrix(self, a: Array, b: Array) -> Array:
        (left, at_left), (right, at_right) = (np.unique(x, return_inverse=True) for x in (a, b))
        if len(left) > len(right):  # search from the side with fewer terms
            return np.ascontiguousarray(self.matrix(b, a).T)
        return super().matrix(left, right)[at_left].take(at_right, axis=1)

    @property
    def _room(self) -> int:
        return CELLS // max(len(self.graph), 1)

    @cached_property
    def _rows(self) -> dict[int, Array]:
        return {}

    def _rows_from(self, sources: Array) -> list[Array]:
        """Path lengths from these nodes. Documents share few centroid terms, so rows are kept."""
        rows = {node: self._rows.get(node) for node in sources.tolist()}
        missing = [node for node, row in rows.items() if row is None]
        fresh = dict(zip(missing, self.graph.distances(np.array(missing, int)), strict=True))
        if len(self._rows) + len(fresh) > self._room:
            self._rows.clear()
        self._rows.update(fresh)
        return [fresh[node] if row is None else row for node, row in rows.items()]


def _commonest(corpus: Corpus, row: int) -> int:
    columns, counts = row_of(corpus.nouns, row)
    if not len(columns):
        columns, counts = row_of(corpus.words, row)
    return int(columns[counts.argmax()])
