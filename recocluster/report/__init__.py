"""One page about a space that needs no network: its data, its script and plotly.js are inside."""

import base64
import gzip
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from recocluster.errors import StoreError

MAX_BYTES = 9_500_000
WIDEST = 400  # characters kept of an id, a title or a text


def write(target: Path, contents: dict[str, Any]) -> None:
    from plotly.offline import get_plotlyjs

    page, style, script = (
        files(__name__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    parts = {"style": style, "script": script, "plotly": get_plotlyjs()}
    room = MAX_BYTES - len("".join([page, *parts.values()]).encode())
    width = WIDEST
    while len(data := _packed(contents, width)) > room and width > 1:
        width = max(min(width * room // len(data), width * 3 // 4), 1)
    try:
        target.write_bytes(Template(page).substitute(parts, data=data).encode())
    except OSError as error:
        raise StoreError(f"cannot write {target}: {error.strerror}") from error


def _packed(contents: dict[str, Any], width: int) -> str:
    """Base64 holds no markup, whatever the items do."""
    short = {key: _clipped(contents[key], width) for key in ("items", "names")}
    text = json.dumps(contents | short | {"width": width}, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()


def _clipped(value: Any, width: int) -> Any:
    if isinstance(value, str):
        return value if len(value) <= width else value[:width] + "…"
    if isinstance(value, dict):
        return {key: _clipped(cell, width) for key, cell in value.items()}
    return [_clipped(cell, width) for cell in value] if isinstance(value, list) else value
