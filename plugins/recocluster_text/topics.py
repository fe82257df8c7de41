"""Topics: groups of terms that Chinese Whispers finds in the co-occurrence graph."""

import numpy as np
from pydantic import Field

from recocluster.plugin import Proposal, Reclusterer, Roles, SettingsError, View, chinese_whispers
from recocluster_text.base import TermDistance


class TermTopics(Reclusterer):
    """Groups the term graph by Chinese Whispers, and each text by its centroid term's group."""

    name = "term-topics"

    links: int = Field(5, ge=1)
    seed: int = Field(0, ge=0)
    iterations: int = Field(20, ge=1)
    terms: int = Field(10, ge=1)

    def refuses(self, roles: Roles) -> str | None:
        return None if isinstance(roles.distance, TermDistance) else _NEEDS_TEXT

    def propose(self, region: View, count: int | None = None) -> Proposal:
        distance = region.graph.distance
        if not isinstance(distance, TermDistance):
            raise SettingsError(f"{self.name} {_NEEDS_TEXT}")
        if count is not None:
            raise SettingsError(f"{self.name} finds the number of clusters itself: give no count")
        # Over many weak edges, the label of a common word would flood the whole graph.
        graph = distance.graph.strongest(self.links)
        votes = graph.lengths.astype(float) ** -2
        groups = chinese_whispers(graph.offsets, graph.targets, votes, self.seed, self.iterations)
        topics = distance.centroids(region.graph.points[region.graph.rows()]).copy()
        topics[topics >= 0] = groups[topics[topics >= 0]]
        documents = np.bincount(topics[topics >= 0], minlength=len(graph))
        sizes = np.bincount(groups, minlength=len(graph))
        members = np.split(np.argsort(groups, kind="stable"), sizes.cumsum())
        listed = [
            {
                "terms": [graph.terms[node] for node in members[group][: self.terms]],
                "size": int(sizes[group]),
                "documents": int(documents[group]),
            }
            for group in np.lexsort((-sizes, -documents))
            if documents[group] or sizes[group] > 1
        ]
        return Proposal(np.unique(topics, return_inverse=True)[1], {"topics": listed})


_NEEDS_TEXT = "needs the distance 'text' or 'centroid-term'"
