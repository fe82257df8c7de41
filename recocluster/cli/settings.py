"""The options that choose components and give their settings."""

import functools
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import click

from recocluster.cli.inputs import pairs, stacked
from recocluster.errors import SettingsError, suggestion
from recocluster.registry import HOOKS

set_option = click.option(
    "-s",
    "--set",
    "assignments",
    multiple=True,
    metavar="ROLE.KEY=VALUE",
    callback=pairs,
    help="A component's setting, as JSON or text. `recocluster plugins` lists them.",
)
_OPTIONS = {
    "distance": click.option("--distance", metavar="NAME", help="How items are compared."),
    "membership": click.option("--membership", metavar="NAME", help="How an item joins a cluster."),
    "threshold": click.option(
        "--threshold", metavar="NAME|NUMBER", help="How near is near enough to join."
    ),
    "outliers": click.option("--outliers", metavar="NAME|none", help="What marks outliers."),
    "reclusterer": click.option("--reclusterer", metavar="NAME|none", help="What regroups items."),
    "auto_recluster": click.option(
        "--auto-recluster/--no-auto-recluster",
        default=None,
        help="Whether to regroup by itself as items come and go.",
    ),
    "granularity": click.option(
        "--granularity", type=float, help="From -1 (broad topics) to 1 (near-duplicates)."
    ),
    "count": click.option("--count", type=int, help="The number of clusters wanted."),
    "neighbours": click.option("--neighbours", type=int, help="Neighbours kept for each item."),
}


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def combined(
    named: Mapping[str, Any],
    assignments: list[tuple[str, str]],
    stored: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Settings as the library takes them. `-s` alone changes a `stored` component."""
    settings = {key: value for key, value in named.items() if value is not None}
    for role in HOOKS.keys() & settings.keys():
        if settings[role] == "none" and role in ("outliers", "reclusterer"):
            settings[role] = None
    with suppress(KeyError, ValueError):
        settings["threshold"] = {"name": "fixed", "value": float(settings["threshold"])}
    for key, text in assignments:
        role, *path = key.split(".")
        if role not in HOOKS or not path:
            raise SettingsError(f"-s {key}: write ROLE.KEY=VALUE; {suggestion(role, HOOKS)}")
        chosen = settings.get(role, (stored or {}).get(role))
        if chosen is None:
            raise SettingsError(f"-s {key}: also say which {role} is meant, by its name")
        place = settings[role] = {"name": chosen} if isinstance(chosen, str) else chosen
        for step in path[:-1]:
            if not isinstance(place.get(step), dict):
                place[step] = {}
            place = place[step]
        place[path[-1]] = json_or_text(text)
    return settings


def settings_options(command: Callable[..., None]) -> Any:
    """Adds the settings' options, as the argument `settings`: `settings(stored)` gives a dict."""

    @functools.wraps(command)
    def with_settings(assignments: list[tuple[str, str]], **arguments: Any) -> None:
        named = {name: arguments.pop(name) for name in _OPTIONS}
        command(settings=functools.partial(combined, named, assignments), **arguments)

    return stacked(*_OPTIONS.values(), set_option)(with_settings)
