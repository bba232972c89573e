"""The official client libraries, which `install.sh` puts in environments of their own."""

from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def official_python():
    """Return a function that finds the Python interpreter with `malmo`, `malmoenv` or `minerl`."""

    def find_python(name):
        path = Path(__file__).parents[2] / ".venv-interop" / name / "bin" / "python"
        if not path.exists():
            pytest.fail(f"The official {name} is not installed. Run `make test-interop`.", pytrace=False)
        return path

    return find_python
