"""Finds plugins, and turns a role and a name into a component."""

import functools
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import pluggy
from pydantic import ValidationError

from recocluster import hookspecs
from recocluster.components import Component
from recocluster.errors import PluginError, SettingsError, blame, suggestion

HOOKS = {
    "distance": "register_distances",
    "membership": "register_membership_rules",
    "threshold": "register_threshold_strategies",
    "outliers": "register_outlier_filters",
    "reclusterer": "register_reclusterers",
}


class Entry(NamedTuple):
    component: type[Component]
    package: str  # what to install to get it


class Registry:
    """The components that plugins offer, by role and name."""

    def __init__(self) -> None:
        self.entries: dict[str, dict[str, Entry]] = {role: {} for role in HOOKS}
        self.failures: list[str] = []

    def discover(self) -> None:
        """Load every installed plugin. A broken one is noted, and does not stop the others."""
        points = entry_points(group="recocluster")
        # The shipped plugins come first, so that no other can take one of their names.
        for package, _, point in sorted(
            (
                (point.dist.name if point.dist else point.name, point.name, point)
                for point in points
            ),
            key=lambda found: (found[0] != "recocluster", found[:2]),
        ):
            try:
                with blame(f"plugin {point.name!r} of {package}"):
                    self.register(point.load(), package)
            except PluginError as error:
                self.failures.append(str(error))

    def register(self, plugin: object, package: str) -> None:
        """Take all of a plugin's components, or none."""
        manager = pluggy.PluginManager("recocluster")
        manager.add_hookspecs(hookspecs)
        with blame(f"plugin {package!r}"):
            manager.register(plugin)
            manager.check_pending()
            offered = [
                (role, component, component.name)
                for role, hook in HOOKS.items()
                for components in getattr(manager.hook, hook)()
                for component in components
            ]
        entries = {role: dict(named) for role, named in self.entries.items()}
        for role, component, name in offered:
            if getattr(component, "role", None) != role or not isinstance(component, type):
                raise PluginError(f"plugin {package!r} offers {name!r}, which is no {role} class")
            taken = entries[role].setdefault(name, Entry(component, package))
            if taken.component is not component:
                raise PluginError(
                    f"plugin {package!r} offers the {role} {name!r}, as {taken.package!r} does"
                )
        self.entries = entries

    def create(self, role: str, name: str, settings: Mapping[str, Any] | None = None) -> Any:
        """The named component, with these settings."""
        if name not in self.entries[role]:
            hint = suggestion(name, self.entries[role])
            raise PluginError("; ".join([f"no {role} is called {name!r}: {hint}", *self.failures]))
        component = self.entries[role][name].component
        try:
            return component(**(settings or {}))
        except ValidationError as error:
            raise SettingsError(f"{role} {name!r}: {explain(error, component)}") from None


def explain(error: ValidationError, model: Any) -> str:
    """A validation error in one line."""
    causes = []
    for problem in error.errors():
        where = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            hint = suggestion(where, model.model_fields) if model.model_fields else "it has none"
            causes.append(f"no setting is called {where!r}: {hint}")
        else:
            causes.append(f"{where}: {problem['msg']}" if where else problem["msg"])
    return "; ".join(causes)


@functools.cache
def registry() -> Registry:
    """This process's registry, filled on first use."""
    found = Registry()
    found.discover()
    return found


def register(plugin: object) -> None:
    """Add a plugin that is not installed as a package: a module, or any object with hooks."""
    registry().register(plugin, getattr(plugin, "__name__", type(plugin).__name__))


def component(role: str, name: str, /, **settings: Any) -> Any:
    """A registered component: `component("threshold", "local", factor=2)`."""
    return registry().create(role, name, settings)
