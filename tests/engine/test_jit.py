"""The kernel cache across real processes, and the confinement of numba's internals to engine/jit."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[2]
SOURCES = {
    "example/tables/base.py": "SIZE = 1",
    "example/tables/sizes.py": "from .base import SIZE",
    "example/kernels/products.py": """
from blockstep.engine.jit.decorators import kernel
from ..tables import sizes

double = kernel(lambda: 2 * sizes.SIZE)
triple = kernel(lambda: 3 * sizes.SIZE)
""",
    "sequential.py": """
import multiprocessing
from example.kernels.products import double, triple

def run_child():
    print(triple())

if __name__ == "__main__":
    print(double(), flush=True)
    multiprocessing.get_context("spawn").Process(target=run_child).start()
""",
    "simultaneous.py": """
import multiprocessing
from example.kernels.products import double

def run_child(barrier):
    barrier.wait(100)
    double()
    print(len(double.stats.cache_misses))

if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(3)
    for _ in range(3):
        context.Process(target=run_child, args=[barrier]).start()
""",
}


@pytest.fixture
def run_script(tmp_path):
    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)

    def run_script(name, cache_name="cache"):
        """Return the words that the script prints, and how often it logs that it is compiling."""
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache_name)}
        command = [sys.executable, "-B", tmp_path / name]
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=True)
        return result.stdout.split(), result.stderr.count("Compiling")

    return run_script


def test_compilation_is_logged_once_per_process_tree_and_repeated_after_an_edit(run_script, tmp_path):
    assert run_script("sequential.py") == (["2", "3"], 1)
    assert run_script("sequential.py") == (["2", "3"], 0)
    (tmp_path / "example/tables/base.py").write_text("SIZE = 5")
    assert run_script("sequential.py") == (["10", "15"], 1)


def test_only_one_of_several_simultaneous_processes_compiles(run_script):
    miss_counts, _ = run_script("simultaneous.py")
    assert sorted("".join(miss_counts)) == ["0", "0", "1"]


def test_kernels_run_and_write_nothing_if_the_cache_path_is_a_file(run_script, tmp_path):
    original_paths = set(tmp_path.rglob("*"))
    output, _ = run_script("sequential.py", cache_name="sequential.py")
    assert output == ["2", "3"]
    assert set(tmp_path.rglob("*")) == original_paths


def test_only_the_jit_package_imports_numba_or_takes_raw_addresses():
    pattern = re.compile(r"^ *(?:from|import) (?:numba|llvmlite)\b|\.ctypes\.data\b", re.MULTILINE)
    packages = [path.parent for path in PACKAGE_DIRECTORY.glob("*/__init__.py")]
    paths = [
        *PACKAGE_DIRECTORY.glob("*.py"),
        *(path for package in packages for path in package.rglob("*.py")),
    ]
    directories = {path.parent for path in paths if pattern.search(path.read_text())}
    assert directories == {PACKAGE_DIRECTORY / "engine/jit"}
