"""The invariants of a space."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from recocluster.clustering import answerable
from recocluster.components import OUTLIER
from recocluster.errors import PluginError, RecoclusterError
from recocluster.kernels import spans
from recocluster.space import Space

SAMPLE = 200


def broken_invariants(space: Space) -> list[str]:
    problems: list[str] = []
    try:
        for problem in _of_tables(space):
            problems.append(problem)
        if not problems and len(space.roster) and _has_plugins(space):
            problems.extend(_of_graph(space))
    except (RecoclusterError, ValueError) as error:
        problems.append(str(error))
    return problems


def _has_plugins(space: Space) -> bool:
    try:
        space.cast.require_current(space.record.settings, space.cast.roles(space.record.settings))
    except PluginError:
        return False
    return True


def _of_tables(space: Space) -> Iterator[str]:
    rows, ids, labels = space.tables.roster()
    cluster_of = dict(zip(ids, labels.tolist(), strict=True))
    if len(cluster_of) < len(ids):
        yield f"item {Counter(ids).most_common(1)[0][0]!r} is stored twice"
    sizes = Counter(labels[labels != OUTLIER].tolist())
    listed = {}
    for cluster, size, _, representative, _ in space.tables.live():
        listed[cluster] = size
        if cluster_of[representative] != cluster:
            yield f"cluster {cluster} is represented by {representative!r}, which is no member"
    for cluster in sorted(sizes.keys() | listed.keys()):
        if sizes[cluster] != listed.get(cluster, 0):
            yield f"cluster {cluster} has {sizes[cluster]} members, not {listed.get(cluster, 0)}"
        if not 0 < cluster < space.head.next_cluster:
            yield f"cluster {cluster} has an id that was never given out"
    roster = space.roster
    in_memory = np.array_equal(roster.find(ids), rows) and np.array_equal(
        roster.labels[rows], labels
    )
    counted = +Counter(dict(enumerate(roster.sizes.tolist())))
    if not in_memory or len(roster) != len(ids) or counted != sizes:
        yield "this handle's memory differs from the file"
        return
    for span in spans(len(rows), 50_000):
        space.items(rows[span])


def _of_graph(space: Space) -> Iterator[str]:
    graph, rows = space.graph, space.roster.live()
    if not np.array_equal(graph.rows(), rows):
        yield "the neighbour graph does not hold exactly the stored items"
        return
    links = graph.neighbours[rows]
    if not graph.alive[links[links >= 0]].all() or (links == rows[:, None]).any():
        yield "the neighbour graph links to a removed item, or an item to itself"
        return
    sample = rows[links[:, 0] >= 0][:: len(rows) // SAMPLE + 1]
    # Behaviour is described anew only now and then, so its graph may lag behind the events.
    if len(sample) and space.name == "content":
        measured = space.measure(space.distance, sample, graph.neighbours[sample, 0])
        if not np.allclose(measured, graph.distances[sample, 0], rtol=1e-3, atol=1e-5):
            yield "the neighbour graph's distances differ from those of the stored items"
    with answerable(space.roles.membership):
        yield from space.roles.membership.check(space.clustering().view())
