"""Encoding and neighbour search on a Dask cluster. Dask is imported only once it is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from recocluster.errors import RecoclusterError

if TYPE_CHECKING:
    from recocluster.space import Space

TIMEOUT = 10  # seconds to reach a scheduler


def _dask() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise RecoclusterError(
            "running on a cluster needs Dask: pip install 'dask[distributed]'"
        ) from error
    return distributed


def connect(address: str) -> Any:
    """A client of the scheduler at this address, for the caller to close."""
    client = _dask().Client
    try:
        return client(address, timeout=TIMEOUT, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise RecoclusterError(
            f"cannot reach a Dask scheduler at {address!r} ({error}): "
            "check the address, or start one with `dask scheduler`"
        ) from error


@contextmanager
def working(space: "Space", client: Any) -> Iterator[None]:
    """Let this client's workers, if there is a client, encode and search for the space."""
    if client is None:
        yield
        return
    _dask()
    from recocluster.distributed.workers import Workers

    space.workers = workers = Workers(client)
    try:
        yield
    finally:
        space.workers = None
        workers.close()
