"""Decorators that compile functions with numba: `kernel` for entry points, `routine` for their callees."""

import hashlib
import logging
from collections.abc import Callable
from multiprocessing import current_process
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from blockstep.engine.jit.cache import CACHE_DIRECTORY, KernelCache, prepare_directory
from blockstep.engine.jit.compiler import KernelCompiler, register_callee
from blockstep.utils.system import COMPILING_MESSAGE

Function = TypeVar("Function", bound=Callable[..., Any])

_DEFAULT_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _CompileNotifier(event.Listener):  # type: ignore[misc]
    """Logs that kernels are being compiled, once per process tree."""

    has_notified = False

    def on_start(self, _: object) -> None:
        if self.has_notified:
            return
        self.has_notified = True
        tree_id = hashlib.sha256(current_process().authkey).hexdigest()[:16]  # children inherit `authkey`
        try:
            if prepare_directory(CACHE_DIRECTORY):
                (CACHE_DIRECTORY / f"announced-{tree_id}").touch(exist_ok=False)
        except FileExistsError:
            return
        except OSError:
            pass  # without a marker file, every process logs the message
        logging.getLogger(__name__).warning(COMPILING_MESSAGE)  # shown even if logging is not configured

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotifier())


def _enable_caching(dispatcher: Any) -> None:
    kernel_cache = dispatcher._cache = KernelCache(dispatcher.py_func)
    load_or_compile = dispatcher.compile

    def compile_under_lock(signature: Any) -> Any:
        with global_compiler_lock, kernel_cache.acquire_lock():
            return load_or_compile(signature)

    dispatcher.compile = compile_under_lock


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Function | None = None, /, **options: Any) -> Any:
    """Compile `function` with `numba.njit(**options)` on its first call, and cache the result on disk.

    The cache key covers the function's file and everything that the file imports from this package.
    Pass `_nrt=False` if the function allocates no arrays. That disables reference counting, which makes it
    faster to compile and to call.
    """

    def create_dispatcher(function: Function) -> Function:
        register_callee(function, _DEFAULT_OPTIONS | {"_nrt": True} | options)
        dispatcher = numba.njit(function, pipeline_class=KernelCompiler, **_DEFAULT_OPTIONS | options)
        if Path(function.__code__.co_filename).is_file():  # the cache key is a hash of the source file
            _enable_caching(dispatcher)
        return cast(Function, dispatcher)

    return create_dispatcher(function) if function else create_dispatcher


def routine(function: Function) -> Function:
    """Make `function`, which must allocate no arrays, callable from kernels. From Python it is interpreted.

    It is lowered once per signature, so callers widen a narrow record field to int64 with `+ 0`.
    """
    register_callee(function, _DEFAULT_OPTIONS | {"_nrt": False})
    return function


def inlined(function: Function) -> Function:
    """Like `routine`, but always inlined, so that passing arrays and constants to it has no cost."""
    register_callee(function, _DEFAULT_OPTIONS | {"_nrt": False, "forceinline": True})
    return function
