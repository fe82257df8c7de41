"""A space's settings: as callers give them, as the file records them, and as components."""

import json
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recocluster.callables import FunctionDistance, distance_from
from recocluster.components import Component, Roles
from recocluster.errors import PluginError, SettingsError, blame
from recocluster.items import Shape
from recocluster.registry import HOOKS, explain, registry
from recocluster.search.graph import NEIGHBOURS

RULES_OWN = ("threshold", "reclusterer")  # the roles that a membership rule has defaults for


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    def changed(self, **fields: Any) -> Self:
        try:
            return type(self)(**(dict(self) | fields))
        except ValidationError as error:
            raise SettingsError(explain(error, type(self))) from None


class Choice(Frozen):
    """A component as the file records it: by name, never by import path."""

    name: str
    settings: dict[str, Any] = {}
    revision: int = 1
    package: str | None = None  # None if it was handed to `open` and is in no registry

    @classmethod
    def of(cls, component: Component) -> "Choice":
        entry = registry().entries[component.role].get(component.name)
        with blame(f"the settings of {component.name!r}"):
            settings = json.loads(component.model_dump_json())
        return cls(
            name=component.name,
            settings=settings,
            revision=component.revision,
            package=entry.package if entry and entry.component is type(component) else None,
        )

    def __str__(self) -> str:
        return f"{self.name!r} {self.settings!s:.200}" if self.settings else repr(self.name)


class Settings(Frozen):
    distance: Choice | None = None  # None until the first items choose it
    membership: Choice
    threshold: Choice | None = None  # None for the membership rule's own
    outliers: Choice | None = None
    reclusterer: Choice | None = None  # None for the membership rule's own, if it has one
    auto_recluster: bool = True
    granularity: float = Field(0.0, ge=-1, le=1)
    count: int | None = Field(None, ge=1)  # clusters wanted of the reclusterer
    neighbours: int = Field(NEIGHBOURS, ge=2, le=256)


class Record(Frozen):
    """All that the file says about a space."""

    settings: Settings
    shape: Shape | None = None
    epoch: int = 0  # rises whenever the items are encoded anew
    fits: dict[str, tuple[int, int]] = {}  # by role: items fitted on, and writes until then
    probes: list[tuple[int, int, float]] = []  # two rows and a bare function's distance for them


def as_component(role: str, given: Any) -> Component:
    """From an instance, a class, a name, a dict of name and settings, a number or a function."""
    if isinstance(given, type) and issubclass(given, Component):
        with blame(f"the {role} {given.__name__}"):
            given = given()
    if isinstance(given, Component):
        if given.role == role and hasattr(given, "name"):
            return given
    elif isinstance(given, str):
        return registry().create(role, given)
    elif isinstance(given, Mapping) and isinstance(given.get("name"), str):
        rest = {key: value for key, value in given.items() if key != "name"}
        return registry().create(role, given["name"], rest)
    elif role == "threshold" and isinstance(given, Real) and not isinstance(given, bool):
        return registry().create(role, "fixed", {"value": float(given)})
    elif role == "distance" and callable(given):
        return distance_from(given)()
    raise SettingsError(f"{given!r} is no {role}: give a name, or a named {role} component")


class Cast:
    """Turns recorded choices into components: those the caller handed over, or else by name."""

    def __init__(self) -> None:
        self._handed: list[tuple[Choice, Component]] = []

    def read(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A caller's settings, as fields of `Settings`."""
        fields = dict(given)
        for role in HOOKS.keys() & fields.keys():
            if fields[role] is not None:
                component = as_component(role, fields[role])
                fields[role] = Choice.of(component)
                if fields[role].package is None:
                    self._handed.append((fields[role], component))
        return fields

    def defaults(self, given: Mapping[str, Any]) -> Settings:
        base = Settings(**self.read({"membership": "neighbours"}))
        return base.changed(**self.read(given))

    def mark(self) -> int:
        return len(self._handed)

    def rewind(self, mark: int) -> None:
        """Forget what was handed over in a call that failed."""
        del self._handed[mark:]

    def component(self, role: str, choice: Choice | None) -> Any:
        if choice is None:
            return None
        for offered, component in reversed(self._handed):
            if component.role == role and same_choice(offered, choice):
                return component
        if choice.name in registry().entries[role] and choice.package is not None:
            return registry().create(role, choice.name, choice.settings)
        remedy = (
            f"install the package {choice.package!r}"
            if choice.package
            else f"pass it to open(..., {role}=...) again, or configure another"
        )
        missing = f"the model's {role} {choice.name!r} is missing: {remedy}"
        raise PluginError("; ".join([missing, *registry().failures]))

    def roles(self, settings: Settings) -> Roles:
        """The components, unfitted, once each has accepted the others."""
        roles = Roles(*(self.component(role, getattr(settings, role)) for role in Roles._fields))
        for role in RULES_OWN:
            if getattr(roles, role) is None and (own := getattr(roles.membership, role)):
                roles = roles._replace(**{role: registry().create(role, own)})
        if roles.reclusterer is None and settings.count:
            raise SettingsError("a wanted number of clusters needs a reclusterer: name one")
        # Until the first items choose a distance, a stand-in lets the other roles be checked.
        trial = roles._replace(
            distance=roles.distance or registry().create("distance", "euclidean")
        )
        for component in filter(None, trial):
            with blame(f"the {component.role} {component.name!r}"):
                reason = component.refuses(trial)
            if reason:
                raise SettingsError(f"the {component.role} {component.name!r} refuses: {reason}")
        return roles

    def require_current(self, settings: Settings, roles: Roles) -> None:
        for role, component in zip(Roles._fields, roles, strict=True):
            choice = getattr(settings, role)
            if choice and component and choice.revision != component.revision:
                raise PluginError(
                    f"the {role} {choice.name!r} is now at revision {component.revision}, and the "
                    f"model was built with {choice.revision}: run `recocluster rebuild` or "
                    "`model.rebuild()` before writing"
                )

    def require_stored(self, stored: Settings, given: Mapping[str, Any]) -> None:
        """Refuse settings that differ from the stored ones. A bare name matches any settings."""
        for key, value in self.read(given).items():
            wanted, held = getattr(stored.changed(**{key: value}), key), getattr(stored, key)
            if key in RULES_OWN and held is None and wanted is not None:
                own = getattr(self.roles(stored), key)
                held = own and Choice.of(own)
            if isinstance(wanted, Choice) and isinstance(held, Choice):
                by_name = isinstance(given[key], str) and wanted.name == held.name
                if by_name or self._alike(key, wanted, held):
                    continue
            elif wanted == held:
                continue
            raise SettingsError(
                f"the model's {key} is {held}, not {wanted}: use configure to change it"
            )

    def _alike(self, role: str, wanted: Choice, held: Choice) -> bool:
        """Equal, once the stored one has the defaults of settings added since."""
        if wanted.name == held.name and wanted.package and held.package:
            held = Choice.of(self.component(role, held))
        return same_choice(wanted, held)


def same_choice(a: Choice | None, b: Choice | None) -> bool:
    """Whether they name one component with the same settings, at whatever revision."""
    return (a and (a.name, a.settings)) == (b and (b.name, b.settings))


def is_bare_function(choice: Choice | None, distance: Any) -> bool:
    return choice is not None and choice.package is None and isinstance(distance, FunctionDistance)
