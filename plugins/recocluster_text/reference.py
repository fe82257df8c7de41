"""Reads a reference corpus from disk."""

import json
from pathlib import Path

from recocluster.plugin import SettingsError


def read_texts(path: Path) -> list[str]:
    """The .txt files under a folder, the `text` of each line of a .jsonl file, or plain lines."""
    path = path.expanduser()
    if path.is_dir():
        return [_read(file) for file in sorted(path.rglob("*.txt")) if file.is_file()]
    lines = enumerate(_read(path).split("\n"), 1)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return [_text(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    return [line for _, line in lines if line.strip()]


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"cannot read the corpus {path!s:.200}: {error.strerror}") from None
    except ValueError:
        raise SettingsError(f"the corpus file {path} is not UTF-8 text") from None


def _text(line: str, where: str) -> str:
    try:
        record = json.loads(line)
    except ValueError:
        record = None
    text = record.get("text") if isinstance(record, dict) else record
    if not isinstance(text, str):
        raise SettingsError(f'the corpus {where}: expected a JSON string, or an object with "text"')
    return text
