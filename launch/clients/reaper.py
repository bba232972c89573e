"""A subreaper that runs one command, and terminates all its descendants when it or the launcher exits.

Usage: reaper.py WORKING_DIRECTORY NAMESPACE_FDS COMMAND...

Stdin is a pipe from the launcher, which the kernel closes however the launcher dies. This file runs as a
script and does not import blockstep, to keep the process small.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import psutil

GRACE_PERIOD_SECONDS = 3  # between SIGTERM and SIGKILL
PR_SET_CHILD_SUBREAPER = 36
# Kills the process group if the reaper itself is killed, for example by `pkill -9 python`.
FALLBACK_SCRIPT = f"trap '' TERM; read _; kill -TERM 0; sleep {GRACE_PERIOD_SECONDS}; kill -KILL 0"


def main(working_directory: str, namespace_fds: str, *command: str) -> int:
    """Run `command` and return its exit status, which is 128 + N after signal N."""
    libc = ctypes.CDLL(None, use_errno=True)
    for namespace_fd in map(int, namespace_fds.split()):
        if libc.setns(namespace_fd, 0):
            sys.exit(f"Cannot enter the private network: {os.strerror(ctypes.get_errno())}")
    if sys.platform == "linux":
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphaned daemons are reparented to this process

    stop_event = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    fallback = subprocess.Popen(["/bin/sh", "-c", FALLBACK_SCRIPT], stdin=subprocess.PIPE)
    try:
        child = subprocess.Popen(command, cwd=working_directory, stdin=subprocess.DEVNULL)
        for wait in (child.wait, _wait_for_stdin_eof):
            threading.Thread(target=_set_event_after, args=(wait, stop_event), daemon=True).start()
        stop_event.wait()
        status = child.returncode
    finally:
        _terminate_descendants(excluded_pid=fallback.pid)
        fallback.kill()
        fallback.wait()
    if status is None:
        return 128 + signal.SIGTERM
    return status if status >= 0 else 128 - status


def _wait_for_stdin_eof() -> None:
    os.read(0, 1)  # the launcher never writes to the pipe


def _set_event_after(wait: Callable[[], object], event: threading.Event) -> None:
    wait()
    event.set()


def _terminate_descendants(excluded_pid: int) -> None:
    next_signal = signal.SIGTERM  # before SIGKILL, so that Xvfb removes its lock file
    current_process = psutil.Process()
    while descendants := [
        process for process in current_process.children(recursive=True) if process.pid != excluded_pid
    ]:
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(next_signal)
                process.resume()
        psutil.wait_procs(descendants, timeout=GRACE_PERIOD_SECONDS)
        next_signal = signal.SIGKILL


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
