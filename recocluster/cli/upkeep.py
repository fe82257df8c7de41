"""The verbs that describe, check and copy a model, and the list of plugins."""

import inspect
from pathlib import Path
from typing import Any

import click

from recocluster.cli.base import cli, existing, space_option, verb
from recocluster.cli.items import NOTE
from recocluster.cli.output import counted, progress, say, show, show_facts, style_options, visible
from recocluster.components import Component
from recocluster.errors import PluginError, suggestion
from recocluster.registry import registry

FILE = click.Path(dir_okay=False, path_type=Path)


@verb("info places.db")
@space_option
@style_options
def info(db: Path, space: str | None, style: str | None) -> None:
    """Show counts, settings and what was inferred from the data."""
    model = existing(db)
    noted = model.notes.get(NOTE)
    show_facts(model.info(space=space) | ({"file": noted} if noted else {}), style)


@verb("check places.db")
@style_options
def check(db: Path, style: str | None) -> None:
    """Check the model. The exit status is 1 if anything is broken."""
    with progress("Checking"):
        problems = existing(db).check()
    if style:
        show(({"problem": problem} for problem in problems), style, ["problem"])
    else:
        click.echo("\n".join(map(visible, problems)) or "ok")
    if problems:
        raise click.ClickException(f"found {counted(len(problems), 'problem')}")


@verb("backup places.db places-monday.db")
@click.argument("file", type=FILE)
def backup(db: Path, file: Path) -> None:
    """Copy the model to a new file, while others go on writing."""
    with progress("Copying"):
        existing(db).backup(file)


@verb("report places.db -o report.html")
@click.option("-o", "--output", type=FILE, required=True, help="The page to write.")
@space_option
def report(db: Path, output: Path, space: str | None) -> None:
    """Write one HTML page that shows the clusters and works offline."""
    with progress("Drawing"):
        existing(db).report(output, space=space)
    say(f"Wrote {output}.")


@cli.command(epilog="\b\nExample:\n  recocluster plugins\n  recocluster plugins k-means")
@click.argument("name", required=False)
@style_options
def plugins(name: str | None, style: str | None) -> None:
    """List the installed components, or the settings of one."""
    found = registry()
    entries = [(role, *named) for role in found.entries for named in found.entries[role].items()]
    for failure in found.failures:
        say(failure)
    if name is None:
        rows = (
            {
                "role": role,
                "name": called,
                "package": package,
                "settings": " ".join(component.model_fields),
                "about": _about(component).partition("\n")[0],
            }
            for role, called, (component, package) in entries
        )
        return show(rows, style)
    chosen = [(role, entry.component) for role, called, entry in entries if called == name]
    if not chosen:
        hint = suggestion(name, [called for _, called, _ in entries])
        raise PluginError(f"no component is called {name!r}: {hint}")
    for line in "\n".join(_about(component) for _, component in chosen).splitlines():
        say(line)
    settings = (
        {
            "setting": f"{role}.{key}",
            "default": "(required)" if field.is_required() else _default(field),
            "type": inspect.formatannotation(field.annotation),
            "about": field.description,
        }
        for role, component in chosen
        for key, field in component.model_fields.items()
    )
    show(settings, style, ["setting", "default", "type", "about"])


def _about(component: type[Component]) -> str:
    return inspect.cleandoc(component.__doc__ or "")


def _default(field: Any) -> Any:
    return field.get_default(call_default_factory=True, validated_data={})
