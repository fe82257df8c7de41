"""Centroid terms (equation 5), of documents and of clusters."""

from typing import Any

import numpy as np

from recocluster.plugin import CORES, Array, kernel, spans
from recocluster_text.corpus import Corpus
from recocluster_text.graph import TermGraph
from recocluster_text.paths import LANES

WORDS = 25  # the paper's number of most frequent words
CELLS = 2**24  # path lengths held at once
NEAR_TIE = 1 + 2e-5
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
    rows = np.flatnonzero([len(words) for words in documents])
    for span in spans(len(rows), 2 * CELLS // max(len(graph), 1)):
        part = rows[span]
        totals = _total_distances(graph, [documents[row] for row in part], np.float32)
        found[part] = totals.argmin(axis=1)
        # float32 is twice as fast, and only a near tie needs the exact sums.
        tied = part[(totals <= totals.min(axis=1, keepdims=True) * NEAR_TIE).sum(axis=1) > 1]
        if len(tied):
            totals = _total_distances(graph, [documents[row] for row in tied], np.float64)
            found[tied] = totals.argmin(axis=1)
    return found


def _total_distances(graph: TermGraph, documents: list[Array], dtype: Any) -> Array:
    """From each document's words to every node. Each distinct word is searched from once."""
    owners = np.repeat(np.arange(len(documents)), [len(words) for words in documents])
    words, slots = np.unique(np.concatenate(documents), return_inverse=True)
    totals = np.zeros((len(documents), len(graph)), dtype)
    for span in spans(len(words), 2 * LANES * CORES):
        uses = (slots >= span.start) & (slots < span.stop)
        _add_rows(
            totals, owners[uses], graph.distances(words[span], dtype), slots[uses] - span.start
        )
    return totals


@kernel
def _add_rows(totals: Array, owners: Array, table: Array, rows: Array) -> None:
    for at in range(len(owners)):
        total, row = totals[owners[at]], table[rows[at]]
        for node in range(len(row)):
            total[node] += row[node]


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
