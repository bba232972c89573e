"""Decides whether a bridge, a worker or an agent server is forked or spawned."""

import os

from blockstep.engine.jit.runtime import initialise_compiler
from blockstep.processes.child import can_fork
from blockstep.tasks.external.task import TRUSTED_MODULES_VARIABLE
from blockstep.tasks.user_modules import TRUSTED_TASKS_VARIABLE


def get_user_code_variables() -> dict[str, str]:
    """Return the environment variables that allow a process to import a user's modules, if they are set."""
    names = TRUSTED_MODULES_VARIABLE, TRUSTED_TASKS_VARIABLE
    return {name: os.environ[name] for name in names if name in os.environ}


def prepare_fork() -> bool:
    """Return whether it is safe to fork now. If it is, first initialize numba, so that no child has to."""
    has_user_code = any(get_user_code_variables().values())  # which may hold any kind of resource
    if has_user_code or not can_fork():
        return False
    initialise_compiler()
    return True
