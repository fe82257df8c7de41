"""How people and spreadsheets write numbers, dates and truth values."""

import functools
import math
import re
import unicodedata
from datetime import date, datetime

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "\\n"})
TRUTH = {"true": True, "false": False, "yes": True, "no": False, "wahr": True, "falsch": False}

_NUMBER = (
    r"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{0} '’]\d{{3}})+|\d+)(?:[{1}]\d*)?|[{1}]\d+)(?:[eE][-+]?\d+)?"  # noqa: RUF001
)
NUMBERS = {".": re.compile(_NUMBER.format(",", ".")), ",": re.compile(_NUMBER.format(".", ","))}
WITH_UNIT = re.compile(r"[$€£¥] ?-?[\d.,]*\d|-?[\d.,]*\d(?: ?[%$€£¥]|\s[^\W\d][\w/°]{0,4})")

_TIME = r"(?:(?:T|,? +)(?P<time>\d\d?:\d\d[\d:.,]* ?(?:[AP]M)? ?(?:Z|UTC|GMT|[-+][\d:]{2,5})?))?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    r"(?P<day>\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/])\d\d?\3(?:\d\d){1,2}|\d\d?\.\d\d?\.\d{4}"
    rf"|\d\d?\.?[ -]{_MONTH}[ -](?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})" + _TIME,
    re.IGNORECASE,
)

# A spreadsheet runs a cell that starts like a formula, and trims one with spaces at its ends.
_UNSAFE = re.compile(r"'*(?:[=@\s]|[-+](?!\d+(?:\.\d+)?\Z))|.*\s\Z", re.DOTALL)


def guarded(text: str) -> str:
    """Text for a CSV cell, with an apostrophe in front where it needs one to stay text."""
    return "'" + text if _UNSAFE.match(text) else text


def unguarded(cell: str) -> str:
    """The text that `guarded` was given, or else the cell without the spaces around it."""
    return cell[1:] if cell[:1] == "'" and _UNSAFE.match(cell, 1) else cell.strip()


def number(text: str, decimal: str) -> float | None:
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if text[:1] == "(" and text[-1:] == ")":  # as accountants write a negative
        text = "-" + text[1:-1]
    elif text[-1:] == "-":
        text = "-" + text[:-1]
    if not NUMBERS[decimal].fullmatch(text):
        return None
    value = float(re.sub(rf"[^-+\deE{decimal}]", "", text).replace(",", "."))
    return value if math.isfinite(value) else None


def moment(text: str, day_first: bool) -> str | None:
    """A date, or a date and a time, in ISO 8601."""
    if not (found := DATE.fullmatch(text)):
        return None
    try:
        if text[4] == "-" and found["time"] and len(found["day"]) == 10 and text[7] == "-":
            return datetime.fromisoformat(text).isoformat()
    except ValueError:
        pass
    try:
        day = _day(found["day"], day_first)
        return day + (_time(found["time"]) if found["time"] else "")
    except (ValueError, OverflowError):
        return None


@functools.lru_cache(1 << 16)
def _day(text: str, day_first: bool) -> str:
    from dateutil.parser import parse

    parts = re.split(r"[-/.]", text)
    if not "".join(parts).isdigit():
        return parse(text, dayfirst=True).date().isoformat()
    a, b, c = map(int, parts)
    if len(parts[0]) == 4:
        return date(a, b, c).isoformat()
    year = c if len(parts[2]) == 4 else c + (1900 if c >= 69 else 2000)  # as strptime's %y
    return (date(year, b, a) if day_first or "." in text else date(year, a, b)).isoformat()


@functools.lru_cache(1 << 17)
def _time(text: str) -> str:
    from dateutil.parser import parse

    return "T" + parse(text).timetz().isoformat()
