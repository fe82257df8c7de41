"""How large a file's parts may be, and how much of a file is held at a time."""

from typing import Any

from recocluster.errors import InputError

WIDTH = 20_000  # columns of a table, or numbers in a vector
TEXT = 10_000_000  # characters in a line, a cell, a JSON record or a text file
NESTING = 32  # levels of JSON arrays and objects
EXPANSION = 500  # decompressed size over compressed size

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


def nested_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(NESTING + 1):
        containers = [part for part in level if isinstance(part, (list, dict))]
        if not containers:
            return False
        level = [v for part in containers for v in (part.values() if type(part) is dict else part)]
    return True


def batch_rows(width: int, budget: int) -> int:
    return max(1, min(BATCH_ROWS, budget // max(width, 1)))
