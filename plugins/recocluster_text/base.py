"""What both text distances share: their settings, the fit of the term graph, labels and topics."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from recocluster.plugin import (
    Array,
    Distance,
    ItemError,
    Items,
    SettingsError,
    State,
    spans,
)
from recocluster_text import languages
from recocluster_text.centroids import label_terms
from recocluster_text.corpus import Corpus
from recocluster_text.graph import MOST_TERMS, TermGraph
from recocluster_text.reference import read_texts
from recocluster_text.significance import Significance

SAMPLE = 10_000  # of the model's own documents, that a fit reads
BATCH = 4096  # texts that are counted at once
FEW_DOCUMENTS = 20  # up to here, a term needs only one document
SCANNED = 30_000  # items up to which an exact scan beats walking a graph


class TermDistance(Distance):
    """A distance between texts that rests on a term co-occurrence graph."""

    fitted = True
    takes_vectors = False

    language: str = "auto"
    corpus: tuple[str, ...] | Path | None = Field(None, repr=False)
    significance: Significance = "poisson"
    min_documents: int = Field(2, ge=1)
    max_terms: int = Field(20_000, ge=1, le=MOST_TERMS)
    links: int | None = Field(32, ge=1)

    @field_validator("language")
    @classmethod
    def _supported(cls, code: str) -> str:
        if code != "auto":
            languages.check(code)
        return code

    @abstractmethod
    def learn(self, corpus: Corpus, graph: TermGraph) -> State:
        """What this distance keeps beside the graph."""

    @abstractmethod
    def centroids(self, points: Any) -> Array:
        """Each point's centroid term as a node, or else a negative number for its subject."""

    def fit(self, items: Items) -> State:
        texts = checked(items)
        size = {"items": np.array([len(texts)])}
        if self.corpus is None:
            chosen = np.sort(np.random.default_rng(0).permutation(len(texts))[:SAMPLE])
            return self._state_from([texts[at] for at in chosen]) | size
        if self.state:  # the corpus was read once, and its file may be gone
            return self.state | size
        reference = read_texts(self.corpus) if isinstance(self.corpus, Path) else self.corpus
        state = self._state_from(reference)
        if not len(TermGraph.restore(state)):
            raise SettingsError(f"the corpus of {len(reference)} texts gives the graph no term")
        return state | size

    def _state_from(self, texts: Sequence[str]) -> State:
        codes = languages.detect(texts) if self.language == "auto" else (self.language,)
        corpus = Corpus.read(texts, codes)
        least = self.min_documents if len(texts) > FEW_DOCUMENTS else 1
        graph = TermGraph.build(corpus, self.significance, least, self.max_terms)
        graph = graph.strongest(self.links) if self.links else graph.without_detours()
        found = {"languages": np.array(codes), "documents": np.array([len(texts)])}
        return found | graph.state() | self.learn(corpus, graph)

    def outgrown(self, arriving: Items, fitted_on: int, written_since: int) -> bool:
        if fitted_on <= SCANNED < fitted_on + written_since:  # a fit also chooses the index
            return True
        # A small graph goes stale fast and is cheap to refit.
        return self.corpus is None and (5 if fitted_on < 1000 else 2) * written_since >= fitted_on

    @property
    def large(self) -> bool:
        """Decided at the fit, so that a saved index meets the class that wrote it."""
        return bool(self.state and self.state["items"][0] > SCANNED)

    @cached_property
    def _learned(self) -> State:
        return self.state or self._state_from([])

    @cached_property
    def _graph(self) -> TermGraph:
        return TermGraph.restore(self._learned)

    @property
    def graph(self) -> TermGraph:
        return self._graph

    def read(self, texts: Sequence[str]) -> Corpus:
        """The texts as counts, in the languages of the fit."""
        return Corpus.read(texts, tuple(self._learned["languages"].tolist()))

    def batches(self, items: Items) -> Iterator[Corpus]:
        """The items as counts, in at least one batch."""
        texts = checked(items)
        return (self.read(texts[span]) for span in spans(len(texts) or 1, BATCH))

    def describe(self, members: Items) -> str | None:
        return ", ".join(label_terms(self.graph, self.read(checked(members)))) or None

    def summary(self) -> dict[str, Any]:
        if not self.state:
            return {}
        return {
            "languages": self.state["languages"].tolist(),
            "documents": int(self.state["documents"][0]),
            "terms": len(self.graph),
            "links": len(self.graph.targets) // 2,
        }


def checked(items: Items) -> list[str]:
    for position, item in enumerate(items):
        if not isinstance(item, str):
            raise ItemError(position, f"expected text, not {item!r:.60}")
    return list(items)
