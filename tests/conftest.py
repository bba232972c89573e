import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# xdist runs one worker per core, so torch's thread pool would oversubscribe the CPU.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared():
    """Return the directory of third-party missions, recordings and schemas, outside the repository."""
    directory = Path(__file__).parents[2] / "shared"
    if not directory.is_dir():
        fail_or_skip = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        fail_or_skip("This test needs the reference data in ../shared.")
    return directory


@pytest.fixture(scope="session")
def cli():
    """Return a function that runs `blockstep` in a subprocess and asserts that it exits with `status`."""

    def run_cli(*arguments, status=0, timeout=180, **options):
        command = [sys.executable, "-m", "blockstep", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run_cli
