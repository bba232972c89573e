"""Makes blockstep's `malmo.malmoutils` importable as `malmoutils`."""

import sys
from importlib import import_module

sys.modules[__name__] = import_module("blockstep.launch.script_path.malmo.malmoutils")
