"""The default rule: an item joins the cluster that most of its near neighbours are in."""

import numpy as np

from recocluster.plugin import (
    OUTLIER,
    UNPLACED,
    Array,
    MembershipRule,
    Placement,
    Placer,
    Points,
    View,
    kernel,
)


class Neighbours(MembershipRule):
    """Neighbours whose threshold reaches an item vote on its cluster, the nearer with more say."""

    name = "neighbours"
    reclusterer = "communities"

    def start(self, view: View) -> Placer:
        return _Voting()


class _Voting(Placer):
    def place(self, view: View, rows: Array) -> Placement:
        rows = np.asarray(rows, np.int64)
        return _poll(view, rows, view.graph.neighbours[rows], view.graph.distances[rows])

    def assign(self, view: View, points: Points) -> Placement:
        nearest = view.graph.nearest(points, view.graph.neighbours.shape[1])
        return _poll(view, np.zeros(0, np.int64), *nearest)


def _poll(view: View, rows: Array, neighbours: Array, distances: Array) -> Placement:
    """Place the owners of these lists: `rows`, or with no rows, points that are not kept."""
    if neighbours.size > len(view.labels):  # each radius is wanted several times over
        voters = view.graph.rows()
        by_row = np.zeros(len(view.graph.alive) + 1)
        by_row[voters] = view.threshold.radii(view, voters)
        radii = by_row[neighbours]
    else:
        radii, listed = np.zeros(neighbours.shape), neighbours >= 0
        if listed.any():
            radii[listed] = view.threshold.radii(view, neighbours[listed].astype(np.int64))
    # Arrivals vote on later arrivals, and the view's labels are not ours to write.
    labels = view.labels.copy() if len(rows) > 1 else view.labels
    return Placement(*_vote(labels, rows, neighbours, distances, radii, view.next_cluster))


@kernel
def _vote(
    labels: Array, rows: Array, neighbours: Array, distances: Array, radii: Array, fresh: int
) -> tuple[Array, Array]:
    count, width = neighbours.shape
    clusters, gaps = np.empty(count, np.int64), np.empty(count)
    names, votes, nearest = np.empty(width, np.int64), np.empty(width), np.empty(width)
    for i in range(count):
        parties, best, refused = 0, 0, np.inf
        for rank in range(width):
            other, distance = neighbours[i, rank], distances[i, rank]
            label = labels[other] if other >= 0 else UNPLACED
            if label < 0:
                continue
            if distance > radii[i, rank]:
                refused = min(refused, distance)
                continue
            party = 0
            while party < parties and names[party] != label:
                party += 1
            if party == parties:
                names[party], votes[party], nearest[party] = label, 0.0, distance
                parties += 1
            votes[party] += 1 / (rank + 2)
            if votes[party] > votes[best]:
                best = party
            if distance == 0:  # an identical item decides alone
                break
        if parties:
            clusters[i], gaps[i] = names[best], nearest[best]
        elif len(rows):
            clusters[i], gaps[i] = fresh, refused
            fresh += 1
        else:
            clusters[i], gaps[i] = OUTLIER, refused
        if len(rows) > 1:
            labels[rows[i]] = clusters[i]
    return clusters, gaps
