import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PUBLIC = ("recocluster", "recocluster.plugin", "recocluster.search")


def imports(folder):
    """The file, module and name (or None) of every import under a folder."""
    found = []
    for path in sorted((ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found += [(path.name, alias.name, None) for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                found += [(path.name, node.module, alias.name) for alias in node.names]
    assert found
    return found


def test_the_core_imports_no_plugin():
    assert [found for found in imports("recocluster") if found[1].startswith("recocluster_")] == []


@pytest.mark.parametrize(
    "folder",
    [
        "plugins/recocluster_standard",
        "plugins/recocluster_text",
        "examples/recocluster-levenshtein",
    ],
)
def test_a_plugin_imports_only_public_names(folder):
    own = Path(folder).name.replace("-", "_")
    allowed = {
        (module, name)
        for module in (*PUBLIC, "recocluster.testing")
        for name in (None, *importlib.import_module(module).__all__)
    }
    allowed |= {tuple(module.split(".")) for module in PUBLIC[1:]}
    ours = [found for found in imports(folder) if found[1].startswith("recocluster")]
    assert [f for f in ours if f[1].split(".")[0] != own and f[1:] not in allowed] == []


def test_discovery_loads_nothing_slow():
    script = (
        "import sys; from recocluster.registry import registry;"
        "print(registry().failures, {'numba', 'scipy', 'pandas', 'simplemma'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[] set()\n"
