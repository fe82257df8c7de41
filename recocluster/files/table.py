"""What every format is read into: batches of named columns."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from recocluster.errors import InputError, suggestion
from recocluster.files.source import Options

VALUE = "value"  # the one column of a file whose rows have no names


@dataclass
class Batch:
    """Rows of a file, by column. A column is a list, or an array with a row each."""

    columns: dict[str, Any]
    places: Sequence[Any]  # where each row stands in the file
    prefix: str  # such as "shop.csv, line"
    done: float = 1.0  # the share of the file read so far

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int, column: str | None = None) -> str:
        place = f"{self.prefix} {self.places[row]}"
        return place if column is None else f"{place}, column {column!r}"


@dataclass
class Table:
    """An open file. `read` starts from its first row each time."""

    name: str
    options: Options
    read: Callable[[], Iterator[Batch]]
    typed: bool = True  # False where every cell is text, whatever it stands for
    sparse: bool = False  # whether a row may leave a column out
    kind: str | None = None  # the kind of item, where the format settles it
    _told: set[str] = field(default_factory=set)

    def batches(self) -> Iterator[Batch]:
        with readable(self.name):
            yield from self.read()

    def tell(self, remark: str) -> None:
        if remark not in self._told:
            self._told.add(remark)
            self.options.tell(remark)

    def column(self, wanted: str, batch: Batch) -> str:
        """The file's own spelling of a column's name."""
        if (found := match([wanted], batch.columns)) is None:
            hint = suggestion(wanted, batch.columns)
            raise InputError(f"{self.name} has no column {wanted!r}: {hint}")
        return found


def plain(name: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFC", name)).casefold()


def match(wanted: Iterable[str], names: dict[str, Any]) -> str | None:
    """The first of the `wanted` columns that is among `names`, however it is spelled there."""
    for name in wanted:
        if name in names:
            return name
        loose = plain(name)
        if found := next((other for other in names if plain(other) == loose), None):
            return found
    return None


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Report a file that cannot be read as bad input."""
    try:
        yield
    except UnicodeError as error:
        cause = str(error)
        if isinstance(error, UnicodeDecodeError):
            cause = f"not {error.encoding} near {error.object[max(error.start - 20, 0) :][:30]!r}"
        raise InputError(f"{name}: {cause}; name its encoding with --encoding") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from None
