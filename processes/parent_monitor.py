"""Ends a child process when its parent exits, even if the parent was killed with SIGKILL."""

import multiprocessing
import os
import signal
import threading
import time
from multiprocessing.connection import wait

from blockstep.processes.handle import EXIT_TIMEOUT_SECONDS

POLL_INTERVAL_SECONDS = 0.2


def start_parent_monitor(pipe_fd: int | None = None) -> None:
    """Start a thread that sends this process SIGTERM when its parent exits, and SIGKILL if that fails.

    `pipe_fd` is the read end of a pipe that the parent keeps open and does not write to. In a child that
    `multiprocessing` started, it defaults to the parent's sentinel.
    """
    if pipe_fd is None:
        parent = multiprocessing.parent_process()
        assert parent
        pipe_fd = parent.sentinel
    threading.Thread(target=_monitor_parent, args=(pipe_fd, os.getppid()), daemon=True).start()


def _monitor_parent(pipe_fd: int, parent_pid: int) -> None:
    # A sibling that was forked later also holds the pipe open, so the parent's pid is checked too.
    while not wait([pipe_fd], POLL_INTERVAL_SECONDS) and os.getppid() == parent_pid:
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(EXIT_TIMEOUT_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)
