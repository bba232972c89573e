"""A tkinter stub for machines without a display. Its widgets draw nothing, but their timers run."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any, Self

from blockstep.malmo_compat.binding.log import print_notice_once
from blockstep.malmo_compat.scripts.timers import timer_queue

# The names that `from tkinter import *` imports. Any other name is created on first access.
_STAR_IMPORT_NAMES = """
    Tk Toplevel Frame LabelFrame PanedWindow Canvas Label Message Button Checkbutton Radiobutton Entry Text
    Listbox Menu Menubutton OptionMenu Scale Scrollbar Spinbox PhotoImage BitmapImage Event Widget TclError
    Variable StringVar IntVar DoubleVar BooleanVar mainloop
    N S E W NE NW SE SW NS EW NSEW CENTER LEFT RIGHT TOP BOTTOM X Y BOTH NONE HORIZONTAL VERTICAL
    YES NO TRUE FALSE ON OFF NORMAL DISABLED ACTIVE HIDDEN RAISED SUNKEN FLAT RIDGE GROOVE SOLID
    ALL END INSERT CURRENT FIRST LAST WORD CHAR SINGLE BROWSE MULTIPLE EXTENDED ROUND ARC CHORD PIESLICE
"""


def populate_module(module: ModuleType) -> None:
    """Fill `module`, which is `tkinter` or one of its submodules, with stubs."""
    default_values = {"Variable": "", "StringVar": "", "IntVar": 0, "DoubleVar": 0.0, "BooleanVar": False}
    vars(module).update(
        {name: partial(_StubVariable, value=value) for name, value in default_values.items()},
        TclError=type("TclError", (Exception,), {}),
        Tk=_StubRoot,
        mainloop=timer_queue.run_until_empty,
        __all__=_STAR_IMPORT_NAMES.split(),
        __getattr__=_create_attribute,
    )


def _create_attribute(name: str) -> object:
    # AttributeError makes `from tkinter import ttk` import the submodule.
    if name.startswith("__") or name in ("ttk", "scrolledtext"):
        raise AttributeError(name)
    if name.isupper():  # a constant, such as LEFT = "left"
        return name.lower()
    return _StubWidget if name[0].isupper() else _STUB_VALUE


class _StubValue(int):
    """A value that can be used as a method, a canvas item ID, a size or an empty list."""

    def __call__(self, *args: object, **options: object) -> Self:
        return self

    def __getattr__(self, name: str) -> Self:
        return self

    def __iter__(self) -> Iterator[object]:
        return iter(())


_STUB_VALUE = _StubValue(1)


class _StubWidget:
    """A widget that stores its options and accepts any method call."""

    def __init__(self, master: object = None, *args: object, **options: Any) -> None:
        print_notice_once("There is no display for tkinter, so the script's windows are not shown.")
        self.master = master or _StubRoot()
        self._options = options

    after = staticmethod(timer_queue.schedule_callback)
    after_idle = staticmethod(partial(timer_queue.schedule_callback, 0))
    after_cancel = staticmethod(timer_queue.cancel_timer)
    update = staticmethod(timer_queue.run_due)
    mainloop = staticmethod(timer_queue.run_until_empty)
    quit = staticmethod(timer_queue.clear)

    def __getitem__(self, option: str) -> Any:
        return self._options.get(option, _STUB_VALUE)

    def __setitem__(self, option: str, value: object) -> None:
        self._options[option] = value

    def __getattr__(self, name: str) -> _StubValue:
        if name.startswith("__"):
            raise AttributeError(name)
        return _STUB_VALUE


class _StubRoot(_StubWidget):
    def __init__(self, *args: object, **options: Any) -> None:
        super().__init__(_STUB_VALUE)

    destroy = staticmethod(timer_queue.clear)


class _StubVariable(_StubWidget):
    def get(self) -> Any:
        return self["value"]

    def set(self, value: object) -> None:
        self["value"] = value
