"""The checks of membership rules, thresholds, outlier filters and reclusterers."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from recocluster.components import OUTLIER, UNPLACED, Placer, View
from recocluster.errors import SettingsError
from recocluster.points import Array, grown
from recocluster.testing.trial import (
    Trial,
    close,
    left_alone,
    require,
    require_array,
    require_storable,
    same,
)


def _run(trial: Trial, view: View) -> Array:
    """The role's main call, on all of a space. What it returns has a value for each row."""
    rows, component = view.graph.rows(), trial.component
    if component.role == "threshold":
        return view.threshold.radii(view, rows)
    if component.role == "outliers":
        return component.flag(view, rows)
    if component.role == "reclusterer":
        return component.propose(view).labels
    return component.start(view).place(view, rows).clusters


def _view(trial: Trial, count: int | None = None) -> View:
    """A space as the role meets it."""
    component = trial.component
    early = component.role == "membership" or getattr(component, "stage", None) == "before"
    return trial.view(count, placed=not early)


def view_is_left_alone(trial: Trial) -> None:
    """It writes to neither the labels nor the graph."""
    view = _view(trial)
    with left_alone(view):
        _run(trial, view)


def results_repeat(trial: Trial) -> None:
    """The same space gives the same result."""
    require(same(_run(trial, _view(trial)), _run(trial, _view(trial))), "two runs differ")


def tiny_spaces_work(trial: Trial) -> None:
    """It copes with one, two and three items."""
    for count in (1, 2, 3):
        require_array(
            _run(trial, _view(trial, count)), count, "bif", f"for {count} items, its result"
        )


def rows_are_judged_alone(trial: Trial) -> None:
    """An answer for some rows, or for none, is that part of the answer for all."""
    view = _view(trial)
    ask = view.threshold.radii if trial.component.role == "threshold" else trial.component.flag
    whole = _run(trial, view)
    for rows in (trial.rows[::-3].copy(), trial.rows[-1:], trial.rows[:0]):
        require(close(ask(view, rows), whole[rows]), "a row's result depends on the other rows")


def radii_are_valid(trial: Trial) -> None:
    """A radius for each row, from 0 up; all alike if it is `uniform`. `fit` gives plain arrays."""
    view = _view(trial)
    radii = _run(trial, view)
    require_array(radii, len(trial.rows), "f", "the result of radii")
    require((radii >= 0).all(), "a radius is negative or NaN")
    require(not trial.component.uniform or len(set(radii)) == 1, "radii differ, though `uniform`")
    require_storable(view.threshold.state)


def flags_are_valid(trial: Trial) -> None:
    """A boolean for each row, and not true for all."""
    flags = _run(trial, _view(trial))
    require_array(flags, len(trial.rows), "b", "the result of flag")
    require(not flags.all(), "it marks every item as an outlier")


def proposal_is_valid(trial: Trial) -> None:
    """A label for each row, from 0 up or OUTLIER, and a report of JSON values."""
    proposal = trial.component.propose(_view(trial))
    require_array(proposal.labels, len(trial.rows), "i", "the proposal's labels")
    require((proposal.labels >= OUTLIER).all(), "a label is less than OUTLIER")
    json.dumps(proposal.report)


def count_is_honoured_or_refused(trial: Trial) -> None:
    """Given a count, it makes that many clusters or raises `SettingsError`."""
    for count in (2, 4, len(trial.rows) + 1):
        try:
            labels = trial.component.propose(_view(trial), count).labels
        except SettingsError:
            continue
        made = len(set(labels.tolist()) - {OUTLIER})
        require(made == count, f"asked for {count} clusters, it made {made}")


def regions_work(trial: Trial) -> None:
    """If it is `regional`, it copes with a copy of a few clusters, some of whose links lead out."""
    if trial.component.regional:
        view = _view(trial)
        rows = np.flatnonzero(view.labels == np.bincount(view.labels[trial.rows]).argmax())
        view.graph, view.labels = view.graph.subgraph(rows), view.labels[rows]
        require_array(_run(trial, view), len(rows), "i", "the proposal's labels")


def _place(trial: Trial, view: View, placer: Placer, rows: Array) -> None:
    """Place rows as the engine does, entering them in the graph if they are not there."""
    absent = np.setdiff1d(rows, view.graph.rows())
    view.graph.insert(absent, trial.points[absent])
    view.labels, view.total = grown(view.labels, len(view.graph.alive), UNPLACED), view.graph.size
    clusters, distances, merges = placer.place(view, rows)
    require_array(clusters, len(rows), "i", "the placement's clusters")
    require_array(distances, len(rows), "f", "the placement's distances")
    require((distances >= 0).all(), "a placement's distance is negative or NaN")
    merges = np.zeros((0, 2), np.int64) if merges is None else merges
    _adopt(view, np.concatenate([clusters, merges.ravel()]))
    view.labels[rows] = clusters
    for source, target in merges:
        view.labels[view.labels == source] = target
    broken = trial.component.check(view)
    require(not broken, f"its own check reports {broken}")


def _adopt(view: View, clusters: Array) -> None:
    """Require that these clusters exist or are numbered as new ones must be, and count those."""
    new = sorted(set(clusters.tolist()) - set(view.labels.tolist()) - {OUTLIER})
    wanted = list(range(view.next_cluster, view.next_cluster + len(new)))
    require(new == wanted, f"new clusters are {new[:5]}, but must count up from {wanted[:1]}")
    require(UNPLACED not in clusters, "an item was left UNPLACED")
    view.next_cluster += len(new)


def _grown_space(trial: Trial) -> tuple[View, Placer]:
    """All but the last three items, placed in batches large and small."""
    view = _view(trial, len(trial.rows) // 2)
    placer = trial.component.start(view)
    for rows in np.split(trial.rows[:-3], view.total + np.arange(2)):
        _place(trial, view, placer, rows)
    return view, placer


def placements_are_valid(trial: Trial) -> None:
    """Each row gets a distance, and a cluster that exists or a new one numbered without gaps."""
    _grown_space(trial)


def assign_changes_nothing(trial: Trial) -> None:
    """`assign` names clusters that exist, or OUTLIER, and has no effect on later placements."""
    labels = []
    for asked in (trial.rows[:0], trial.rows):
        view, placer = _grown_space(trial)
        if len(asked):
            with left_alone(view):
                clusters = placer.assign(view, trial.points).clusters
            require_array(clusters, len(asked), "i", "the clusters of assign")
            known = np.isin(clusters, view.labels[view.labels >= 0]) | (clusters == OUTLIER)
            require(known.all(), "assign names a cluster that does not exist")
        _place(trial, view, placer, trial.rows[-3:])
        labels.append(view.labels)
    require(same(*labels), "items are placed differently after an assign")


def removals_are_followed(trial: Trial) -> None:
    """After `leave`, and after a fresh `start`, no item joins a cluster that has emptied."""
    for restart in (False, True):
        view, placer = _grown_space(trial)
        gone = np.union1d(np.flatnonzero(view.labels == view.labels[0]), view.graph.rows()[::5])
        clusters = view.labels[gone]
        view.graph.remove(gone)
        view.labels[gone], view.total = UNPLACED, view.graph.size
        if (moved := placer.leave(view, gone, clusters)) is not None:
            require(view.graph.alive[moved.rows].all(), "leave moves a row that has left")
            _adopt(view, moved.clusters)
            view.labels[moved.rows] = moved.clusters
        _place(trial, view, trial.component.start(view) if restart else placer, gone)


_ALL: list[Any] = [view_is_left_alone, results_repeat, tiny_spaces_work]
CHECKS: dict[str, list[Callable[[Trial], None]]] = {
    "membership": [*_ALL, placements_are_valid, assign_changes_nothing, removals_are_followed],
    "threshold": [*_ALL, radii_are_valid, rows_are_judged_alone],
    "outliers": [*_ALL, flags_are_valid, rows_are_judged_alone],
    "reclusterer": [*_ALL, proposal_is_valid, count_is_honoured_or_refused, regions_work],
}
