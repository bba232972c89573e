"""Patches that redirect a script's sleeps, waits and clock reads to a `VirtualClock`.

Only script code is affected: files that are not installed, and any package that creates an `AgentHost`.
Other libraries wait for events outside the game, so they keep real time.
"""

import builtins
import datetime
import math
import queue
import site
import sys
import sysconfig
import threading
import time
import timeit
from collections.abc import Callable
from functools import partial
from types import FrameType, ModuleType
from typing import Any

from blockstep.malmo_compat.runtime.clock import SECOND_NS, VirtualClock

MIN_SLEEP_NS = SECOND_NS // 10_000  # otherwise a loop around sleep(0) would never end
# Each clock read is this much later than the last, so that no interval is 0. The game does not advance.
READ_INCREMENT_NS = SECOND_NS // 10**6
MAX_READS_PER_INSTANT = 200  # a script that makes more reads is busy-waiting on the clock
BUSY_WAIT_STEP_NS = SECOND_NS // 1000

_LIBRARY_PATH_PREFIXES = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    "<frozen",
)
_script_packages: set[str] = set()


def install_virtual_time(clock: VirtualClock) -> None:
    """Patch `time`, `timeit`, `threading`, `queue` and `datetime` to use `clock` in script code."""
    virtual_time = _VirtualTime(clock)
    for name in ("time", "monotonic", "perf_counter"):
        read_real_ns = getattr(time, f"{name}_ns")
        offset_ns = 0 if name == "time" else read_real_ns() // SECOND_NS * SECOND_NS - clock.now_ns()
        read_seconds = partial(virtual_time.read_seconds, offset_ns)
        read_ns = partial(virtual_time.read_ns, offset_ns)
        setattr(time, name, _CallerDispatcher(getattr(time, name), read_seconds))
        setattr(time, f"{name}_ns", _CallerDispatcher(read_real_ns, read_ns))
    time.sleep = _CallerDispatcher(time.sleep, virtual_time.sleep)
    timeit.default_timer = time.perf_counter
    _patch_threading(clock)
    _patch_datetime(virtual_time)


def register_script_package(frame: FrameType) -> None:
    """Treat the top-level package of `frame` as script code, even if it is installed."""
    _script_packages.add(_get_top_level_package(frame))


def is_script_frame(frame: FrameType) -> bool:
    return not is_library_frame(frame) or _get_top_level_package(frame) in _script_packages


def is_library_frame(frame: FrameType) -> bool:
    """Return whether `frame` belongs to the standard library, an installed package or blockstep."""
    if frame.f_code.co_filename.startswith(_LIBRARY_PATH_PREFIXES):
        return True
    # A checkout is not installed and may contain a user's script, so identify blockstep by module name.
    spec = frame.f_globals.get("__spec__")
    return spec is not None and spec.name.startswith("blockstep.")


def _get_top_level_package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class _VirtualTime:
    """The replacements for the functions of the `time` module."""

    def __init__(self, clock: VirtualClock) -> None:
        self._clock = clock
        self._last_read_ns = 0
        self._read_count = 0
        self._read_count_at_last_advance = 0

    def read_ns(self, offset_ns: int = 0) -> int:
        if self._last_read_ns != self._clock.now_ns():
            self._read_count_at_last_advance = self._read_count
        self._read_count += 1
        if self._read_count - self._read_count_at_last_advance > MAX_READS_PER_INSTANT:
            self._clock.wait(BUSY_WAIT_STEP_NS)
        self._last_read_ns = self._clock.now_ns()
        return self._last_read_ns + offset_ns + self._read_count * READ_INCREMENT_NS

    def read_seconds(self, offset_ns: int = 0) -> float:
        return self.read_ns(offset_ns) / SECOND_NS

    def sleep(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError("sleep length must be non-negative")
        self._clock.wait(max(round(seconds * SECOND_NS), MIN_SLEEP_NS))


class _CallerDispatcher:
    """A callable that runs `virtual` when script code calls it, and `real` otherwise.

    This is a class because a function, unlike the built-in that it replaces, would become a bound method when
    it is stored in a class.
    """

    def __init__(self, real: Callable[..., Any], virtual: Callable[..., Any]) -> None:
        self._real = real
        self._virtual = virtual
        self.__name__ = real.__name__
        self.__module__ = real.__module__

    def __call__(self, *args: Any) -> Any:
        function = self._virtual if is_script_frame(sys._getframe(1)) else self._real
        return function(*args)

    def __reduce__(self) -> str:
        return self.__name__


def _patch_threading(clock: VirtualClock) -> None:
    real_start = threading.Thread.start
    real_join = threading.Thread.join
    real_wait = threading.Event.wait
    real_get = queue.Queue.get

    def wait_in_virtual_time(timeout: float | None, is_ready: Callable[[], object]) -> float | None:
        """Wait on `clock` if the caller is script code, and return the timeout left for the real call."""
        caller = sys._getframe(2)
        if not (is_script_frame(caller) or caller.f_code is threading.Timer.run.__code__):
            return timeout
        if not is_ready():
            clock.wait(math.inf if timeout is None else max(round(timeout * SECOND_NS), 0), is_ready)
        return None if timeout is None else 0

    def start(thread: threading.Thread) -> None:
        if is_script_frame(sys._getframe(1)):
            real_run = thread.run

            def run_when_scheduled() -> None:
                del thread.run
                clock.wait(0)
                real_run()

            thread.run = run_when_scheduled  # type: ignore[method-assign]
            with clock.hold_lock():
                clock.mark_running(thread)
        real_start(thread)

    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        real_join(thread, wait_in_virtual_time(timeout, lambda: not thread.is_alive()))

    def wait(event: threading.Event, timeout: float | None = None) -> bool:
        return real_wait(event, wait_in_virtual_time(timeout, event.is_set))

    def get(items: queue.Queue[Any], block: bool = True, timeout: float | None = None) -> Any:
        return real_get(items, block, wait_in_virtual_time(timeout, items.qsize) if block else None)

    patches = (threading.Thread, start), (threading.Thread, join), (threading.Event, wait), (queue.Queue, get)
    for cls, method in patches:
        setattr(cls, method.__name__, method)


def _patch_datetime(virtual_time: _VirtualTime) -> None:
    """Make script code import a patched copy of `datetime`. Compiled libraries need the real class."""
    real_class = datetime.datetime

    class DatetimeMeta(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real_class)

    class Datetime(datetime.datetime, metaclass=DatetimeMeta):
        def __new__(cls, *args: Any, **kwargs: Any) -> Any:
            return real_class.__new__(real_class if cls is Datetime else cls, *args, **kwargs)

        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> Any:
            return cls.fromtimestamp(virtual_time.read_seconds(), tz)

        @classmethod
        def utcnow(cls) -> Any:
            return cls.now(datetime.UTC).replace(tzinfo=None)

    patched_module = ModuleType("datetime")
    vars(patched_module).update(vars(datetime), datetime=Datetime)
    real_import = builtins.__import__

    def import_module(name: str, *args: Any, **kwargs: Any) -> ModuleType:
        module = real_import(name, *args, **kwargs)
        return patched_module if module is datetime and is_script_frame(sys._getframe(1)) else module

    builtins.__import__ = import_module
