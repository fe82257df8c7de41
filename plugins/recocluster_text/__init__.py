"""Text: centroid terms and distance profiles on a term co-occurrence graph."""

from recocluster.plugin import Distance, Reclusterer, hookimpl
from recocluster_text.centroid_term import CentroidTerm
from recocluster_text.text import Text
from recocluster_text.topics import TermTopics


@hookimpl
def register_distances() -> list[type[Distance]]:
    return [Text, CentroidTerm]


@hookimpl
def register_reclusterers() -> list[type[Reclusterer]]:
    return [TermTopics]
