"""Centroid terms (equation 5), of documents and of clusters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recocluster.plugin import Array
from recocluster_text.corpus import Corpus
from recocluster_text.graph import TermGraph

WORDS = 25  # the paper's number of most frequent words
CELLS = 2**24  # path lengths held at once
LABEL_TERMS = 3


def leading_words(graph: TermGraph, nodes: Array, counts: Array, most: int = WORDS) -> Array:
    """The nodes that stand for a document, from its terms' nodes (or -1) and counts.

    Equation 5 skips unreachable words, so any term of a tiny component would win. Only the largest
    component that the document touches takes part.
    """
    nodes, counts = nodes[nodes >= 0], counts[nodes >= 0]
    if not len(nodes):
        return nodes
    reachable = graph.parts[nodes] == graph.parts[nodes].min()
    nodes, counts = nodes[reachable], counts[reachable]
    return nodes[np.lexsort((-nodes, -counts))[:most]]  # ties go to the rarer term


def centroid_nodes(graph: TermGraph, documents: list[Array]) -> Array:
    """The node with the least mean distance to each document's words; -1 where it has none."""
    found = np.full(len(documents), -1)
    for members, words in _sharing_words(documents, CELLS // max(len(graph), 1)):
        table = graph.distances(words)
        for at in members:
            found[at] = table[np.searchsorted(words, documents[at])].sum(axis=0).argmin()
    return found


def _sharing_words(documents: list[Array], most: int) -> Iterator[tuple[list[int], Array]]:
    """Runs of documents with about `most` distinct words, which are then searched from once."""
    members: list[int] = []
    words: set[int] = set()
    for at, document in enumerate(documents):
        members += [at] if len(document) else []
        words.update(document.tolist())
        if members and (len(words) >= most or at == len(documents) - 1):
            yield members, np.array(sorted(words))
            members, words = [], set()


def row_of(matrix: Any, row: int) -> tuple[Array, Array]:
    """The columns and values of one row of a CSR matrix."""
    cells = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[cells], matrix.data[cells]


def label_terms(graph: TermGraph, members: Corpus) -> list[str]:
    """The terms nearest the centre of the words that set these documents apart."""
    counts = members.nouns if members.nouns.nnz else members.words
    nodes = graph.nodes(members.keys)
    shares = np.append(graph.shares, graph.shares.min(initial=1))[nodes]
    # A word that one member alone uses says little of the cluster.
    usage = counts.log1p().sum(axis=0) * (counts.astype(bool).sum(axis=0) / max(len(members), 1))
    scores = usage * np.log1p(1 / shares)
    columns = [c for c in np.argsort(-scores, kind="stable")[:WORDS] if scores[c] > 0]
    words = leading_words(graph, nodes[columns], scores[columns])
    if 2 * len(words) <= len(columns):  # a subject that the graph does not know
        return [members.terms[column] for column in columns[:LABEL_TERMS] if members.terms[column]]
    totals = graph.distances(words)[:, words].sum(axis=0)
    return [graph.terms[node] for node in words[np.argsort(totals, kind="stable")[:LABEL_TERMS]]]
