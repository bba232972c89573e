"""The argument type checks that Boost.Python performs in the official binding."""

import inspect
from collections.abc import Callable
from functools import wraps
from numbers import Integral, Real
from typing import Any, TypeVar

ClassT = TypeVar("ClassT", bound=type)

INT32_RANGE = range(-(2**31), 2**31)
_ACCEPTED_TYPES = {int: (int, Integral), float: (float, int, Real), str: (str, bytes)}  # NumPy's scalars too


def check_argument_types(cls: ClassT) -> ClassT:
    """Make each public method raise `TypeError` if an `int`, `float` or `str` parameter gets another type."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(cls, name, _wrap_method(method))
    return cls


def _wrap_method(method: Callable[..., Any]) -> Callable[..., Any]:
    code = method.__code__
    annotations = method.__annotations__
    parameter_names = code.co_varnames[: code.co_argcount]

    @wraps(method)
    def call_checked(*args: Any, **kwargs: Any) -> Any:
        for name, value in (*zip(parameter_names, args, strict=False), *kwargs.items()):
            expected = annotations.get(name)
            if expected in _ACCEPTED_TYPES and not isinstance(value, _ACCEPTED_TYPES[expected]):
                raise TypeError(f"{method.__name__}: {name} must be {expected.__name__}, not {value!r}.")
            if expected is int and int(value) not in INT32_RANGE:
                raise OverflowError(f"{method.__name__}: {name} ({value}) does not fit in 32 bits.")
        return method(*args, **kwargs)

    return call_checked
