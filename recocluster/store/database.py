"""One handle's connection: transactions, turns between writers, forks and copies."""

import functools
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recocluster.errors import StoreError
from recocluster.store import schema
from recocluster.store.turn import WAIT, Turn

ROWS_PER_INSERT = 200


class Database:
    """A model's file. Threads share it in turns; it reconnects by itself after a fork."""

    def __init__(self, path: str | os.PathLike[str], create: bool) -> None:
        self.path = Path(path).resolve()
        self.writable = not self.path.exists() or os.access(self.path, os.W_OK)
        self.closed = False
        self.mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._turn = Turn(self.path)
        self._writes = 0  # how deeply writes are nested
        self._frozen_at: tuple[int, bool] | None = None
        self._scrub_due = False
        if not create and not self.path.exists():
            raise StoreError(f"there is no model at {path}")
        _databases.add(self)
        try:
            with self.read():
                outdated = schema.outdated(self.connection, self.path, create)
            if outdated:
                self._migrate()
        except BaseException:
            self.close()
            raise

    def _migrate(self) -> None:
        with self.mutex, self._errors(), self._take_turn():
            self.execute("PRAGMA journal_mode = WAL")
            with self._transaction():
                if schema.outdated(self.connection, self.path, True):
                    schema.migrate(self.connection)

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            if self.closed:
                raise StoreError(f"the model {self.path} is closed")
            self._connection = self._connect()
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        options = "mode=rwc" if self.writable else "mode=ro"
        # With no WAL beside it, a file that may not be written can only be read as immutable.
        self._frozen_at = None
        if not self.writable and not (stamp := self._stamp())[1]:
            options, self._frozen_at = "immutable=1", stamp
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?{options}",
            uri=True,
            timeout=60,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            connection.executescript(
                "PRAGMA trusted_schema = OFF; PRAGMA synchronous = FULL;"
                "PRAGMA secure_delete = OFF; PRAGMA cache_size = -32768;"
                "PRAGMA journal_size_limit = 67108864; PRAGMA wal_autocheckpoint = 4000"
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def rows_changed(self) -> int:
        return self._connection.total_changes if self._connection else 0

    def _stamp(self) -> tuple[int, bool]:
        return self.path.stat().st_mtime_ns, Path(f"{self.path}-wal").exists()

    def execute(self, sql: str, *parameters: Any) -> list[Any]:
        """All the rows of a statement, so that no half-read cursor pins the WAL."""
        return self.connection.execute(sql, parameters).fetchall()

    def insert(self, head: str, columns: Sequence[Any], tail: str = "") -> None:
        """`head VALUES ... tail` for equally long columns, many rows to a statement.

        Binding is most of the cost, so a column that is one number, or a range, is bound once.
        """
        count = max(len(column) for column in columns if not isinstance(column, float))
        whole = count - count % ROWS_PER_INSERT
        kinds = tuple(map(type, columns))
        for start, stop, step in ((0, whole, ROWS_PER_INSERT), (whole, count, 1)):
            if start < stop:
                sql = f"{head} VALUES {_placeholders(kinds, step)} {tail}"
                self.connection.executemany(sql, _bindings(columns, start, stop, step))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}") from error

    @contextmanager
    def read(self) -> Iterator[None]:
        """A consistent view of the latest commit."""
        with self.mutex:
            if self._frozen_at and not self.connection.in_transaction:
                self._thaw()
            try:
                connection = self.connection
                if connection.in_transaction:
                    yield
                    return
                try:
                    connection.execute("BEGIN")
                    yield
                finally:
                    connection.rollback()
            except sqlite3.Error as error:
                raise StoreError(f"{self.path}: {error}") from error

    def _thaw(self) -> None:
        if self._frozen_at != self._stamp():
            self._disconnect()

    @contextmanager
    def write(self, wait: float = WAIT) -> Iterator[None]:
        """One durable transaction, or a savepoint inside the one that is open."""
        with self.mutex, self._errors():
            if self._writes:
                with self._savepoint():
                    yield
                return
            with self._take_turn(wait):
                self._scrub_due = False
                with self._transaction():
                    yield
                if self._scrub_due:
                    self._scrub()

    @contextmanager
    def _take_turn(self, wait: float = WAIT) -> Iterator[None]:
        if self.closed or not self.writable:
            raise StoreError(f"the model {self.path} is {'closed' if self.closed else 'read-only'}")
        try:
            self._turn.take(wait)
            yield
        finally:
            self._turn.give_up()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        connection = self.connection
        try:
            self._writes = 1
            connection.execute("BEGIN IMMEDIATE")
            yield
            self.connection.execute("COMMIT")
        finally:
            self._writes = 0
            if connection is self._connection:
                connection.rollback()

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        if not self.connection.in_transaction:  # SQLite itself rolls back on a full disk
            raise StoreError(f"{self.path}: an earlier failure rolled this transaction back")
        self.execute("SAVEPOINT call")
        try:
            yield
        except BaseException:
            if self.connection.in_transaction:
                self.execute("ROLLBACK TO call")
            raise
        finally:
            if self.connection.in_transaction:
                self.execute("RELEASE call")

    def scrub(self) -> None:
        """Once the open write commits, clear all deleted data from the file and its WAL."""
        self._scrub_due = True

    def _scrub(self) -> None:
        # secure_delete misses the copies that rebalancing a page leaves behind.
        self.execute("VACUUM")
        if self.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise StoreError(
                f"{self.path}: the data is deleted, but a long read keeps it in the WAL; try again"
            )

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy one commit to a new file, which appears only once it is whole."""
        target = Path(path)
        if target.exists() or Path(f"{target}-wal").exists():
            raise StoreError(f"{target} exists already: back up to a new name")
        try:
            with self._errors(), TemporaryDirectory(dir=target.parent) as folder:
                draft = Path(folder) / "backup.db"
                with closing(self._connect()) as source, closing(sqlite3.connect(draft)) as copy:
                    source.backup(copy, pages=-1)
                draft.chmod(self.path.stat().st_mode | 0o200)
                draft.rename(target)
        except OSError as error:
            raise StoreError(f"cannot write {target}: {error.strerror}") from error

    def damage(self) -> list[str]:
        return [line for (line,) in self.execute("PRAGMA integrity_check") if line != "ok"]

    def _disconnect(self) -> None:
        self._turn.close()
        if self._connection is not None:
            connection, self._connection = self._connection, None
            connection.close()

    def close(self) -> None:
        with self.mutex:
            self.closed = True
            self._disconnect()


@functools.cache
def _placeholders(kinds: tuple[type, ...], count: int) -> str:
    """Parameters are numbered column by column."""
    cells, first = [], 1
    for kind in kinds:
        if kind in (float, range):
            cells.append([f"?{first} + {row * (kind is range)}" for row in range(count)])
        else:
            cells.append([f"?{first + row}" for row in range(count)])
        first += 1 if kind in (float, range) else count
    return ",".join(f"({','.join(row)})" for row in zip(*cells, strict=True))


def _bindings(columns: Sequence[Any], start: int, stop: int, step: int) -> Iterator[Any]:
    if step == 1:
        parts = (repeat(c) if type(c) is float else c[start:stop] for c in columns)
        yield from zip(*parts, strict=False)
        return
    for at in range(start, stop, step):
        cells: list[Any] = []
        for c in columns:
            cells += [c] if type(c) is float else [c[at]] if type(c) is range else c[at : at + step]
        yield cells


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_held_for_fork = ExitStack()
_forking = threading.Lock()
_abandoned: list[tuple[sqlite3.Connection, Turn]] = []


def _before_fork() -> None:
    """A connection that crosses a fork makes the child lose its commits, silently."""
    _forking.acquire()
    for database in list(_databases):
        _held_for_fork.enter_context(database.mutex)
        if not database._writes:
            database._disconnect()


def _after_fork() -> None:
    _held_for_fork.close()
    _forking.release()


def _after_fork_in_child() -> None:
    for database in list(_databases):
        if database._connection is not None:  # the parent's open transaction: never touch it
            _abandoned.append((database._connection, database._turn))
            database._turn = Turn(database.path)
            database._connection, database.closed = None, True
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
