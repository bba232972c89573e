"""Makes `malmo.MalmoPython` the same module as `MalmoPython`."""

import sys
from importlib import import_module

sys.modules[__name__] = import_module("MalmoPython")
