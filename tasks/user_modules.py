"""Loading of a user's Python files. A file runs only if the user passed it, not if stored data names it."""

import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from blockstep.errors import UsageError
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import BaseTask

# The environment variable that lists the trusted task files. Child processes inherit it.
TRUSTED_TASKS_VARIABLE = "BLOCKSTEP_TASKS"


def is_python_file(name: str) -> bool:
    """Return whether the task or agent argument `name` is the path of a Python file."""
    return name.endswith(".py") and "://" not in name and not Path(name).is_dir()


def load_user_module(path: Path) -> ModuleType:
    """Import the file at `path`, which may import modules from its directory. Its exceptions propagate."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Check the name.")
    return _import_file(path.resolve())


def trust_task_file(path: Path) -> None:
    """Allow this process and its children to build the task in the file at `path`."""
    load_user_module(path)
    path = path.absolute()
    if os.pathsep in str(path):
        raise UsageError(f"{path} has {os.pathsep!r} in its path. Move or rename it.")
    other_paths = (trusted for trusted in _get_trusted_paths() if trusted.name != path.name)
    os.environ[TRUSTED_TASKS_VARIABLE] = os.pathsep.join(map(str, [path, *other_paths]))


def create_user_task(spec: TaskSpec) -> BaseTask:
    """Instantiate the task class in the trusted file whose name is `spec.name`."""
    path = next((path for path in _get_trusted_paths() if path.name == spec.name), None)
    if path is None:
        raise UsageError(
            f"The task {spec.name!r} is Python code, and its file is not trusted. "
            f"If you trust it, set {TRUSTED_TASKS_VARIABLE} to the file's path."
        )
    return _load_task_class(path)(spec)


def _load_task_class(path: Path) -> Callable[[TaskSpec], BaseTask]:
    """Return the only task class that the file defines, not counting the bases of its other classes."""
    module = load_user_module(path)
    defined_classes = {
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, BaseTask) and value.__module__ == module.__name__
    }
    leaf_classes = defined_classes - {base for cls in defined_classes for base in cls.__mro__[1:]}
    if len(leaf_classes) != 1:
        raise UsageError(f"{path} defines {len(leaf_classes)} tasks. Define one subclass of PythonTask.")
    task_class = leaf_classes.pop()
    if missing := sorted(task_class.__abstractmethods__):
        raise UsageError(f"{task_class.__name__} in {path} is incomplete. Implement {', '.join(missing)}.")
    return task_class


def _get_trusted_paths() -> list[Path]:
    entries = os.environ.get(TRUSTED_TASKS_VARIABLE, "").split(os.pathsep)
    return [Path(entry).expanduser() for entry in entries if entry]


@cache
def _import_file(path: Path) -> ModuleType:
    # The name has a prefix, and the directory is last on the path, so that neither shadows a library.
    spec = spec_from_file_location(f"blockstep_own_{path.stem}", path)
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules[spec.name] = module
    sys.path.append(str(path.parent))
    spec.loader.exec_module(module)
    return module
