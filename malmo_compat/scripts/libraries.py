"""Patches for the libraries that a script imports."""

import collections.abc
import sys
import threading
import time
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

ModulePatch = Callable[[Any], None]


def restore_removed_aliases() -> None:
    """Restore the aliases that old scripts use and that their libraries have since removed."""
    abc_names = ("Callable", "Hashable", "Iterable", "Mapping", "MutableMapping", "MutableSet", "Sequence")
    aliases_by_owner: dict[object, dict[str, object]] = {
        time: {"clock": time.perf_counter},
        threading.Thread: {"isAlive": threading.Thread.is_alive},
        collections: {name: getattr(collections.abc, name) for name in abc_names},
        np: {"float": float, "int": int, "object": object, "str": str, "Inf": np.inf, "NaN": np.nan},
        Image: {"ANTIALIAS": Image.Resampling.LANCZOS},
    }
    for owner, aliases in aliases_by_owner.items():
        for name, value in aliases.items():
            setattr(owner, name, value)


def patch_on_import(name: str, patch: ModulePatch) -> None:
    """Call `patch` with the module `name` as soon as that module has been executed."""
    sys.meta_path.insert(0, _PatchingFinder(name, patch))


class _PatchingFinder(MetaPathFinder):
    def __init__(self, name: str, patch: ModulePatch) -> None:
        self._name = name
        self._patch = patch

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != self._name or not ((spec := PathFinder.find_spec(name, path)) and spec.origin):
            return None
        patch = self._patch

        class PatchingLoader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                super().exec_module(module)
                patch(module)

        spec.loader = PatchingLoader(name, spec.origin)
        return spec
