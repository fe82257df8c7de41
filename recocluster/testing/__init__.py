"""Named conformance checks for the components of a plugin.

def test_my_distance():
    recocluster.testing.conform(MyDistance(), items)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from recocluster.components import Component, Distance
from recocluster.errors import InputError
from recocluster.testing import clustering, distances
from recocluster.testing.trial import ConformanceError, Trial, settings_round_trip

__all__ = ["CHECKS", "Check", "ConformanceError", "checks", "conform"]

CHECKS: dict[str, list[Callable[[Trial], None]]] = {
    role: [settings_round_trip, *own]
    for role, own in {"distance": distances.CHECKS, **clustering.CHECKS}.items()
}


@dataclass(frozen=True)
class Check:
    """One check of one component. Call it; it raises `ConformanceError` if it fails."""

    function: Callable[[Trial], None]
    trial: Trial

    @property
    def name(self) -> str:
        return self.function.__name__

    def __str__(self) -> str:
        return f"{self.trial.component.name}:{self.name}"

    def __call__(self) -> None:
        try:
            self.function(self.trial)
        except Exception as error:
            kind = "" if isinstance(error, ConformanceError) else f"{type(error).__name__}: "
            raise ConformanceError(f"{self}: {kind}{error}") from error


def checks(
    component: Component | type[Component],
    items: Sequence[Any] | None = None,
    distance: Distance | str | None = None,
) -> list[Check]:
    """The checks for a component's role, for `pytest.mark.parametrize`.

    `items` are a few dozen of the kind it is meant for; without them the kit makes its own.
    `distance` is the one that a component of another role is to work with.
    """
    component = component() if isinstance(component, type) else component
    if getattr(component, "role", None) not in CHECKS:
        raise InputError(f"{component!r} is no component; `distance_from` makes one of a function")
    if items is not None and len(items) < 10:
        raise InputError(f"the checks need at least 10 items, not {len(items)}")
    trial = Trial(component, items, distance)
    return [Check(function, trial) for function in CHECKS[component.role]]


def conform(
    component: Component | type[Component],
    items: Sequence[Any] | None = None,
    distance: Distance | str | None = None,
) -> None:
    """Run every check, and raise one `ConformanceError` that names all that fail."""
    failures = []
    for check in checks(component, items, distance):
        try:
            check()
        except ConformanceError as error:
            failures.append(error)
    if failures:
        raise ConformanceError("\n".join(map(str, failures))) from failures[0]
