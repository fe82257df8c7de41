"""The model that `open` returns."""

import os
from typing import Any

from recocluster.serving import Serving


class Model(Serving):
    """Items kept clustered in one SQLite file. Threads and processes may share it."""


def open(path: str | os.PathLike[str], *, create: bool = True, **settings: Any) -> Model:
    """Open a model, creating it with these settings if it is new.

    Settings: `distance`, `membership`, `threshold`, `outliers`, `reclusterer`, `auto_recluster`,
    `granularity`, `count` and `neighbours`. They are kept in the file; giving others is an error.
    """
    return Model(path, create, {key: value for key, value in settings.items() if value is not None})
