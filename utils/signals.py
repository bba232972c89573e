"""Treats SIGINT and SIGTERM as a request to stop between two steps, so that the saved state is consistent.

An env's step can take arbitrarily long and changes no saved state, so the request cancels it.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Timer, local
from typing import ParamSpec, TypeVar

RETRY_INTERVAL_SECONDS = 0.05  # for redelivering a lost KeyboardInterrupt, and for polling `should_cancel`
# A second signal within this time is a duplicate: job schedulers and `timeout` also signal the process group.
DUPLICATE_SIGNAL_SECONDS = 1
MAX_TIMER_SECONDS = 1e8  # macOS refuses a longer delay

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class CallCancelledError(Exception):
    """A cancellable call was abandoned because of a request to stop."""


class _CancellationState(local):
    """Per-thread state. Signal handlers run in the main thread, so only its calls are ever cancelled."""

    is_requested = False
    is_call_running = False


_cancellation = _CancellationState()


def make_cancellable(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Wrap `function` so that it raises CallCancelledError once `on_stop_signal` has received a signal."""

    def call_cancellably(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            try:
                _cancellation.is_call_running = True
                if _cancellation.is_requested:
                    raise KeyboardInterrupt
                return function(*arguments, **keywords)
            finally:
                _cancellation.is_call_running = False
        except BaseException:  # an interrupted library may raise an exception of its own
            if _cancellation.is_requested:
                raise CallCancelledError from None
            raise

    return call_cancellably


def _cancel_calls() -> None:
    _cancellation.is_requested = True
    if _cancellation.is_call_running:
        raise KeyboardInterrupt  # an env's `except Exception` does not catch it


@contextmanager
def cancel_when(should_cancel: Callable[[], bool], delay_seconds: float) -> Iterator[None]:
    """From `delay_seconds` on, poll `should_cancel` during cancellable calls. Use it inside `on_stop_signal`.

    It uses SIGALRM, because no other thread runs while a kernel holds the GIL.
    """

    def handle_alarm(*_: object) -> None:
        if _cancellation.is_call_running and not _cancellation.is_requested and should_cancel():
            _cancel_calls()

    with _use_handler(signal.SIGALRM, handle_alarm):
        delay_seconds = min(max(delay_seconds, RETRY_INTERVAL_SECONDS), MAX_TIMER_SECONDS)
        previous_timer = signal.setitimer(signal.ITIMER_REAL, delay_seconds, RETRY_INTERVAL_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, *previous_timer)


@contextmanager
def on_stop_signal(request_stop: Callable[[], None], is_supervised: bool = False) -> Iterator[None]:
    """Call `request_stop` at the first SIGINT or SIGTERM, and cancel cancellable calls.

    A later signal raises KeyboardInterrupt, unless `is_supervised`: a supervisor escalates to SIGKILL itself.
    """
    first_signal_time: float | None = None

    def handle_signal(*_: object) -> None:
        nonlocal first_signal_time
        if first_signal_time is None:
            first_signal_time = time.monotonic()
            request_stop()
        elif time.monotonic() > first_signal_time + DUPLICATE_SIGNAL_SECONDS and not is_supervised:
            raise KeyboardInterrupt
        _cancel_calls()

    try:
        with _use_handler(signal.SIGINT, handle_signal), _use_handler(signal.SIGTERM, handle_signal):
            yield
    finally:
        _cancellation.is_requested = False


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Leave the block silently at SIGTERM. After the block the process is exiting, so SIGTERM is ignored."""
    sys.unraisablehook = redeliver_interrupt
    with suppress(KeyboardInterrupt):
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


def redeliver_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Send the signal again if its KeyboardInterrupt was lost. Install it as `sys.unraisablehook`.

    Python ignores an exception that is raised in a callback or a finalizer, and numba runs many of those.
    """
    if unraisable.exc_type is KeyboardInterrupt:
        Timer(RETRY_INTERVAL_SECONDS, os.kill, (os.getpid(), signal.SIGTERM)).start()
    else:
        sys.__unraisablehook__(unraisable)


@contextmanager
def block_signal(signal_number: signal.Signals) -> Iterator[None]:
    """Defer the signal until the end of the block. A process started in the block inherits it as blocked."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal_number])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def _use_handler(signal_number: signal.Signals, handler: Callable[..., None]) -> Iterator[None]:
    previous_handler = signal.signal(signal_number, handler)
    try:
        yield
    finally:
        signal.signal(signal_number, previous_handler)
