"""Python 2 semantics for operations whose behaviour changed in Python 3. Translated code calls these."""

import builtins
import csv
import io
import math
import operator
import os
import pickle
import sys
from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from types import ModuleType
from typing import Any

import numpy as np

Function = Callable[..., Any]


def install_builtins() -> None:
    """Add the functions that translated code calls to `builtins`, and provide the `sets` module."""
    wrappers = [(getattr(module, name), wrapper) for name, (module, wrapper) in WRAPPED_FUNCTIONS.items()]

    def wrap_function(function: Function) -> Function:
        # Compare by identity, because a script may rebind a name such as `round`.
        for original, wrapper in wrappers:
            if original is function:
                return partial(wrapper, original)
        return function

    vars(builtins).update(
        _python2_Div=partial(_apply_division, operator.floordiv, operator.truediv),
        _python2_AugDiv=partial(_apply_division, operator.ifloordiv, operator.itruediv),
        _python2_Call=wrap_function,
        file=wrap_function(open),
        cmp=lambda left, right: int(left > right) - int(left < right),
    )
    sets = sys.modules["sets"] = ModuleType("sets")
    vars(sets).update(Set=set, ImmutableSet=frozenset)


def _apply_division(floor_divide: Function, true_divide: Function, left: Any, right: Any) -> Any:
    divide = floor_divide if _is_integer(left) and _is_integer(right) else true_divide
    return divide(left, right)


def _is_integer(value: Any) -> bool:
    """Return whether `value` is an integer or an array of integers."""
    return isinstance(value, Integral) or getattr(getattr(value, "dtype", None), "kind", "") in ("i", "u")


def _round_half_away_from_zero(original: Function, number: float, ndigits: int = 0) -> Any:
    """Round halves away from zero, rather than to the even neighbour."""
    number = float(number)
    return original(math.nextafter(number, math.copysign(math.inf, number)), ndigits)


def _convert_number(original: Function, value: object = 0, *args: Any, **kwargs: Any) -> Any:
    """Accept a single-element array as a scalar, as old versions of NumPy did."""
    is_single_element = isinstance(value, np.ndarray) and value.size == 1
    return original(np.asarray(value).item() if is_single_element else value, *args, **kwargs)


def _convert_to_str(original: Function, value: object = "", *args: Any) -> Any:
    """Return bytes for a bytearray, because old scripts read frames with `str(frame.pixels)`."""
    return bytes(value) if isinstance(value, bytearray) and not args else original(value, *args)


class _TextOrBytesWriter(io.TextIOWrapper):
    """A file that accepts both bytes (from `pickle`) and text (from `csv`), whatever its mode."""

    def write(self, content: Any) -> Any:
        return super().write(content) if isinstance(content, str) else self.buffer.write(content)


def _open_file(original: Function, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if kwargs or mode.rstrip("bt") not in ("w", "a"):
        return original(name, mode.replace("U", "") or "r", *args, **kwargs)
    return _TextOrBytesWriter(original(name, f"{mode[0]}b", *args), "utf-8", newline="", write_through=True)


def _open_descriptor(original: Function, descriptor: int, mode: str = "r", buffering: int = -1) -> Any:
    if buffering == 0 and "b" not in mode:  # Python 3 has no unbuffered text files
        return original(descriptor, mode, 1, closefd=False)
    return original(descriptor, mode, buffering)


def _load_pickle(original: Function, file: Any) -> Any:
    return original(getattr(file, "buffer", file), encoding="latin-1")  # old NumPy pickles need latin-1


def _read_csv(original: Function, lines: Iterable[str | bytes], *args: Any, **kwargs: Any) -> Any:
    return original((line.decode() if isinstance(line, bytes) else line for line in lines), *args, **kwargs)


# Function name -> (its module, the wrapper to call instead). A wrapper's first argument is the original.
WRAPPED_FUNCTIONS: dict[str, tuple[ModuleType, Function]] = {
    "round": (builtins, _round_half_away_from_zero),
    "int": (builtins, _convert_number),
    "float": (builtins, _convert_number),
    "str": (builtins, _convert_to_str),
    "open": (builtins, _open_file),
    "fdopen": (os, _open_descriptor),
    "load": (pickle, _load_pickle),
    "reader": (csv, _read_csv),
}
