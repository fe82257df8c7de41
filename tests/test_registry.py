import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from recocluster import PluginError, SettingsError, hookspecs, testing
from recocluster.plugin import distance_from, hookimpl
from recocluster.registry import HOOKS, Registry

DOCS = Path(__file__).parents[1] / "docs" / "plugins.md"


def gap(name):
    return distance_from(lambda a, b: abs(a - b), name)


def plugin(**hooks):
    return SimpleNamespace(
        **{hook: hookimpl(lambda *, offer=offer: offer) for hook, offer in hooks.items()}
    )


def install(folder, name, source):
    (folder / f"{name}.py").write_text(source)
    info = folder / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[recocluster]\n{name} = {name}\n")


def offering(name):
    return (
        "from recocluster.plugin import distance_from, hookimpl\n"
        f"@hookimpl\ndef register_distances(): return [distance_from(max, {name!r})]"
    )


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """What discovery finds beside a broken plugin, a sound one, and one that takes a name."""
    install(tmp_path, "a_broken", "import a_library_that_is_absent")
    install(tmp_path, "a_squatter", offering("euclidean"))
    install(tmp_path, "b_sound", offering("sound"))
    monkeypatch.syspath_prepend(tmp_path)
    found = Registry()
    found.discover()
    return found


def test_a_plugin_that_fails_to_import_is_reported_and_stops_no_other(registry):
    assert registry.entries["distance"]["sound"].package == "b_sound"
    with pytest.raises(PluginError, match=r"a_broken.*a_library_that_is_absent"):
        registry.create("distance", "from-the-broken-one")


def test_a_shipped_name_cannot_be_taken(registry):
    assert registry.entries["distance"]["euclidean"].package == "recocluster"
    assert "'a_squatter' offers the distance 'euclidean'" in registry.failures[1]


def test_a_duplicate_name_refuses_the_whole_plugin(registry):
    with pytest.raises(PluginError, match=r"'late' offers the distance 'sound', as 'b_sound' does"):
        registry.register(plugin(register_distances=[gap("fresh"), gap("sound")]), "late")
    assert "fresh" not in registry.entries["distance"]


def test_a_misspelled_hook_is_refused():
    with pytest.raises(PluginError, match="register_distance'"):
        Registry().register(plugin(register_distance=[gap("gap")]), "typo")


@pytest.mark.parametrize(
    "hooks", [{"register_reclusterers": [gap("gap")]}, {"register_distances": [gap("gap")()]}]
)
def test_only_classes_of_the_role_are_taken(hooks):
    with pytest.raises(PluginError, match=r"'gap', which is no \w+ class"):
        Registry().register(plugin(**hooks), "confused")


def test_mistyped_names_get_a_suggestion(registry):
    with pytest.raises(PluginError, match="did you mean 'jaccard'"):
        registry.create("distance", "jacard")
    with pytest.raises(SettingsError, match="did you mean 'factor'"):
        registry.create("threshold", "local", {"facter": 2})


def test_every_hook_has_an_example_in_the_docs():
    hooks = {name for name in vars(hookspecs) if name.startswith("register_")}
    assert hooks == set(HOOKS.values()) == set(re.findall(r"def (register_\w+)", DOCS.read_text()))


def test_every_check_is_in_the_docs():
    names = {check.__name__ for checks in testing.CHECKS.values() for check in checks}
    assert names <= set(re.findall(r"`(\w+)`", DOCS.read_text()))
