import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = [path.parent.name for path in ROOT.glob("*/__init__.py")]


def get_package_name(path):
    return ".".join(("blockstep", *path.parent.relative_to(ROOT).parts))


def list_source_files(directory):
    return sorted((ROOT / directory).rglob("*.py"))


def test_pyproject_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {
        "blockstep",
        *(get_package_name(path) for directory in PACKAGES for path in list_source_files(directory)),
    }


@pytest.mark.parametrize(
    ("module", "slow_modules"),
    [
        ("launch.cli", "numba torch matplotlib av"),
        ("launch.commands.check", "numba torch matplotlib av"),
        ("launch.commands.csv", "numba torch matplotlib av blockstep.mission_xml.model"),
        ("bridge.job", "torch matplotlib"),
    ],
)
def test_entry_modules_do_not_import_slow_modules(module, slow_modules):
    code = f"import sys, blockstep.{module}; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not set(slow_modules.split()) & set(imported.split())


@pytest.mark.parametrize(
    "imports",
    [
        "import blockstep, gymnasium",
        "import gymnasium, blockstep",
        "import blockstep.registration, gymnasium.spaces",
        "import blockstep, importlib.util; importlib.util.find_spec('gymnasium'); import gymnasium",
    ],
)
def test_env_ids_are_registered_in_any_import_order(imports):
    code = f"""{imports}
import importlib.resources, sys
assert gymnasium.spec("blockstep/Dungeon-v0")
assert importlib.resources.files("gymnasium").joinpath("core.py").is_file()
assert "PostImportHook" not in repr([*sys.meta_path, gymnasium.__loader__, gymnasium.__spec__.loader])
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
