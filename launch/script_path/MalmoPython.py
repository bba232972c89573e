"""Replaces itself with `blockstep.MalmoPython` in `sys.modules`, under whichever name it was imported."""

import sys

from blockstep import MalmoPython
from blockstep.malmo_compat.binding.environment import get_script_context

get_script_context()  # in a child process, this starts the clock
sys.modules[__name__] = MalmoPython
