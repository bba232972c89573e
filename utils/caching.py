"""Memoization for functions that are called with the same mission in consecutive episodes."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def cache_last_call(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Cache the last result, like `lru_cache(1)`, but compare the arguments without hashing them.

    Hashing a mission visits every drawn block, whereas a comparison skips the objects that are identical.
    """
    last_call: tuple[object, Result] | None = None

    def call_with_cache(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        nonlocal last_call
        key = arguments, keywords
        entry = last_call  # read once, because another thread may replace it
        if entry is None or entry[0] != key:
            last_call = entry = key, function(*arguments, **keywords)
        return entry[1]

    return call_with_cache
