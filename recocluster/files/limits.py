"""How large a file's parts may be, and how much of a file is held at a time."""

from recocluster.errors import InputError
from recocluster.items import MAX_WIDTH
from recocluster.values import MAX_CHARACTERS, MAX_DEPTH

WIDTH = MAX_WIDTH  # columns of a table, or numbers in a vector
TEXT = MAX_CHARACTERS  # characters in a line, a cell, a JSON record or a text file
NESTING = MAX_DEPTH  # levels of JSON arrays and objects
EXPANSION = 200  # decompressed size over compressed size

BATCH_ROWS = 250_000
BATCH_CELLS = 2_000_000  # each a Python object
BATCH_NUMBERS = 16_000_000  # in one array
BATCH_TEXT = 32_000_000


def check_width(width: int, where: str) -> None:
    if width > WIDTH:
        raise InputError(f"{where}: {width:,} columns are over the limit of {WIDTH:,}")


def too_long(where: str) -> InputError:
    return InputError(f"{where}: longer than the limit of {TEXT:,} characters")


def too_deep(where: str) -> InputError:
    return InputError(f"{where}: nested deeper than the limit of {NESTING} levels")


def batch_rows(width: int, budget: int) -> int:
    return max(1, min(BATCH_ROWS, budget // max(width, 1)))
