"""The file format, as a list of migrations. The format version is their number."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recocluster.errors import StoreError
from recocluster.store.events import create_event_tables

APPLICATION_ID = 0x5245434C  # "RECL"
PREFIXES = {"content": "", "behaviour": "behaviour_", "users": "user_"}

SHARED = """
CREATE TABLE spaces (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
CREATE TABLE arrays (
    shelf TEXT NOT NULL, name TEXT NOT NULL, dtype TEXT NOT NULL, shape TEXT NOT NULL,
    start INTEGER NOT NULL, checksum INTEGER NOT NULL, data BLOB NOT NULL
) STRICT;
CREATE INDEX arrays_by_shelf ON arrays (shelf);
CREATE TABLE item_values (slot INTEGER PRIMARY KEY, value TEXT NOT NULL) STRICT;
CREATE TABLE item_vectors (page INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT
"""

PER_SPACE = """
CREATE TABLE {p}items (
    slot INTEGER PRIMARY KEY, id TEXT NOT NULL, cluster INTEGER NOT NULL,
    at REAL NOT NULL, meta TEXT
) STRICT;
CREATE TABLE {p}clusters (
    id INTEGER PRIMARY KEY, size INTEGER NOT NULL, unsettled INTEGER NOT NULL,
    representative INTEGER, name TEXT, heir INTEGER
) STRICT;
CREATE TABLE {p}change_runs (
    last INTEGER PRIMARY KEY, kind TEXT NOT NULL, at REAL NOT NULL,
    clusters TEXT NOT NULL, ids TEXT, others TEXT
) STRICT;
CREATE TABLE {p}journal (
    revision INTEGER PRIMARY KEY, version INTEGER NOT NULL, cursor INTEGER NOT NULL,
    next_cluster INTEGER NOT NULL, writes INTEGER NOT NULL, unsettled INTEGER NOT NULL,
    written BLOB NOT NULL, moved BLOB NOT NULL
) STRICT;
CREATE VIEW {p}live_clusters AS
    SELECT c.id, c.size, c.name, i.id AS representative, i.meta
    FROM {p}clusters c JOIN {p}items i ON i.slot = c.representative WHERE c.size > 0;
CREATE VIEW {p}assignments AS
    SELECT i.id, i.cluster, c.size AS cluster_size, c.name AS cluster_name,
        datetime(i.at, 'unixepoch') AS at, i.meta
    FROM {p}items i LEFT JOIN {p}clusters c ON c.id = i.cluster;
CREATE VIEW {p}changes AS
    SELECT r.last - json_array_length(r.clusters) + 1 + e.key AS cursor, r.kind,
        r.ids ->> e.key AS id, e.value AS cluster, r.others ->> e.key AS other,
        datetime(r.at, 'unixepoch') AS at
    FROM {p}change_runs r, json_each(r.clusters) e
"""


def create_tables(db: Any) -> None:
    scripts = [SHARED, *(PER_SPACE.format(p=prefix) for prefix in PREFIXES.values())]
    for statement in ";".join(scripts).split(";"):  # executescript would commit
        db.execute(statement)
    create_event_tables(db)


# Each takes a `sqlite_utils.Database`. Append only: a released one never changes.
MIGRATIONS: list[Callable[[Any], None]] = [create_tables]


def version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchall()[0][0])


def outdated(connection: sqlite3.Connection, path: Path, create: bool) -> bool:
    """Whether migrations are pending. Refuses a file that this code must not touch."""
    ((tables, owner, page_size),) = connection.execute(
        "SELECT (SELECT count(*) FROM sqlite_master), * "
        "FROM pragma_application_id, pragma_page_size"
    ).fetchall()
    if path.stat().st_size % page_size:
        raise StoreError(f"{path} is truncated, or is not a model")
    if owner != APPLICATION_ID and (tables or owner or not create):
        raise StoreError(f"{path} is not a recocluster model")
    if version(connection) > len(MIGRATIONS):
        raise StoreError(
            f"{path} has format version {version(connection)}, and this recocluster reads up to "
            f"{len(MIGRATIONS)}: upgrade recocluster"
        )
    return version(connection) < len(MIGRATIONS)


def migrate(connection: sqlite3.Connection) -> None:
    """Apply what is pending, inside the caller's transaction."""
    import sqlite_utils  # slow to import, and only a migration needs it

    migrations = sqlite_utils.Migrations("recocluster")
    for step in MIGRATIONS:
        migrations()(step)
    migrations.apply(sqlite_utils.Database(connection, execute_plugins=False))
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
