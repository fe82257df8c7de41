"""The calls that answer a recommender."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from recocluster.arguments import as_count, as_ids, as_list
from recocluster.errors import InputError
from recocluster.points import Array
from recocluster.queries import Where
from recocluster.results import Results
from recocluster.serving.catalogue import Bridge, Catalogue
from recocluster.serving.observing import Observing
from recocluster.serving.ranking import Ranking, places
from recocluster.serving.taste import History, taste_of
from recocluster.space import Space

Ids = Iterable[str | int]

INTEREST_AGE = 50  # an item counts half towards an interest once this many have come after it


class Recommendation(NamedTuple):
    id: str
    score: float  # falls from 1 down the list
    cluster: int
    because: str | None  # the history item that it comes from; None if it stands for its cluster


class Interest(NamedTuple):
    cluster: int
    weight: float
    representative: str  # the history item that weighs most in the cluster
    items: list[str]  # all of them, the weightiest first


class Serving(Observing):
    def recommend(
        self,
        user: str | int | None = None,
        k: int = 10,
        *,
        history: History = None,
        exclude: Ids = (),
        where: Where = None,
        per_cluster: int | None = None,
        space: str | None = None,
    ) -> Results[Recommendation]:
        """The k best unseen items for a stored user, a history, or a user and their latest items.

        `history` is a list of ids, oldest first, or a dict from id to weight, where a negative
        weight is a dislike. With nothing to go by, popular items are spread over the clusters.
        `per_cluster` caps the items from one cluster; `space` says whose clusters those are.
        """
        return self._lists([(user, history)], k, exclude, where, per_cluster, space)[0]

    def recommend_many(
        self,
        users: Iterable[str | int | None] | None = None,
        k: int = 10,
        *,
        histories: Iterable[History] | None = None,
        exclude: Ids = (),
        where: Where = None,
        per_cluster: int | None = None,
        space: str | None = None,
    ) -> list[Results[Recommendation]]:
        """`recommend` for each user, or each history, all from one commit."""
        return self._lists(_paired(users, histories), k, exclude, where, per_cluster, space)

    def _lists(
        self, askers: Any, k: int, exclude: Ids, where: Where, per_cluster: Any, space: str | None
    ) -> list[Results[Recommendation]]:
        k, excluded = as_count(k, "k"), as_ids(exclude, "exclude")
        cap = None if per_cluster is None else as_count(per_cluster, "per_cluster", 1)
        with self._reading():
            catalogue = self._catalogue(space)
            allowed = _allowed(catalogue, excluded, where)
            lists = []
            for user, history in askers:
                taste = taste_of(catalogue, user, history)
                keys, scores, reasons = Ranking(catalogue, taste, allowed.copy(), k, cap).result()
                clusters = catalogue.clusters(keys).tolist()
                columns = catalogue.ids(keys), scores.tolist(), clusters, catalogue.ids(reasons)
                lists.append(Results(map(Recommendation, *columns), Recommendation))
            return lists

    def interests(
        self,
        user: str | int | None = None,
        k: int = 5,
        *,
        history: History = None,
        space: str | None = None,
    ) -> Results[Interest]:
        """A history as up to k clusters, with weights that add up to 1.

        A cluster weighs the square root of its likes, so that a small taste keeps a voice.
        """
        k = as_count(k, "k")
        with self._reading():
            catalogue = self._catalogue(space)
            taste = taste_of(catalogue, user, history)
            weights = taste.strengths / (1 + taste.ages / INTEREST_AGE)
            order = np.argsort(-weights, kind="stable")
            keys, weights = taste.keys[order], weights[order]
            clusters = catalogue.clusters(keys)
            found, groups = np.unique(clusters, return_inverse=True)
            totals = np.bincount(groups, weights, len(found)) * (found >= 0)
            best = np.argsort(-totals, kind="stable")[: min(k, np.count_nonzero(totals > 0))]
            shares = np.sqrt(totals[best]) / np.sqrt(totals[best]).sum()
            interests: Results[Interest] = Results((), Interest)
            for group, share in zip(best, shares.tolist(), strict=True):
                ids = catalogue.ids(keys[(groups == group) & (weights > 0)])
                interests.append(Interest(int(found[group]), share, ids[0], ids))
            return interests

    def diversify(
        self,
        ranked: Ids,
        per_cluster: int = 1,
        *,
        k: int | None = None,
        fill: bool = False,
        space: str | None = None,
    ) -> list[str]:
        """Ids, best first, with at most `per_cluster` from one cluster, and at most k in all.

        With `fill`, those over the cap follow in further rounds instead of being dropped. Removed
        items are dropped; outliers and unknown ids are never over the cap.
        """
        ids = list(dict.fromkeys(as_ids(ranked, "ranked")))
        cap = as_count(per_cluster, "per_cluster", 1)
        k = None if k is None else as_count(k, "k")
        with self._reading():
            roster, removed = self._item_space(space).roster, self._log.tables.removed(ids)
            ids = [id_ for id_ in ids if id_ not in removed]
            rows, clusters = roster.find(ids), np.full(len(ids), -1)
            clusters[rows >= 0] = roster.labels[rows[rows >= 0]]
        rounds = places(clusters) // cap
        order = np.argsort(rounds, kind="stable") if fill else np.flatnonzero(rounds == 0)
        return [ids[position] for position in order[:k].tolist()]

    def _item_space(self, name: str | None) -> Space:
        if name == "users":
            raise InputError(
                "items have no clusters in the space 'users': use content or behaviour"
            )
        return self._space(name)

    @functools.cached_property
    def _bridges(self) -> dict[str, Bridge]:
        return {}

    def _forget(self) -> None:
        super()._forget()
        self._bridges.clear()

    def _catalogue(self, name: str | None) -> Catalogue:
        log, content = self._events(), self._space("content")
        name = name or ("content" if content.head.writes else "behaviour")
        bridges = []
        for space in (content, content if name == "content" else self._item_space(name)):
            bridge = self._bridges.pop(space.name, None)  # an interrupted update must not be used
            if bridge is None or bridge.items is not log.items:
                bridge = Bridge(space, log.items)
            bridge.follow()
            self._bridges[space.name] = bridge
            bridges.append(bridge)
        return Catalogue(log, bridges[0], bridges[1])


def _segmenting(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def asked(self: Observing, *arguments: Any, **named: Any) -> Any:
        if named.get("space") == "users":
            self.segment()
        return call(self, *arguments, **named)

    return asked


# Users are clustered when first asked about. That is a write, so it must precede the call's read.
for _name, _call in inspect.getmembers(Observing, inspect.isfunction):
    if not _name.startswith("_") and "space" in inspect.signature(_call).parameters:
        setattr(Serving, _name, _segmenting(_call))


def _paired(users: Any, histories: Any) -> list[tuple[Any, History]]:
    users = None if users is None else as_list(users, "users")
    histories = None if histories is None else as_list(histories, "histories")
    if users is None and histories is None:
        raise InputError("give users, histories or both")
    users = [None] * len(histories) if users is None else users
    histories = [None] * len(users) if histories is None else histories
    if len(users) != len(histories):
        raise InputError(f"there are {len(users)} users but {len(histories)} histories")
    return list(zip(users, histories, strict=True))


def _allowed(catalogue: Catalogue, excluded: list[str], where: Where) -> Array:
    """By key. Only items with content have metadata, so only they can match a filter."""
    allowed = catalogue.present.copy() if excluded else catalogue.present
    if where:
        content, allowed = catalogue.content, np.zeros_like(allowed)
        mask = content.filters.mask(where, content.roster, content.head.revision)
        allowed[catalogue.keys_of_rows(np.flatnonzero(mask))] = True
    if excluded:
        allowed[catalogue.keys(excluded)] = False
    return allowed
