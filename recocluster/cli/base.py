"""The command group, and how a verb opens its model."""

import io
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

import recocluster
from recocluster.cli.output import visible
from recocluster.errors import RecoclusterError, StoreError
from recocluster.model import Model

T = TypeVar("T")


class Verbs(click.Group):
    """Turns every expected failure into one line and exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            encoding = None if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()  # here, where click deals with a closed pipe
            return result
        except BrokenPipeError:
            raise
        except (RecoclusterError, OSError) as error:
            raise click.ClickException(visible(str(error))) from None
        except MemoryError:
            raise click.ClickException("out of memory") from None


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="recocluster")
def cli() -> None:
    """Live clustering for recommenders: one SQLite file, no cluster count, ids that last.

    \b
    Example:
      recocluster add places.db places.csv --columns latitude,longitude
      recocluster clusters places.db
    """


def verb(*examples: str, name: str | None = None) -> Callable[[Callable[..., None]], click.Command]:
    """Registers a command whose first argument is `db`. Its help ends with the examples."""
    epilog = "\b\nExample:\n" + "\n".join(f"  recocluster {example}" for example in examples)

    def register(function: Callable[..., None]) -> click.Command:
        with_db = click.argument("db", type=click.Path(dir_okay=False, path_type=Path))(function)
        summary = (function.__doc__ or "").strip().partition("\n")[0]
        return cli.command(name, epilog=epilog, short_help=summary)(with_db)

    return register


space_option = click.option(
    "--space",
    type=click.Choice(["content", "behaviour", "users"]),
    help="Which clustering to use. [default: content if there is any, else behaviour]",
)


def existing(db: Path) -> Model:
    """The model at `db`, closed when the command ends."""
    return click.get_current_context().with_resource(recocluster.open(db, create=False))


def write(db: Path, job: Callable[[Model], T], **settings: Any) -> T:
    """Run `job` in one transaction. A new model appears at `db` only if the job succeeds."""

    def run(path: Path) -> T:
        with recocluster.open(path, **settings) as model, model.transaction():
            return job(model)

    # SQLite discards a deleted model's log only when it creates the file itself.
    if os.path.lexists(db) or Path(f"{db}-wal").exists():
        return run(db)
    try:
        folder = tempfile.TemporaryDirectory(prefix=f".{db.name}.", dir=db.parent)
    except OSError as error:
        raise StoreError(f"cannot create {db}: {error.strerror}") from None
    with folder:
        draft = Path(folder.name) / db.name
        result = run(draft)
        if Path(f"{draft}-wal").exists():  # closing could not move the commit into the file
            raise StoreError(f"cannot finish writing {db}: is the disk full?")
        try:
            os.link(draft, db)  # unlike a rename, this never replaces a model
        except OSError:
            if db.exists():  # another process was first
                return run(db)
            draft.rename(db)
    if os.name == "posix":
        handle = os.open(db.parent, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
    return result
