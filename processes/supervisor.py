"""Keeps a group of processes running, and restarts those that exit."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from blockstep.errors import BlockstepError, UsageError
from blockstep.processes.handle import (
    EXIT_TIMEOUT_SECONDS,
    ProcessHandle,
    ProcessKilledError,
    terminate_processes,
)
from blockstep.utils.backoff import Backoff

INITIAL_RESTART_DELAY_SECONDS = 0.05
MAX_RESTART_DELAY_SECONDS = 30.0
STABLE_UPTIME_SECONDS = 30  # a longer uptime resets the backoff and the failure count
MAX_CONSECUTIVE_FAILURES = 3

ProcessFactory = Callable[[bool], ProcessHandle]  # the argument is `is_restart`

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _SupervisedProcess:
    factory: ProcessFactory
    backoff: Backoff
    handle: ProcessHandle | None = None
    start_time: float = 0.0  # without a handle, the time of the scheduled restart
    failure_count: int = 0

    def start(self, is_restart: bool) -> None:
        self.handle = self.factory(is_restart)
        self.start_time = time.monotonic()

    def schedule_restart(self, failure: BlockstepError) -> bool:
        """Kill the process, and set the time of its restart. Return False if it must not be restarted."""
        assert self.handle
        self.handle.kill()
        self.handle = None
        now = time.monotonic()
        if now > self.start_time + STABLE_UPTIME_SECONDS:
            self.backoff.reset()
            self.failure_count = 0
        if not isinstance(failure, ProcessKilledError):
            self.failure_count += 1
        self.start_time = now + self.backoff.get_next_delay()
        return not isinstance(failure, UsageError) and self.failure_count < MAX_CONSECUTIVE_FAILURES


class ProcessSupervisor:
    """Starts one process per factory on entry, and terminates them all on exit.

    It has no thread, so call `restart_exited` periodically. A process is not restarted after a UsageError, or
    after MAX_CONSECUTIVE_FAILURES failures. Being killed does not count as a failure. `name` labels a
    process in log messages, such as "bridge".
    """

    def __init__(self, name: str, factories: Sequence[ProcessFactory]) -> None:
        self._name = name
        self._processes = {
            index: _SupervisedProcess(
                factory, Backoff(INITIAL_RESTART_DELAY_SECONDS, MAX_RESTART_DELAY_SECONDS)
            )
            for index, factory in enumerate(factories)
        }

    def __enter__(self) -> Self:
        try:
            for process in self._processes.values():
                process.start(is_restart=False)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BlockstepError):
            self.terminate_all()

    @property
    def handles(self) -> dict[int, ProcessHandle]:
        """The current handles by factory index, without the processes that are waiting for a restart."""
        return {index: process.handle for index, process in self._processes.items() if process.handle}

    def restart_exited(self, work_started: bool = True) -> None:
        """Restart exited processes with exponential backoff.

        Raise the last error if no process can be restarted, or if all have failed while `work_started` is
        False, which indicates a configuration error.
        """
        for index, process in list(self._processes.items()):
            if process.handle is None:
                if time.monotonic() >= process.start_time:
                    process.start(is_restart=True)
            elif not process.handle.is_running:
                failure = process.handle.get_failure() or ProcessKilledError("The process was stopped.")
                self._handle_failure(index, failure, work_started)

    def kill_process(self, index: int, reason: str) -> None:
        """Kill the unresponsive process `handles[index]`. A later `restart_exited` restarts it."""
        self._handle_failure(index, ProcessKilledError(reason), work_started=True)

    def terminate_all(self, timeout: float = EXIT_TIMEOUT_SECONDS) -> None:
        """Stop supervising, and call `terminate_processes` on all processes."""
        handles = list(self.handles.values())
        self._processes = {}
        terminate_processes(handles, timeout)

    def _handle_failure(self, index: int, failure: BlockstepError, work_started: bool) -> None:
        will_restart = self._processes[index].schedule_restart(failure)
        if not will_restart:
            del self._processes[index]
        have_all_failed = all(process.failure_count for process in self._processes.values())
        if not self._processes or (have_all_failed and not work_started):
            raise failure
        action = (
            "will be restarted" if will_restart else f"will not be restarted ({len(self._processes)} remain)"
        )
        logger.warning("A %s has failed, and %s: %s", self._name, action, failure)
