"""The default distance for text: shared words, and nearness of topic where words differ."""

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, Bundle, Items, Points, Ragged, State, kernel
from recocluster.search import Index, InvertedIndex
from recocluster_text.base import TermDistance
from recocluster_text.centroids import centroid_nodes, leading_words
from recocluster_text.corpus import Corpus, document_counts, positions
from recocluster_text.graph import TermGraph
from recocluster_text.profiles import WIDTH, condensed, distance_profiles, latent_axes, unit_rows
from recocluster_text.search import TextScan, TextWalk

HALVES = np.array([0.35, 0.65])  # of the topic part: the distance profile, and the latent axes
RARE = 0.6  # weighs down a word that at most one document had, since it seldom finds a match
TRUSTED = 50  # documents from which the topic part has its full share
GRID = 2048  # topic vectors lie on a grid, so float32 sums their products exactly
SAME = 1e-6  # a smaller distance is rounding error


class Text(TermDistance):
    """One minus the cosine of two texts' TF-IDF weights and topic profiles, side by side.

    A point is the weights, the topic vector, and the length that the latter leaves to the former.
    """

    name = "text"

    links: int | None = Field(12, ge=1)
    topic_share: float = Field(0.4, ge=0, le=0.95)

    def learn(self, corpus: Corpus, graph: TermGraph) -> State:
        spread = document_counts(corpus.words)
        common = np.argsort(-spread, kind="stable")[: 2 * self.max_terms]
        in_graph = positions(corpus.keys, graph.keys)
        columns = np.union1d(common[spread[common] > 1], in_graph)
        # The last weight is that of every other word.
        spread = np.append(spread[columns], 1)
        weights = (np.log((len(corpus) + 1) / (spread + 1)).clip(0) + 0.3).astype(np.float32)
        weights[spread < 2] *= RARE

        documents = _weighted(corpus.words[:, columns], weights)
        profiles = distance_profiles(graph)
        nodes = np.searchsorted(columns, in_graph)
        vectors = np.zeros((len(columns), 2 * WIDTH), np.float16)
        vectors[nodes, :WIDTH] = condensed(profiles, documents[:, nodes])
        vectors[:, WIDTH:] = latent_axes(documents)
        centre = _directions(documents @ vectors.astype(np.float32)).sum(axis=0)
        return {
            "keys": corpus.keys[columns],
            "weights": weights,
            "vectors": vectors,
            "centre": centre / max(len(corpus), 1),
        }

    @cached_property
    def _vectors(self) -> Array:
        return self._learned["vectors"].astype(np.float32)

    def encode(self, items: Items) -> Bundle:
        weights, topics = zip(*map(self._encode, self.batches(items)), strict=True)
        sizes, keys, values = map(np.concatenate, zip(*weights, strict=True))
        topic = np.concatenate(topics)
        rest = np.sqrt(1 - np.square(topic, dtype=np.float64).sum(axis=1))
        return Bundle(
            (Ragged.from_offsets(np.append(0, sizes.cumsum()), keys, values), topic, rest)
        )

    def _encode(self, corpus: Corpus) -> tuple[tuple[Array, Array, Array], Array]:
        learned = self._learned
        known = positions(learned["keys"], corpus.keys)
        weighted = _weighted(corpus.words, learned["weights"][known])
        familiar = weighted[:, np.flatnonzero(known >= 0)]
        directions = _directions(familiar @ self._vectors[known[known >= 0]])
        halves = (directions - learned["centre"]).reshape(-1, WIDTH)
        # A half that says nothing, or nothing but the average, is left out.
        silent = ~directions.reshape(-1, WIDTH).any(axis=1) | (np.abs(halves).max(axis=1) < 1e-3)
        halves = np.where(silent[:, None], 0, unit_rows(halves))
        # A text of mostly new words must not take the topic of its few old ones.
        trust = np.minimum(2 * familiar.power(2).sum(axis=1), 1) ** 2
        shares = self.topic_share * min(learned["documents"][0] / TRUSTED, 1) * trust
        topic = (halves * np.sqrt(np.outer(shares, HALVES)).reshape(-1, 1)).reshape(-1, 2 * WIDTH)
        cells = np.diff(weighted.indptr), corpus.keys[weighted.indices], weighted.data
        return cells, (np.round(topic * GRID) / GRID).astype(np.float32)

    def pairs(self, a: Any, rows_a: Array, b: Any, rows_b: Array) -> Array:
        (words_a, topic_a, rest_a), (words_b, topic_b, rest_b) = a.parts, b.parts
        apart = InvertedIndex.pairs(words_a, rows_a, words_b, rows_b, "cosine")
        _blend_pairs(apart, topic_a, rest_a, rows_a, topic_b, rest_b, rows_b)
        return apart

    def matrix(self, a: Any, b: Any) -> Array:
        (words_a, topic_a, rest_a), (words_b, topic_b, rest_b) = a.parts, b.parts
        apart = InvertedIndex.matrix(words_a, words_b, "cosine")
        _blend_matrix(apart, topic_a @ topic_b.T, rest_a, rest_b)
        return apart

    def index(self, points: Points) -> Index:
        return TextWalk(self, (1 - self.topic_share / 2) ** 0.5) if self.large else TextScan(self)

    def coordinates(self, points: Any) -> Array:
        return np.asarray(points.parts[1])

    def centroids(self, points: Any) -> Array:
        offsets, keys, values = points.parts[0].csr()
        nodes = self.graph.nodes(keys)
        # Dividing by the term's weight leaves what grows with its count, up to rounding.
        counts = values / self._learned["weights"][positions(self._learned["keys"], keys)]
        rows = [slice(*offsets[row : row + 2]) for row in range(len(points))]
        found = centroid_nodes(
            self.graph,
            [
                leading_words(self.graph, nodes[r], (counts[r] / counts[r].min()).round(3))
                for r in rows
            ],
        )
        for row in np.flatnonzero(found < 0):
            found[row] = -1 - keys[rows[row]][counts[rows[row]].argmax()]
        return found


def _weighted(counts: Any, weights: Array) -> Any:
    """Sublinear TF-IDF, in rows of unit length."""
    weighted = counts.copy()
    weighted.data = (1 + np.log(counts.data)) * weights[counts.indices]
    weighted.data /= np.repeat(np.sqrt(weighted.power(2).sum(axis=1)), np.diff(counts.indptr))
    return weighted


def _directions(sums: Array) -> Array:
    """Each half of each row at unit length."""
    return unit_rows(sums.reshape(-1, WIDTH)).reshape(-1, 2 * WIDTH)


@kernel
def _blend(words_apart: float, rests: float, topic_product: float) -> float:
    distance = 1 - rests * (1 - words_apart) - topic_product
    return distance if distance > SAME else 0.0


@kernel
def _blend_matrix(apart: Array, products: Array, rest_a: Array, rest_b: Array) -> None:
    for i in range(len(rest_a)):
        for j in range(len(rest_b)):
            apart[i, j] = _blend(apart[i, j], rest_a[i] * rest_b[j], products[i, j])


@kernel
def _blend_pairs(
    apart: Array, a: Array, rest_a: Array, rows_a: Array, b: Array, rest_b: Array, rows_b: Array
) -> None:
    for pair in range(len(apart)):
        i, j, product = rows_a[pair], rows_b[pair], np.float32(0)
        for axis in range(a.shape[1]):
            product += a[i, axis] * b[j, axis]
        apart[pair] = _blend(apart[pair], rest_a[i] * rest_b[j], float(product))
