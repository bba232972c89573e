"""Detects bridges and A3C workers that hang, and training that makes no progress."""

import time
from collections.abc import Container
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from blockstep.errors import BlockstepError
from blockstep.processes.handle import ProcessHandle
from blockstep.processes.supervisor import ProcessSupervisor
from blockstep.utils.timeouts import STARTUP_TIMEOUT_SECONDS, Timeouts

CHECK_INTERVAL_SECONDS = 0.05
MAX_SECONDS_PER_CHECK = 1.0  # a longer interval means that this process was busy or suspended
STARTUP_EVENT_COUNT = 3  # until this many heartbeats or steps, a process may still be compiling


@dataclass(slots=True)
class _IdleTimer:
    """Measures the time since the last event. During startup, the timeout is at least the startup timeout."""

    timeout_seconds: float
    idle_seconds: float = 0.0
    event_count: int = 0

    @property
    def is_expired(self) -> bool:
        is_starting = self.event_count < STARTUP_EVENT_COUNT
        return self.idle_seconds > max(self.timeout_seconds, STARTUP_TIMEOUT_SECONDS if is_starting else 0)

    def update(self, has_event: bool, elapsed_seconds: float) -> None:
        if has_event:
            self.event_count += 1
            self.idle_seconds = 0
        else:
            self.idle_seconds += elapsed_seconds


class Watchdog:
    """Enforces the heartbeat and progress timeouts on the processes of `supervisor`."""

    def __init__(self, supervisor: ProcessSupervisor, timeouts: Timeouts) -> None:
        self._supervisor = supervisor
        self._heartbeat_timeout = timeouts.heartbeat_seconds
        self._heartbeat_timers = WeakKeyDictionary[ProcessHandle, _IdleTimer]()
        self._progress_timer = _IdleTimer(timeouts.progress_seconds)
        self._step_count = 0
        self._last_check_time = time.monotonic()

    def check_timeouts(self, heartbeats: Container[int], step_count: int) -> None:
        """Kill the processes whose heartbeat has timed out. Raise BlockstepError if progress has timed out.

        `heartbeats` has the indices of the processes that sent one since the last call. `step_count` counts
        from 0. Call this method every CHECK_INTERVAL_SECONDS.
        """
        now = time.monotonic()
        elapsed_seconds = min(now - self._last_check_time, MAX_SECONDS_PER_CHECK)
        self._last_check_time = now

        for index, handle in self._supervisor.handles.items():
            if handle.is_queued:
                continue
            timer = self._heartbeat_timers.setdefault(handle, _IdleTimer(self._heartbeat_timeout))
            timer.update(index in heartbeats, elapsed_seconds)
            if timer.is_expired:
                self._supervisor.kill_process(index, f"It sent no heartbeat for {timer.idle_seconds:.0f} s.")

        self._progress_timer.update(step_count > self._step_count, elapsed_seconds)
        self._step_count = step_count
        if self._progress_timer.is_expired:
            raise BlockstepError(
                f"No client or bridge has taken a step for {self._progress_timer.idle_seconds:.0f} s. "
                "Start the clients, then pass --resume. To wait longer, increase --recovery-timeout."
            )
