"""A target that fails on request, to test the fuzzer."""

import os
import signal
from contextlib import contextmanager


@contextmanager
def open_target(directory):
    yield _run_input


def _run_input(data):
    if data == b"raise":
        raise IndexError
    if data == b"abort":
        os.abort()
    if data == b"hang":
        assert signal.setitimer(signal.ITIMER_PROF, 0.01)[0]  # shortens the fuzzer's hang timer
        while True:
            pass
    return "ok"
