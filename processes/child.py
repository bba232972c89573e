"""Runs a function in a child process that never outlives its parent."""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from blockstep.errors import BlockstepError
from blockstep.processes.handle import ProcessHandle, parse_exit_status
from blockstep.processes.parent_monitor import start_parent_monitor
from blockstep.utils.logs import log_to_stderr
from blockstep.utils.signals import block_signal, exit_on_sigterm

MAX_ERROR_LENGTH = 4000  # characters; they fit in a pipe's buffer, so the write never blocks
STDERR_FD = 2
ZEROMQ_THREAD_PREFIX = b"ZMQbg"


class ChildProcess(ProcessHandle):
    """Calls `function(*arguments)` in a new process.

    With `fork`, the process is forked instead of spawned, which saves seconds of imports and shares their
    memory. Check `can_fork` first.
    """

    def __init__(self, function: Callable[..., None], *arguments: Any, fork: bool = False) -> None:
        context: Any = multiprocessing.get_context("fork" if fork else "spawn")
        self._error_reader, error_writer = context.Pipe(duplex=False)
        self._process: BaseProcess = context.Process(
            target=_run_child, args=(error_writer, function, arguments, fork)
        )
        if not fork:
            resource_tracker.ensure_running()  # before the signals are blocked: starting it unblocks them
        # Ctrl-C reaches the whole process group, but the parent decides the order of the shutdown.
        with block_signal(signal.SIGINT), block_signal(signal.SIGTERM) if fork else nullcontext():
            self._process.start()
        error_writer.close()

    @property
    def is_running(self) -> bool:
        return self._process.is_alive()

    def get_failure(self) -> BlockstepError | None:
        error_message = ""
        with suppress(EOFError):
            if self._error_reader.poll():
                error_message = self._error_reader.recv_bytes().decode()
        return parse_exit_status(self._process.exitcode, error_message)

    def terminate(self) -> None:
        if self.is_running and self._process.pid:
            self._process.terminate()
            os.kill(self._process.pid, signal.SIGCONT)  # a stopped process cannot handle SIGTERM

    def kill(self) -> None:
        self._process.kill()


def can_fork() -> bool:
    """Return whether this process runs on Linux and has no other thread, which could be holding a lock."""
    return sys.platform == "linux" and threading.active_count() == 1 and not _has_zeromq_threads()


def _has_zeromq_threads() -> bool:
    """Return whether ZeroMQ's native threads, which `threading` does not count, are running.

    OpenBLAS stops its native threads before a fork, but ZeroMQ does not.
    """
    for thread_directory in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # the thread has exited
            if (thread_directory / "comm").read_bytes().startswith(ZEROMQ_THREAD_PREFIX):
                return True
    return False


def _run_child(
    error_writer: Connection, function: Callable[..., None], arguments: tuple[Any, ...], is_forked: bool
) -> None:
    atexit.register(gc.freeze)  # the final garbage collections take a second once torch is loaded
    if is_forked:
        _release_inherited_resources()
    else:
        log_to_stderr()
    start_parent_monitor()
    try:
        with exit_on_sigterm():
            if is_forked:  # SIGTERM was blocked while the parent's handler was still installed
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
            function(*arguments)
    except (BlockstepError, OSError) as error:
        error_writer.send_bytes(str(error)[:MAX_ERROR_LENGTH].encode(errors="replace"))
        sys.exit(getattr(error, "exit_status", BlockstepError.exit_status))


def _release_inherited_resources() -> None:
    """Release the parent's sockets and directory locks, which must not outlive the parent."""
    gc.freeze()  # a garbage collection would write to every page shared with the parent, and so copy it
    sys.stdout = sys.__stdout__  # the parent's progress bar may have redirected both streams
    sys.stderr = sys.__stderr__
    with Path(os.devnull).open() as null_file:
        for entry in list(Path("/proc/self/fd").iterdir()):
            fd = int(entry.name)
            if fd > STDERR_FD and (entry.is_socket() or entry.is_dir()):
                os.dup2(null_file.fileno(), fd)  # not closed: an inherited object still refers to the number
