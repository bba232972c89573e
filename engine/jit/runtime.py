"""Queries and control of numba's process-wide state, for code outside the engine."""

import time

from llvmlite.binding import get_host_cpu_features
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_compiler_timer = event.TimingListener()
event.register("numba:compiler_lock", _compiler_timer)


def get_time_excluding_compilation() -> float:
    """Return monotonic seconds, minus the time spent in finished compilations and kernel cache loads."""
    return time.perf_counter() - (_compiler_timer.duration if _compiler_timer.done else 0.0)


def is_compiling() -> bool:
    """Return whether a kernel is being compiled or loaded from the cache in this process."""
    return bool(global_compiler_lock.is_locked())


def initialise_compiler() -> None:
    """Load numba's registries. Call it before forking, or each child loads them before its first kernel."""
    cpu_target.target_context.refresh()


def has_cpu_feature(name: str) -> bool:
    """Return whether the host CPU has the LLVM target feature `name`, such as "avx512bf16"."""
    return bool(get_host_cpu_features().get(name, False))
