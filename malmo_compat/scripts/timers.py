"""tkinter's `after` timers, scheduled on the script's clock."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

from blockstep.malmo_compat.binding.environment import get_script_context
from blockstep.malmo_compat.runtime.clock import SECOND_NS


class _Timer(NamedTuple):
    due_ns: int
    callback: Callable[[], object]


class TimerQueue:
    """The pending timers of all of a script's windows."""

    def __init__(self) -> None:
        self._timers: dict[int, _Timer] = {}  # by timer ID
        self._id_counter = count(1)

    def schedule_callback(
        self, milliseconds: float, callback: Callable[..., object] | None = None, *args: object
    ) -> int:
        """Schedule `callback(*args)` and return the timer's ID. Without a callback, sleep, as Tk does."""
        clock = get_script_context().clock
        delay_ns = int(milliseconds * SECOND_NS / 1000)
        if callback is None:
            clock.wait(delay_ns)
            return 0
        timer_id = next(self._id_counter)
        self._timers[timer_id] = _Timer(clock.now_ns() + delay_ns, partial(callback, *args))
        return timer_id

    def cancel_timer(self, timer_id: int) -> None:
        self._timers.pop(timer_id, None)

    def clear(self) -> None:
        self._timers.clear()

    def run_due(self) -> None:
        """Run the callbacks that are due, earliest first."""
        now_ns = get_script_context().clock.now_ns()
        for due_ns, timer_id in sorted((timer.due_ns, timer_id) for timer_id, timer in self._timers.items()):
            if due_ns <= now_ns and timer_id in self._timers:  # an earlier callback may have cancelled it
                try:
                    self._timers.pop(timer_id).callback()
                except Exception as error:  # tkinter also reports the error and continues
                    sys.excepthook(type(error), error, error.__traceback__)

    def run_next(self) -> None:
        """Wait for the earliest timer, if there is one, and run the callbacks that are then due."""
        if self._timers:
            clock = get_script_context().clock
            next_due_ns = min(timer.due_ns for timer in self._timers.values())
            clock.wait(max(next_due_ns - clock.now_ns(), 0))
            self.run_due()

    def run_until_empty(self) -> None:
        """Run until no timer is left. This replaces `mainloop` when there is no window to close."""
        while self._timers:
            self.run_next()


timer_queue = TimerQueue()
