"""The interface to a running process, and its implementation for `subprocess.Popen`."""

import signal
import subprocess
import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, Self

from blockstep.errors import BlockstepError, UsageError

EXIT_TIMEOUT_SECONDS = 30  # between SIGTERM and SIGKILL, in which a process can finish its recordings
EXIT_POLL_INTERVAL_SECONDS = 0.01


class ProcessKilledError(BlockstepError):
    """A process was ended externally, for example by a signal or by the loss of its node."""


class ProcessHandle(Protocol):
    """A local or remote process. It is a context manager. Only `close` waits for a clean exit."""

    @property
    @abstractmethod
    def is_running(self) -> bool: ...

    @property
    def is_queued(self) -> bool:
        """Whether the process is still waiting for a cluster node. A queued process counts as running."""
        return False

    @abstractmethod
    def get_failure(self) -> BlockstepError | None:
        """Return the error with which the process exited, or None. Call it once, after the exit."""

    @abstractmethod
    def terminate(self) -> None:
        """Ask the process to exit, as SIGTERM does."""

    @abstractmethod
    def kill(self) -> None:
        """Kill the process if it is running, and release the handle's resources. Call it for every handle."""

    def close(self) -> None:
        """Terminate the process, and kill it if it has not exited after EXIT_TIMEOUT_SECONDS."""
        with suppress(BlockstepError):
            terminate_processes([self])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SubprocessHandle(ProcessHandle):
    """A command that is started with `subprocess.Popen(command, **popen_options)`."""

    def __init__(self, command: Sequence[str | Path], **popen_options: Any) -> None:
        self._process: subprocess.Popen[bytes] = subprocess.Popen(command, **popen_options)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait(self, timeout: float = 0) -> int | None:
        """Return the exit status, or None if the process is still running after `timeout` seconds."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self._process.returncode

    def get_failure(self) -> BlockstepError | None:
        return parse_exit_status(self._process.returncode)

    def terminate(self) -> None:
        self._process.terminate()
        self._process.send_signal(signal.SIGCONT)  # a stopped process cannot handle SIGTERM

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def parse_exit_status(status: int | None, error_message: str = "") -> BlockstepError | None:
    """Return the error that an exit status represents, or None. A negative `status` is a signal number."""
    if not status:
        return None
    if status < 0:
        return ProcessKilledError(
            f"The process was killed by signal {-status} ({signal.strsignal(-status)})."
        )
    error_class = UsageError if status == UsageError.exit_status else BlockstepError
    return error_class(error_message or f"The process exited with status {status}. See its output above.")


def terminate_processes(handles: Sequence[ProcessHandle], timeout: float = EXIT_TIMEOUT_SECONDS) -> None:
    """Terminate the processes, and kill those that are still running after `timeout` seconds.

    Raise the error of the first process that failed, unless it was killed.
    """
    deadline = time.monotonic() + timeout
    try:
        for handle in handles:
            handle.terminate()
        while any(handle.is_running for handle in handles) and time.monotonic() < deadline:
            time.sleep(EXIT_POLL_INTERVAL_SECONDS)
        for handle in handles:
            failure = None if handle.is_running else handle.get_failure()
            if failure and not isinstance(failure, ProcessKilledError):
                raise failure
    finally:
        for handle in handles:
            handle.kill()
