"""The co-occurrence graph: nouns and names, linked where they share a sentence."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recocluster.plugin import Array, State
from recocluster_text.corpus import Corpus, document_counts, positions
from recocluster_text.paths import LANES, bypassed, path_lengths
from recocluster_text.significance import MEASURES, Significance

MOST_TERMS = 2**19  # what `strongest` can pack into an int64
WEAKEST = 1e-3  # a smaller significance draws no edge, which keeps sums of lengths exact


@dataclass(frozen=True, eq=False)
class TermGraph:
    """Nodes run from the commonest term to the rarest. Edges are in CSR form, both ways."""

    keys: Array
    names: Array  # the terms in UTF-8, a line each
    shares: Array  # of the documents that hold each term
    offsets: Array
    targets: Array
    lengths: Array  # float32

    @classmethod
    def build(
        cls, corpus: Corpus, significance: Significance, min_documents: int, max_terms: int
    ) -> "TermGraph":
        spread = document_counts(corpus.nouns)
        columns = np.argsort(-spread, kind="stable")[:max_terms]
        columns = columns[spread[columns] >= min_documents]
        present = corpus.sentences[:, columns].astype(bool).astype(np.int32)
        present = present[np.diff(present.indptr) > 0]
        together = (present.T.tocsr() @ present).tocoo()
        alone, (a, b) = document_counts(present), together.coords
        weights = MEASURES[significance](together.data, alone[a], alone[b], present.shape[0])
        drawn = (a != b) & (weights >= WEAKEST)
        names = "\n".join(corpus.terms[column] for column in columns).encode()
        return cls(
            corpus.keys[columns],
            np.frombuffer(names, np.uint8),
            spread[columns] / max(len(corpus), 1),
            np.searchsorted(a[drawn], np.arange(len(columns) + 1)),
            b[drawn].astype(np.int32),
            (1 / weights[drawn]).astype(np.float32),  # equation 3
        )

    def strongest(self, links: int) -> "TermGraph":
        """With just the edges that are among the `links` shortest at either end."""
        degrees = np.diff(self.offsets)
        nodes = np.repeat(np.arange(len(self)), degrees)
        # Positive floats sort as their bits do. Ties go to the commoner term.
        edges = nodes << 44 | (self.lengths.view(np.int32) >> 7).astype(np.int64) << 20
        edges |= self.targets
        limits = np.full(len(self), np.iinfo(np.int64).max)
        limits[degrees > links] = np.sort(edges)[self.offsets[:-1][degrees > links] + links - 1]
        reverse = edges & 0xFFFFFF << 20 | self.targets.astype(np.int64) << 44 | nodes
        return self._keeping((edges <= limits[nodes]) | (reverse <= limits[self.targets]))

    def without_detours(self) -> "TermGraph":
        """Without edges that a path through a common term beats. This changes no distance."""
        to_hubs = self.distances(np.arange(min(LANES, len(self)))).T.copy()
        return self._keeping(~bypassed(self.offsets, self.targets, self.lengths, to_hubs))

    def _keeping(self, edges: Array) -> "TermGraph":
        kept = np.flatnonzero(edges)
        offsets = np.searchsorted(kept, self.offsets)
        return replace(
            self, offsets=offsets, targets=self.targets[kept], lengths=self.lengths[kept]
        )

    def state(self) -> State:
        return {f"graph.{name}": getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def restore(cls, state: State) -> "TermGraph":
        return cls(*(np.array(state[f"graph.{name}"]) for name in cls.__dataclass_fields__))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def terms(self) -> list[str]:
        return self.names.tobytes().decode().split("\n")[: len(self)]

    @cached_property
    def _by_key(self) -> tuple[Array, Array]:
        order = np.argsort(self.keys)
        return self.keys[order], np.append(order, -1)

    def nodes(self, keys: Array) -> Array:
        """The node of each term's key, or -1."""
        sorted_keys, nodes = self._by_key
        return nodes[positions(sorted_keys, keys)]

    def adjacency(self) -> Any:
        """The edge lengths as a scipy matrix."""
        from scipy.sparse import csr_array

        return csr_array((self.lengths, self.targets, self.offsets), (len(self), len(self)))

    @cached_property
    def parts(self) -> Array:
        """The connected component of each node, numbered from the largest down."""
        from scipy.sparse.csgraph import connected_components

        labels = connected_components(self.adjacency(), directed=False)[1]
        return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]

    def distances(self, sources: Array, dtype: Any = np.float64) -> Array:
        """Equation 4, from each of these nodes to every node."""
        return path_lengths(self.offsets, self.targets, self.lengths, sources, dtype)
