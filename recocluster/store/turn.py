"""The lock by which writers take turns.

SQLite before 3.51.3 can corrupt a WAL when one connection writes while another checkpoints. So each
write and its checkpoint hold an exclusive lock on a second database, which stays empty.
"""

import sqlite3
import threading
import time
from pathlib import Path

from recocluster.errors import StoreError

WAIT = 3600.0  # seconds; a bulk build of millions of items holds the turn for minutes
POLL = 0.001  # SQLite's own waits grow to 100 ms, which starves a writer beside a busy one

_holders: dict[Path, int] = {}


class Turn:
    def __init__(self, model: Path) -> None:
        self.model = model
        self.connection: sqlite3.Connection | None = None

    def take(self, wait: float = WAIT) -> None:
        if _holders.get(self.model) == threading.get_ident():
            raise StoreError(f"{self.model}: this thread has the turn to write, on another handle")
        deadline = time.monotonic() + wait
        while not self._attempt():
            if time.monotonic() > deadline:
                raise StoreError(f"{self.model}: another writer kept its turn for over {wait:g} s")
            time.sleep(POLL)
        _holders[self.model] = threading.get_ident()

    def _attempt(self) -> bool:
        try:
            if self.connection is None:
                connection = sqlite3.connect(
                    f"{self.model}-lock", timeout=0, isolation_level=None, check_same_thread=False
                )
                connection.execute("PRAGMA journal_mode = MEMORY").fetchall()
                self.connection = connection
            self.connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    def give_up(self) -> None:
        """Safe to call after a `take` that failed or was interrupted."""
        if self.connection is not None and self.connection.in_transaction:
            _holders.pop(self.model, None)
            self.connection.rollback()

    def close(self) -> None:
        self.give_up()
        if self.connection is not None:
            connection, self.connection = self.connection, None
            connection.close()
