"""The calls that judge a model: what it holds, how good it is, why, and what else it could be."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from recocluster import values
from recocluster.arguments import as_id, as_ids, as_target
from recocluster.checks import broken_invariants
from recocluster.clustering import answerable
from recocluster.components import OUTLIER
from recocluster.errors import InputError, PluginError, suggestion
from recocluster.registry import HOOKS
from recocluster.results import Explanation, Level, Results
from recocluster.space import Space
from recocluster.store import schema
from recocluster.updates import Updates, tried

LEVELS = (-1.0, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0)


class Inspection(Updates):
    def info(self, *, space: str | None = None) -> dict[str, Any]:
        """Counts, settings and what was inferred from the data, as JSON values."""
        with self._reading():
            found = self._space(space)
            items, clusters, clustered = found.tables.counts()
            shape = found.record.shape
            return {
                "path": str(self.path),
                "format": schema.version(self._db.connection),
                "space": found.name,
                "items": items,
                "clusters": clusters,
                "outliers": items - clustered,
                "cursor": found.head.cursor,
                "kind": shape.kind if shape else None,
                "width": shape.width or None if shape else None,
                "columns": list(shape.columns) if shape else [],
                "settings": _plain_settings(found),
                "inferred": _inferred(found),
            }

    def __repr__(self) -> str:
        if self._db.closed:
            return f"<recocluster model {self.path}, closed>"
        with self._reading():
            items, clusters, _ = self._space().tables.counts()
        return f"<recocluster model {self.path}: {items:,} items in {clusters:,} clusters>"

    def check(self) -> list[str]:
        """The invariants that are broken; none in a sound model."""
        with self._reading():
            problems = self._db.damage()
            for name in () if problems else schema.PREFIXES:
                problems += [f"{name}: {line}" for line in broken_invariants(self._space(name))]
            return problems

    def tune(self, levels: Iterable[float] = LEVELS, *, space: str | None = None) -> Results[Level]:
        """What `configure(granularity=...)` would give at each level. Writes nothing."""
        rows = []
        with self._reading():
            found = self._space(space)
            for level in levels if len(found.roster) else ():
                sizes, moved = tried(at_granularity(found, level))
                spread = max(sizes, default=0), float(np.median(sizes or [0])), sizes.count(1)
                rows.append(Level(float(level), len(sizes), *spread, moved))
        return Results(rows, Level)

    def evaluate(
        self, truth: str | Mapping[Any, Any] | None = None, *, space: str | None = None
    ) -> dict[str, Any]:
        """ARI, NMI and B-cubed against labels, or silhouette and MSE without any.

        `truth` is a key of the items' metadata, or a dict from id to label.
        """
        from recocluster.evaluation import agreement, cohesion

        with self._reading():
            found = self._space(space)
            roster, rows = found.roster, found.roster.live()
            if not len(rows):
                raise InputError("the model is empty, so there is nothing to evaluate")
            if truth is None:
                with answerable(found.distance):
                    return cohesion(found.distance, found.graph.points[rows], roster.labels[rows])
            known = self._from_meta(truth) if isinstance(truth, str) else truth
            known = {id_: label for id_, label in known.items() if label is not None}
            if not known:
                raise InputError("no item has a label to evaluate against")
            codes = np.unique([values.dump(x) for x in known.values()], return_inverse=True)[1]
            labels = roster.labels[roster.locate(as_ids(list(known)))]
            return {"items": len(known)} | agreement(codes, labels)

    def _from_meta(self, key: str) -> dict[str, Any]:
        members = self.export(space="content")
        if not any(key in member.meta for member in members):
            keys = sorted({name for member in members for name in member.meta})
            hint = suggestion(key, keys) if keys else "the items have no metadata"
            raise InputError(f"no item has the metadata {key!r}: {hint}")
        return {member.id: member.meta.get(key) for member in members}

    def explain(self, id: str | int, *, space: str | None = None) -> Explanation:
        """Why an item is where it is, with its nearest neighbours and their clusters."""
        id_ = as_id(id)
        with self._reading():
            found = self._space(space)
            near = self.similar(id_, found.record.settings.neighbours, space=space)
            cluster = int(self.labels([id_], space=space)[0])
            return Explanation(id_, cluster, _reason(found, cluster, near), near)

    def report(self, path: str | os.PathLike[str], *, space: str | None = None) -> None:
        """Write one HTML page that shows the clusters and works offline."""
        from recocluster.report import write
        from recocluster.report.contents import contents

        target = as_target(path, self.path)
        with self._reading():
            found = contents(self._space(space), self._space("content"))
        write(target, found)


def at_granularity(space: Space, level: float) -> Any:
    """A dry run of `configure(granularity=level)`."""
    settings = space.record.settings
    work = space.clustering(dry_run=True)
    work.granularity = settings.changed(granularity=level).granularity
    if level != settings.granularity:
        work.cluster_anew(settings.changed(count=None))
    return work


def _plain_settings(space: Space) -> dict[str, Any]:
    """As `open` and `configure` take them."""
    settings = dict(space.record.settings)
    for role in HOOKS:
        choice = settings[role]
        settings[role] = choice and {"name": choice.name} | choice.settings
    return settings


def _inferred(space: Space) -> dict[str, Any]:
    """By role: what was fitted, the name of a component that the rule chose, or what is missing."""
    settings = space.record.settings
    try:
        roles = space.cast.roles(settings)
    except PluginError as error:
        return {"missing": str(error)}
    inferred = {}
    for role, component in roles._asdict().items():
        facts = {"name": component.name} if component and not getattr(settings, role) else {}
        if role in space.record.fits:
            with answerable(component):
                facts |= space.fitted(component).summary()
        if facts:
            inferred[role] = facts
    return inferred


def _reason(space: Space, cluster: int, near: Results[Any]) -> str:
    roles, size = space.roles, space.roster.sizes[max(cluster, 0)]
    if not near:
        return "No other item lies at a finite distance."
    first = near[0]
    with answerable(roles.threshold):
        row = space.roster.locate([first.id])
        radius = roles.threshold.radii(space.clustering().view(), row)[0]
    side = "within" if first.distance <= radius else "beyond"
    sentences = [
        f"Its nearest item, {first.id!r} (cluster {first.cluster}), is {first.distance:.4g} away, "
        f"{side} that item's {roles.threshold.name} threshold of {radius:.4g}."
    ]
    votes = Counter(match.cluster for match in near)
    if cluster == OUTLIER:
        judge: Any = roles.outliers or roles.reclusterer or roles.membership
        sentences.append(f"{judge.name!r} marks it as an outlier.")
    elif size == 1:
        sentences.append(f"It is alone in cluster {cluster}.")
    else:
        sentences.append(
            f"{votes[cluster]} of its {len(near)} nearest are with it in cluster {cluster}, "
            f"which has {size:,} items."
        )
    if rivals := [pair for pair in votes.most_common() if pair[0] not in (cluster, OUTLIER)]:
        sentences.append("The strongest other cluster, {}, holds {} of them.".format(*rivals[0]))
    regrouped = roles.reclusterer and f", and {roles.reclusterer.name!r} regroups them"
    sentences.append(f"The rule {roles.membership.name!r} places items{regrouped or ''}.")
    return " ".join(sentences)
