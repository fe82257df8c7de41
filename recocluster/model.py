"""The model that `open` returns."""

import functools
import inspect
import os
import traceback
from typing import Any, TypeVar

from recocluster.serving import Serving

T = TypeVar("T")


def _unwinding(call: Any) -> Any:
    @functools.wraps(call)
    def guarded(*arguments: Any, **named: Any) -> Any:
        try:
            return call(*arguments, **named)
        except KeyboardInterrupt as interrupt:
            # Ctrl-C on the edge of a `with` skips its exit. The transaction then stays open for as
            # long as the traceback holds it, and later calls would join it and never commit.
            traceback.clear_frames(interrupt.__traceback__)
            raise

    return guarded


def _interruptible(model: T) -> T:
    for name, call in inspect.getmembers(model, inspect.isfunction):
        if not name.startswith("_") or name in ("__len__", "__contains__", "__repr__"):
            setattr(model, name, _unwinding(call))
    return model


@_interruptible
class Model(Serving):
    """Items kept clustered in one SQLite file. Threads and processes may share it."""


def open(path: str | os.PathLike[str], *, create: bool = True, **settings: Any) -> Model:
    """Open a model, creating it with these settings if it is new.

    Settings: `distance`, `membership`, `threshold`, `outliers`, `reclusterer`, `auto_recluster`,
    `granularity`, `count` and `neighbours`. They are kept in the file; giving others is an error.
    """
    return Model(path, create, {key: value for key, value in settings.items() if value is not None})
