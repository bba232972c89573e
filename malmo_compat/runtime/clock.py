"""The clocks that a script and its missions share. Times are in nanoseconds since the Unix epoch."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import count
from typing import NamedTuple
from weakref import WeakKeyDictionary

SECOND_NS = 10**9
MAX_IDLE_NS = SECOND_NS // 1000  # the longest that one poll blocks a script in real time
# While a thread runs for longer than this without waiting, the other threads wait in real time.
BUSY_THREAD_TIMEOUT_SECONDS = 0.25
# Nothing notifies the clock when a thread exits or a wait condition becomes true, so it polls.
POLL_INTERVAL_SECONDS = 0.002

_EPOCH = datetime(1970, 1, 1)


def to_datetime(time_ns: int) -> datetime:
    """Convert a clock time to a naive datetime in UTC."""
    return _EPOCH + timedelta(microseconds=time_ns // 1000)


class RealTimeClock:
    """A monotonic clock that starts at the current wall-clock time."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._epoch_offset_ns = time.time_ns() - time.monotonic_ns()

    def now_ns(self) -> int:
        return self._epoch_offset_ns + time.monotonic_ns()

    def idle_until(self, time_ns: int) -> None:
        """Throttle a script that is busy-polling and will receive no message before `time_ns`."""
        self.wait(min(max(time_ns - self.now_ns(), 0), MAX_IDLE_NS))

    def wait(self, duration_ns: float) -> None:
        time.sleep(duration_ns / SECOND_NS)

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Serialise the binding's own work across the script's threads."""
        with self._lock:
            yield


class _PendingWait(NamedTuple):
    deadline_ns: float  # infinite if the wait has no timeout
    is_ready: Callable[[], object]


class VirtualClock(RealTimeClock):
    """The clock of `--fast`: it is stopped while the script runs, and jumps once all threads are waiting.

    Threads wake one at a time, in a deterministic order. While a thread is computing, or is blocked in a call
    that is not patched, such as `input`, the waits of the other threads take real time.
    """

    def __init__(self) -> None:
        super().__init__()
        # Starting on a whole second makes time differences round identically on every run.
        self._now_ns = int(time.time()) * SECOND_NS
        self._condition = threading.Condition(self._lock)
        self._ranks: WeakKeyDictionary[threading.Thread, int] = WeakKeyDictionary()  # breaks ties on waking
        self._rank_counter = count()
        self._running_since: dict[threading.Thread, float] = {}  # in real, monotonic seconds
        self._pending_waits: dict[threading.Thread, _PendingWait] = {}
        self.mark_running(threading.current_thread())

    def now_ns(self) -> int:
        return self._now_ns

    def idle_until(self, time_ns: int) -> None:
        self.wait(time_ns - self._now_ns)

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            finally:
                self.mark_running(threading.current_thread())

    def mark_running(self, thread: threading.Thread) -> None:
        """Keep the clock stopped until `thread` waits or exits."""
        with self._lock:
            self._ranks.setdefault(thread, next(self._rank_counter))
            self._running_since[thread] = time.monotonic()

    def wait(self, duration_ns: float, is_ready: Callable[[], object] = lambda: False) -> None:
        """Block for `duration_ns`, which may be infinite, or until `is_ready` returns a true value."""
        thread = threading.current_thread()
        with self.hold_lock():
            self.mark_running(thread)  # assigns a rank to a thread that has none
            del self._running_since[thread]
            deadline_ns = self._now_ns + duration_ns
            real_deadline = time.monotonic() + duration_ns / SECOND_NS
            self._pending_waits[thread] = _PendingWait(deadline_ns, is_ready)
            self._condition.notify_all()
            try:
                while not self._can_wake(thread, real_deadline):
                    self._condition.wait(POLL_INTERVAL_SECONDS)
            finally:
                del self._pending_waits[thread]
            if deadline_ns < math.inf and not is_ready():
                self._now_ns = max(self._now_ns, int(deadline_ns))

    def _can_wake(self, thread: threading.Thread, real_deadline: float) -> bool:
        self._running_since = {
            other: start_time
            for other, start_time in self._running_since.items()
            if other.is_alive() or not other.ident  # a thread without an ident is about to start
        }
        if self._running_since:
            is_due = self._pending_waits[thread].is_ready() or time.monotonic() >= real_deadline
            busy_deadline = max(self._running_since.values()) + BUSY_THREAD_TIMEOUT_SECONDS
            return bool(is_due) and time.monotonic() > busy_deadline
        # After a fork, the parent's other threads are still listed but are not alive.
        waiting = (other for other in self._pending_waits if other is thread or other.is_alive())
        if min(waiting, key=self._get_wake_order) is not thread:
            return False
        wake_time_ns, _ = self._get_wake_order(thread)
        return wake_time_ns < math.inf

    def _get_wake_order(self, thread: threading.Thread) -> tuple[float, int]:
        pending = self._pending_waits[thread]
        wake_time_ns = self._now_ns if pending.is_ready() else pending.deadline_ns
        return wake_time_ns, self._ranks[thread]
