"""In-memory translation of Python 2 scripts and their modules at import time."""

import ast
import re
import sys
import warnings
from collections.abc import Sequence
from copy import copy
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from traceback import walk_tb
from types import CodeType
from typing import Any

from blockstep.malmo_compat.binding.log import print_notice_once
from blockstep.malmo_compat.scripts.python2 import runtime
from blockstep.malmo_compat.scripts.python2.script_modules import ScriptModules

# Most of Malmo's Python 2 scripts begin with this statement, which Python 3 compiles but cannot run.
_UNBUFFERED_STDOUT_PATTERN = re.compile(rb"^sys\.stdout *= *os\.fdopen\(.*, *0 *\)", re.MULTILINE)
_PYTHON2_MODULES = {"Tkinter", "cPickle", "ConfigParser", "StringIO", "cStringIO", "tkMessageBox", "sets"}
_PYTHON2_NAMES = {
    "xrange",
    "raw_input",
    "unicode",
    "basestring",
    "has_key",
    "iteritems",
    "itervalues",
    "maxint",
}


def compile_if_python2(script: Path, force: bool) -> CodeType | None:
    """Return the translated code of `script` if it is Python 2 or `force` is set, and otherwise None.

    In the first case, the script's own modules are also translated from now on. Libraries never are.
    """
    try:
        if not (force or _needs_python2(script, script.resolve().parent, set())):
            return None
        code = translate_source(script.read_bytes(), str(script))
    except SyntaxError:
        if force:
            raise
        return None  # invalid in both versions, so let Python 3 report the error
    print_notice_once("The script is Python 2, and is translated as it loads.")
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _TranslatingFinder(script.resolve().parent))
    runtime.install_builtins()
    return code


def suggest_fix(error: BaseException) -> str | None:
    """Return a hint if Python 2 code caused `error`. Such code may be valid Python 3 until it runs."""
    is_translated = any(isinstance(finder, _TranslatingFinder) for finder in sys.meta_path)
    hint = "" if is_translated else " If the script was written for Python 2, pass --python2."
    if isinstance(error, ModuleNotFoundError) and (importer := _find_implicit_importer(error)):
        return (
            f"{importer} imports {error.name} from its own package by an implicit relative import, "
            f"which Python 3 writes as `from . import {error.name}`.{hint}"
        )
    if isinstance(error, SyntaxError) and error.filename and _is_python2_file(Path(error.filename)):
        library_note = " Only the script's own modules are translated, so move it to the script's directory."
        return f"{error.filename} is Python 2.{hint or library_note}"
    if not is_translated and getattr(error, "name", None) in _PYTHON2_NAMES | _PYTHON2_MODULES:
        return "That name exists only in Python 2. If the script was written for it, pass --python2."
    return None


def _find_implicit_importer(error: ModuleNotFoundError) -> Path | None:
    """Return the package file in the traceback that has the missing module as a sibling."""
    for frame, _ in walk_tb(error.__traceback__):
        file = Path(frame.f_code.co_filename)
        is_in_package = frame.f_globals.get("__package__") and file.is_file()
        if is_in_package and error.name and "." not in error.name:
            spec = PathFinder.find_spec(error.name, [str(file.parent)])
            if spec and spec.origin and spec.origin != str(file):
                return file
    return None


@cache
def translate_source(source: bytes, file: str, in_package: bool = False) -> CodeType:
    """Translate the Python 2 `source` of `file` and compile it. Raise SyntaxError if it is invalid."""
    from fissix.pgen2.parse import ParseError
    from fissix.pgen2.tokenize import TokenError

    text = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(), decode_source(source))
    try:
        tree = ast.parse(str(_create_refactoring_tool(in_package).refactor_string(text + "\n", file)), file)
    except (ParseError, TokenError) as error:
        raise SyntaxError(f"{file} is not valid Python 2: {error}") from None
    has_true_division = bool(re.search(r"(?m)^from __future__ import .*\bdivision", text))
    tree = ast.fix_missing_locations(_SemanticsTransformer(has_true_division).visit(tree))
    return compile(tree, file, "exec", dont_inherit=True)


def _is_python2_file(file: Path) -> bool:
    try:
        return _needs_python2(file, file.parent, set())
    except (OSError, SyntaxError, ValueError):  # unreadable, or invalid in both versions
        return False


def _needs_python2(file: Path, directory: Path, seen: set[str]) -> bool:
    """Return whether Python 3 is certain to fail on `file`, or on a module it imports from `directory`."""
    if _UNBUFFERED_STDOUT_PATTERN.search(source := file.read_bytes()):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):  # the warnings are emitted again at import
            statements = ast.parse(source).body
    except SyntaxError:
        return bool(translate_source(source, str(file)))
    names = {alias.name for node in statements if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in statements if isinstance(node, ast.ImportFrom) and node.module}
    names -= seen
    seen |= names
    for name in sorted(names):
        module = directory / f"{name.replace('.', '/')}.py"
        if module.is_file():
            if _needs_python2(module, directory, seen):
                return True
        elif name in _PYTHON2_MODULES:
            return True
    return False


@cache
def _create_refactoring_tool(in_package: bool) -> Any:
    from fissix.refactor import RefactoringTool, get_fixers_from_package

    class SilentRefactoringTool(RefactoringTool):  # type: ignore[misc]
        def log_error(self, *args: object) -> None:
            raise  # the active exception, which the base class would only log

        def log_message(self, *args: object) -> None:
            pass

        log_debug = log_message

    fixers = [name for name in get_fixers_from_package("fissix.fixes") if name != "fissix.fixes.fix_import"]
    if in_package:  # a top-level module cannot import relatively, even beside an __init__.py
        fixers.append(f"{__package__}.fix_implicit_imports")
    return SilentRefactoringTool(fixers)


class _SemanticsTransformer(ast.NodeTransformer):
    """Routes divisions and calls whose behaviour differs in Python 3 through `runtime`."""

    def __init__(self, has_true_division: bool) -> None:
        self._rewritten_operators = () if has_true_division else ast.Div

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, self._rewritten_operators):
            return node
        return ast.copy_location(_create_runtime_call("Div", node.left, node.right), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, self._rewritten_operators):
            return node
        value = copy(node.target)
        value.ctx = ast.Load()
        return ast.copy_location(
            ast.Assign([node.target], _create_runtime_call("AugDiv", value, node.value)), node
        )

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "id", getattr(node.func, "attr", None)) in runtime.WRAPPED_FUNCTIONS:
            node.func = ast.copy_location(_create_runtime_call("Call", node.func), node.func)
        return node


def _create_runtime_call(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(f"_python2_{name}", ast.Load()), list(args), [])


class _TranslatingFinder(MetaPathFinder):
    def __init__(self, script_directory: Path) -> None:
        self._script_modules = ScriptModules(script_directory, _is_python2_file)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if (
            spec
            and isinstance(spec.loader, SourceFileLoader)
            and self._script_modules.is_script_module(name, spec.loader.path)
        ):
            spec.loader = _TranslatingLoader(name, spec.loader.path)
        return spec


class _TranslatingLoader(SourceFileLoader):
    def get_code(self, name: str) -> CodeType:
        """Translate the module. Bypass the .pyc cache, which plain Python would also load."""
        return translate_source(self.get_data(self.path), self.path, "." in name or self.is_package(name))
