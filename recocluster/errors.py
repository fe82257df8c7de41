"""Every expected failure, and the guard that turns a plugin's exception into one."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class RecoclusterError(Exception):
    """An expected failure. The message names the item and the cause."""


class InputError(RecoclusterError, ValueError):
    """Items, ids, arguments or a file that cannot be used."""


class ItemError(InputError):
    """One bad item, by its position in the batch. The model puts the item's id in its place."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position, self.cause = int(position), cause

    def __str__(self) -> str:
        return f"item at position {self.position}: {self.cause}"


class NotFoundError(RecoclusterError, LookupError):
    """An id, a cluster or a cursor that the model does not hold."""


class SettingsError(RecoclusterError, ValueError):
    """Settings that are invalid, do not combine, or differ from the stored ones."""


class PluginError(RecoclusterError):
    """A plugin is missing, has changed, raised or returned something unusable."""


class StoreError(RecoclusterError):
    """The model's file cannot be opened, read or written."""


@contextmanager
def blame(culprit: str) -> Iterator[None]:
    """Report any unexpected exception as the fault of `culprit`."""
    try:
        yield
    except (RecoclusterError, MemoryError):
        raise
    except Exception as error:
        raise PluginError(f"{culprit} raised {type(error).__name__}: {error}") from error


def suggestion(typed: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known name, or else the first few."""
    names = list(known)
    if close := difflib.get_close_matches(typed, names, n=1):
        return f"did you mean {close[0]!r}?"
    return "choose from " + ", ".join(map(repr, names[:20])) + (", ..." if names[20:] else "")
