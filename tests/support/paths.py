"""Locations in the checkout, and the environment of a helper script that imports `support`."""

import os
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]
ORCHARD_PATH = TESTS_DIRECTORY / "orchard.xml"


def create_script_environment():
    search_paths = filter(None, [str(TESTS_DIRECTORY), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(search_paths)}
