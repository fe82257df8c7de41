"""An open file and its spaces: what every group of the model's calls stands on."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from recocluster.commit import restate
from recocluster.errors import InputError, StoreError, suggestion
from recocluster.settings import Cast, is_bare_function
from recocluster.space import Space
from recocluster.store.database import Database
from recocluster.store.schema import PREFIXES


class Handle:
    def __init__(
        self, path: str | os.PathLike[str], create: bool, settings: Mapping[str, Any]
    ) -> None:
        self._cast = Cast()
        if create and not Path(path).exists():  # bad settings leave no file behind
            self._cast.roles(self._cast.defaults(settings))
        self._db = Database(path, create)
        self._spaces: dict[str, Space] = {}
        try:
            if settings:
                self._take_settings(settings)
        except BaseException:
            self._db.close()
            raise

    def _take_settings(self, given: Mapping[str, Any]) -> None:
        with self._reading():
            unset = not self._space("content").head.version
        with self._writing() if unset else self._reading():
            space = self._space("content")
            if not space.head.version:
                settings = self._cast.defaults(given)
                self._cast.roles(settings)
                restate(space, settings=settings)
            stored = space.record.settings
            self._cast.require_stored(stored, given)
            offered = (
                self._cast.component("distance", stored.distance) if "distance" in given else None
            )
            if is_bare_function(stored.distance, offered):
                _ = space.distance  # compares it with the probes

    @property
    def path(self) -> Path:
        return self._db.path

    def _reading(self) -> AbstractContextManager[None]:
        return self._db.read()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """One transaction. If it fails after changing anything, memory reloads from the file."""
        with self._db.mutex:
            before, handed = self._edits(), self._cast.mark()
            try:
                with self._db.write():
                    yield
            except BaseException:
                self._cast.rewind(handed)
                if self._edits() != before:
                    self._forget()
                raise

    def _edits(self) -> int:
        return self._db.rows_changed() + sum(space.edits for space in self._spaces.values())

    def _forget(self) -> None:
        self._spaces = {}

    def _new_space(self, name: str) -> Space:
        return Space(self._db, name, self._cast)

    def _space(self, name: str | None = None) -> Space:
        """A space as of the open read or write. By default: content if any came, else behaviour."""
        if name is None:
            content = self._space("content")
            if content.head.writes or not (behaviour := self._space("behaviour")).head.writes:
                return content
            return behaviour
        if name not in self._spaces:
            if name not in PREFIXES:
                raise InputError(f"no space is called {name!r}: {suggestion(str(name), PREFIXES)}")
            self._spaces[name] = self._new_space(name)
        space = self._spaces[name]
        space.sync()
        return space

    def _scrub(self) -> None:
        """Once the open write commits, leave no trace of deleted items in the file's bytes."""
        for name in PREFIXES:
            if name != "content":
                self._space(name).drop_saved_graph()
        self._db.scrub()

    def transaction(self) -> AbstractContextManager[None]:
        """Make the calls inside one commit: all of them, or none."""
        return self._writing()

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the latest commit to a new file. Writers carry on meanwhile."""
        self._db.backup(path)

    def close(self) -> None:
        """Release the file, first saving any graph that would be slow to work out again."""
        with self._db.mutex:
            try:
                for space in self._spaces.values():
                    if (space.edits or space.damaged) and space.worth_saving(2):
                        with suppress(StoreError), self._db.write(wait=1):  # it is only a cache
                            space.sync()
                            if space.worth_saving(2):
                                space.save_graph()
            finally:
                self._forget()
                self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
