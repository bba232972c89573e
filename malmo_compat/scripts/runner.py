"""The process that runs a script. Its arguments are the script's path and the script's own arguments."""

import builtins
import io
import logging
import os
import random
import signal
import sys
import threading
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import FrameType, ModuleType, TracebackType
from typing import Any

import numpy as np

from blockstep.errors import BlockstepError
from blockstep.malmo_compat.binding.environment import PYTHON2_VARIABLE, SEED_VARIABLE, get_script_context
from blockstep.malmo_compat.binding.log import print_notice_once
from blockstep.malmo_compat.binding.mission_controller import close_all_missions
from blockstep.malmo_compat.runtime.virtual_time import is_library_frame
from blockstep.malmo_compat.scripts import libraries, windows
from blockstep.malmo_compat.scripts.python2 import translator


def main() -> None:
    del sys.argv[0]
    script = Path(sys.argv[0]).absolute()
    script_directory = script.resolve().parent
    sys.excepthook = _report_exception
    signal.signal(signal.SIGTERM, _handle_sigterm)
    _configure_logging()
    get_script_context()
    libraries.restore_removed_aliases()
    sys.meta_path.insert(0, _BindingFinder())
    windows.install_gui_patches()
    _set_schema_path(script_directory)
    if script_directory != Path.cwd():
        _add_open_fallback(script_directory)

    code = translator.compile_if_python2(script, force=os.environ.pop(PYTHON2_VARIABLE, "") == "1")
    code = code or compile(script.read_bytes(), script, "exec", dont_inherit=True)
    if seed := os.environ.get(SEED_VARIABLE):
        random.seed(int(seed))
        np.random.seed(int(seed))
        libraries.patch_on_import("torch", lambda torch: torch.manual_seed(int(seed)))
    sys.path.insert(0, str(script_directory))
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=str(script), __builtins__=builtins)
    exec(code, vars(module))


def _configure_logging() -> None:
    """Show blockstep's messages, such as compilation notices, independently of the script's logging."""
    logger = logging.getLogger("blockstep")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


class _BindingFinder(MetaPathFinder):
    """Overrides any compiled MalmoPython next to the script, which current Python cannot load.

    Create it before the script's directory is on `sys.path`, so that it finds the module on PYTHONPATH.
    """

    def __init__(self) -> None:
        spec = PathFinder.find_spec("MalmoPython")
        if spec is None:
            raise BlockstepError("MalmoPython is not on PYTHONPATH. Run the script with `blockstep script`.")
        self._binding_path = spec.origin

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name.rpartition(".")[2] != "MalmoPython" or name.startswith("blockstep."):
            return None
        return spec_from_file_location(name, self._binding_path)


def _set_schema_path(script_directory: Path) -> None:
    """Set MALMO_XSD_PATH, which scripts in a Malmo checkout use to find the sample missions."""
    for schemas in (parent / "Schemas" for parent in (script_directory, *script_directory.parents)):
        if (schemas / "Mission.xsd").is_file():
            os.environ.setdefault("MALMO_XSD_PATH", str(schemas))


def _add_open_fallback(script_directory: Path) -> None:
    """Make `open` retry reads in `script_directory`, which scripts assume is the working directory."""
    real_open = builtins.open

    def open_with_fallback(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        try:
            return real_open(file, mode, *args, **kwargs)
        except FileNotFoundError:
            is_read_only = set(mode) <= set("rbt")
            if not is_read_only or not (fallback_path := script_directory / os.fsdecode(file)).is_file():
                raise
        print_notice_once(
            f"{os.fsdecode(file)} is not in the working directory, so it is read from the script's directory."
        )
        return real_open(fallback_path, mode, *args, **kwargs)

    builtins.open = io.open = open_with_fallback


def _handle_sigterm(signal_number: int, frame: FrameType | None) -> None:
    """Save the recordings and exit. A retry loop or another thread would survive an exception."""

    def save_and_exit() -> None:
        with get_script_context().clock.hold_lock():
            try:
                close_all_missions()
            finally:
                os.kill(os.getpid(), signal_number)

    signal.signal(signal_number, signal.SIG_DFL)
    # The signal may have interrupted a tick, so the lock must be acquired from another thread.
    threading.Thread(target=save_and_exit).start()


def _report_exception(
    error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    """Print a script's own errors as Python would, and the binding's errors as one line."""
    while traceback and is_library_frame(traceback.tb_frame):
        traceback = traceback.tb_next
    if isinstance(error, BlockstepError):
        print_notice_once(str(error))
    elif not isinstance(error, KeyboardInterrupt):
        sys.__excepthook__(error_type, error.with_traceback(traceback), traceback)
    if hint := translator.suggest_fix(error):
        print_notice_once(hint)
    elif isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        print_notice_once(
            f"If {error.name} is a library, install it where blockstep is: {sys.executable} -m pip install."
        )
