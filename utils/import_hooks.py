"""Post-import hooks: callbacks that run when another module is first imported."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def call_after_import(module_name: str, callback: Callable[[], None]) -> None:
    """Call `callback` once: now if `module_name` is already imported, or else at the end of its import."""
    if module_name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _PostImportHook(module_name, callback))


class _PostImportHook:
    """A meta path finder that wraps the loader of one module, and removes itself once that has loaded."""

    def __init__(self, module_name: str, callback: Callable[[], None]) -> None:
        self._module_name = module_name
        self._callback = callback

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._module_name:
            return None
        later_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later_finders)), None)
        if spec and spec.loader:
            self._loader = spec.loader
            spec.loader = self  # type: ignore[assignment]  # importlib.abc.Loader is slow to import
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        sys.meta_path.remove(self)
        self._callback()
