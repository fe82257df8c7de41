"""A file, a folder or standard input, as bytes and as text."""

import gzip
import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any

from recocluster.files import limits

HEAD = 1 << 22  # bytes that decide the encoding
BLOCK = 1 << 18


@dataclass(frozen=True)
class Options:
    """What the user says about a file. Whatever is None is worked out from the file."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool = True
    decimal: str | None = None
    day_first: bool | None = None
    header: bool | None = None
    skip: int | None = None
    missing: tuple[str, ...] = ()
    types: dict[str, str] = field(default_factory=dict)
    tell: Callable[[str], None] = lambda remark: None


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(io.StringIO(block, newline="") for block in blocks)


class _Inflating(gzip.GzipFile):
    """A gzip stream that refuses to grow out of all proportion."""

    def _checked(self, data: bytes) -> bytes:
        assert self.fileobj is not None
        packed: Any = self.fileobj
        if self.tell() >= max(HEAD, limits.EXPANSION * packed.tell()):
            raise gzip.BadGzipFile(
                f"it expands over the limit of {limits.EXPANSION} times its size; unpack it first"
            )
        return data

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))


class Source:
    """Bytes that can be read more than once. `stack` closes what is opened for them."""

    def __init__(self, path: str | Path, options: Options, stack: ExitStack) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        self.path, self.options, self.stack = Path(path), options, stack
        self.suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        # A pipe is drained first, so that a slow producer never holds a model's write lock.
        if str(path) == "-":
            self.path = self._spooled(sys.stdin.buffer)
        elif not self.path.is_file():
            with self.path.open("rb") as pipe:
                self.path = self._spooled(pipe)
        self.size = self.path.stat().st_size
        self._raw = stack.enter_context(self.path.open("rb"))
        self._gzipped = self._raw.read(2) == b"\x1f\x8b"
        self.head = self.binary().read(HEAD)

    def _spooled(self, stream: IO[bytes]) -> Path:
        path = Path(self.stack.enter_context(tempfile.TemporaryDirectory())) / "input"
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return path

    def binary(self) -> Any:
        """The decompressed bytes, from the start."""
        self._raw = self.stack.enter_context(self.path.open("rb"))
        return _Inflating(fileobj=self._raw) if self._gzipped else self._raw

    def unpacked(self) -> Path:
        """A plain file, for the formats that are not read from front to back."""
        return self._spooled(self.binary()) if self._gzipped else self.path

    def done(self) -> float:
        """The share of the file that has been read."""
        return self._raw.tell() / max(self.size, 1)

    def encoding(self) -> str:
        if self.options.encoding:
            return self.options.encoding
        from charset_normalizer import from_bytes

        head = self.head
        if len(head) == HEAD:  # end on a whole character
            last = len(head.rstrip(bytes(range(128, 256)))) - 1
            head = head[: last + last % 2]
        found = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        return "utf-8-sig" if found is None or found.encoding == "utf_8" else found.encoding

    def text(self, newline: str | None = None) -> IO[str]:
        """The text from the start."""
        text = io.TextIOWrapper(self.binary(), self.encoding(), newline=newline)
        return self.stack.enter_context(text)

    def blocks(self) -> Iterator[str]:
        """The text in runs of whole lines, with their line ends as they are."""
        text, lines = self.text(newline=""), 0
        while block := text.read(BLOCK):
            lines += block.count("\n") or block.count("\r")
            rest = text.readline(limits.TEXT + 1)
            if len(block) - max(block.rfind("\n"), block.rfind("\r")) + len(rest) > limits.TEXT + 2:
                raise limits.too_long(f"{self.name}, line {lines + 1}")
            lines += 1
            yield block + rest
