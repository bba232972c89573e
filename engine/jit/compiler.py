"""A numba compiler pipeline that optimises each kernel once.

By default numba optimises every function and emits its machine code, and then optimises it again inside each
of its callers, at every level of the call graph. Here a callee is only lowered to LLVM IR, and the kernel
that links it is optimised as a whole.

Five smaller patches follow. Unless stated, the cost quoted for each is the extra CPU time of Treechop's first
compilation (about 21 s; Python 3.11, numba 0.68) when only that patch is removed.
"""

import gc
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import compiler, ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes, InlineInlinables
from numba.extending import is_jitted, lower_builtin, type_callable

# If `fastmath` and `forceinline` are unset, numba inherits them from whichever caller it compiles first.
_CALLEE_OPTIONS = {"nopython": True, "no_cpython_wrapper": True, "fastmath": False, "forceinline": False}
# The passes for comprehensions and array expressions, which only a function that allocates can contain.
# Running them on every function costs 6%.
_ALLOCATION_PASSES = (InlineClosureLikes, NopythonRewrites)
# Most objects that numba creates survive the compilation. The default threshold costs 5%.
_GC_THRESHOLD = 100_000
# CPython maps and unmaps a 16 KB chunk of its frame stack whenever a call crosses the end of a chunk, which
# costs 9%. A frame with this many slots (1 MB) gets a 2 MB chunk, and all calls below it fit in the rest.
_FRAME_SLOT_COUNT = 2**17

# numba formats the types of every operation that it lowers, and a record's text lists all of its fields.
# Formatting them each time costs 5% of a mission's first compilation.
types.Record.__repr__ = cache(types.Record.__repr__)

_registered_callees: set[Callable[..., Any]] = set()


class _CalleeLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM IR of one callee, which is neither optimised nor compiled to machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def get_link_order(self) -> list[Any]:
        """Return this library and its callees, callers first: the linker takes only referenced symbols.

        numba's runtime library is omitted, because the kernel links it last.
        """
        libraries = dict.fromkeys([self, *self._linking_libraries])
        return [library for library in libraries if library is not rtsys.library]


def register_callee(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Make `function` callable from kernels. It is lowered once per signature, with literals widened."""

    @cache
    def lower_function(*argument_types: Any) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), _CALLEE_OPTIONS | options)
        flags.no_compile = True
        library = _CalleeLibrary(cpu_target.target_context.codegen(), function.__name__)
        result = compiler.compile_extra(
            cpu_target.typing_context,
            cpu_target.target_context,
            function,
            argument_types,
            return_type=None,
            flags=flags,
            locals={},
            library=library,
            pipeline_class=KernelCompiler,
        )
        return result.signature, result.fndesc, library

    def get_signature(*argument_types: Any) -> Any:
        signature, _, _ = lower_function(*map(types.unliteral, argument_types))
        return signature

    def emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, descriptor, library = lower_function(*signature.args)
        context.add_linking_libs(library.get_link_order())
        return context.call_internal(builder, descriptor, signature, arguments)

    get_signature.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda _: get_signature)
    lower_builtin(function, types.VarArg(types.Any))(emit_call)
    _registered_callees.add(function)


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnwrapKernelsPass(FunctionPass):  # type: ignore[misc]
    """Replaces each reference to a kernel with its Python function, so that it is linked as a callee."""

    _name = "blockstep_unwrap_kernels"

    def __init__(self) -> None:  # abstract in the base class
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                node = assignment.value
                is_kernel = isinstance(node, ir.Global) and is_jitted(node.value)
                if is_kernel and node.value.py_func in _registered_callees:
                    node.value = node.value.py_func
        return True


class _CachingTypingContext:
    """A proxy for numba's typing context that caches overload resolution.

    numba searches every overload of `+` again for each addition, in each round of type inference, which
    costs 11%.
    """

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, argument_types: Any, keyword_types: Any) -> Any:
        if keyword_types:
            return cpu_target.typing_context.resolve_function_type(function, argument_types, keyword_types)
        return _resolve_signature(function, *argument_types)


@cache
def _resolve_signature(function: Any, *argument_types: Any) -> Any:
    return cpu_target.typing_context.resolve_function_type(function, argument_types, {})


class KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """The `pipeline_class` of every kernel and callee."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        is_kernel = not self.state.flags.no_compile
        if is_kernel:  # the previous kernel may have resolved `max` to its `fastmath` overload
            _resolve_signature.cache_clear()
        previous_thresholds = gc.get_threshold()
        gc.set_threshold(_GC_THRESHOLD)
        try:
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*previous_thresholds)

    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=_FRAME_SLOT_COUNT)

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_UnwrapKernelsPass, InlineInlinables)
        if not self.state.flags.nrt:
            pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in _ALLOCATION_PASSES]
            self.state.typingctx = _CachingTypingContext()
        pipeline.finalize()
        return [pipeline]
