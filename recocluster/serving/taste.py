"""A stored user's events, a passed history or both, as one list of likes and dislikes."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from recocluster.arguments import as_id, as_ids, naming
from recocluster.kernels import kernel
from recocluster.points import Array
from recocluster.serving.catalogue import Catalogue
from recocluster.serving.weights import as_weights, strength

History = Iterable[str | int] | Mapping[Any, float] | None

REMEMBERED = 1000  # the latest likes and dislikes make up a taste; every event counts as seen


class Taste(NamedTuple):
    """Each liked or disliked item once, the newest first."""

    keys: Array
    strengths: Array
    ages: Array  # how many came after each; the items of a dict all came at once
    seen: Array  # every key in the history
    now: float
    user: int  # 0 if it is no stored user's


def taste_of(catalogue: Catalogue, user: Any, history: History) -> Taste:
    log, timelines = catalogue.log, catalogue.log.users.timelines
    number = 0 if user is None else log.users.numbers.get(as_id(user), 0)
    row = timelines.row(number)
    seen, strengths = timelines.other[row].astype(np.int64), timelines.strength[row]
    now, unordered = float(timelines.at[row.stop - 1]) if len(seen) else log.latest, 0
    if history is not None and (ids := as_ids(_listed(history), "history")):
        passed, now = np.ones(len(ids), np.float32), log.latest
        if isinstance(history, Mapping):
            with naming(ids):
                passed, unordered = strength(as_weights(list(history.values()), len(ids))), len(ids)
        seen = np.concatenate([seen, catalogue.keys(ids)])
        strengths = np.concatenate([strengths, passed])
    return Taste(*_newest(seen, strengths, unordered, catalogue.present), seen, now, number)


def _listed(history: Any) -> Any:
    return list(history) if isinstance(history, Mapping) else history


@kernel
def _newest(
    seen: Array, strengths: Array, unordered: int, present: Array
) -> tuple[Array, Array, Array]:
    """The latest event about an item decides."""
    room = min(len(seen), max(REMEMBERED, unordered))
    keys, kept, ages = np.empty(room, np.int64), np.empty(room), np.empty(room)
    waiting, count, age = present.copy(), 0, -1
    for place in range(len(seen) - 1, -1, -1):
        key = seen[place]
        if count < room and waiting[key] and strengths[place] != 0:
            age = age + 1 if place < len(seen) - unordered else 0
            keys[count], kept[count], ages[count] = key, strengths[place], age
            count += 1
        waiting[key] = False
    return keys[:count], kept[:count], ages[:count]
