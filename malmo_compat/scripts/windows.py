"""Import-time patches that adapt tkinter and matplotlib to `--fast` and to machines without a display."""

import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from blockstep.malmo_compat.binding.environment import get_script_context
from blockstep.malmo_compat.runtime.clock import SECOND_NS, VirtualClock
from blockstep.malmo_compat.runtime.virtual_time import is_script_frame
from blockstep.malmo_compat.scripts import headless_tk
from blockstep.malmo_compat.scripts.libraries import patch_on_import
from blockstep.malmo_compat.scripts.timers import timer_queue

MIN_PAUSE_SECONDS = 1e-9  # matplotlib treats a pause of 0 as infinite


def install_gui_patches() -> None:
    if is_fast := isinstance(get_script_context().clock, VirtualClock):
        patch_on_import("matplotlib.pyplot", _patch_pyplot_pause)
    if not find_spec("_tkinter") or (sys.platform == "linux" and not os.environ.get("DISPLAY")):
        sys.meta_path.insert(0, _HeadlessTkFinder())
        patch_on_import("matplotlib", _force_file_backend)
    elif is_fast:
        patch_on_import("tkinter", _patch_tk_timers)


class _HeadlessTkFinder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] == "tkinter" else None

    def exec_module(self, module: ModuleType) -> None:
        headless_tk.populate_module(module)


def _force_file_backend(matplotlib: Any) -> None:
    real_use = matplotlib.use
    matplotlib.use = lambda backend, **_: real_use(backend if backend in ("pdf", "ps", "svg") else "agg")


def _patch_pyplot_pause(pyplot: Any) -> None:
    real_pause = pyplot.pause

    def pause(interval: float) -> None:
        if interval > 0 and is_script_frame(sys._getframe(1)):
            real_pause(MIN_PAUSE_SECONDS)  # draws the figure
            get_script_context().clock.wait(round(interval * SECOND_NS))
        else:
            real_pause(interval)

    pyplot.pause = pause


def _patch_tk_timers(tkinter: Any) -> None:
    """Move the script's Tk timers to the virtual clock. Tk's own timers would not advance the game."""
    real_methods = dict(vars(tkinter.Misc))

    def after(widget: Any, milliseconds: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs or not is_script_frame(sys._getframe(1)):
            return real_methods["after"](widget, milliseconds, *args, **kwargs)
        return timer_queue.schedule_callback(milliseconds, *args)

    def after_cancel(widget: Any, timer_id: Any) -> None:
        if isinstance(timer_id, int):  # Tk's own IDs are strings
            timer_queue.cancel_timer(timer_id)
        else:
            real_methods["after_cancel"](widget, timer_id)

    def update(widget: Any) -> None:
        real_methods["update"](widget)
        timer_queue.run_due()

    def mainloop(widget: Any, n: int = 0) -> None:
        def run_next_timer() -> None:
            if is_looping:
                real_methods["after"](widget, 1, run_next_timer)
                timer_queue.run_next()

        is_looping = True
        real_methods["after"](widget, 1, run_next_timer)
        real_methods["mainloop"](widget, n)
        is_looping = False

    for method in (after, after_cancel, update, mainloop):
        setattr(tkinter.Misc, method.__name__, method)
    tkinter.mainloop = lambda n=0: mainloop(tkinter._default_root, n)
