"""Distinguishes a script's own modules from the libraries that it uses."""

import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from blockstep.malmo_compat.binding.log import print_notice_once

_LIBRARY_DIRECTORY_NAMES = ("site-packages", "dist-packages")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


class ScriptModules:
    """The set of modules that are translated together with a Python 2 script.

    Create it before the script runs, while `sys.path` contains only library directories.
    """

    def __init__(self, script_directory: Path, is_python2_file: Callable[[Path], bool]) -> None:
        self._script_directory = script_directory
        self._library_directories = {Path(entry).resolve() for entry in sys.path}
        self._is_python2_file = is_python2_file
        self._has_python2_file = cache(self._scan_directory)

    def is_script_module(self, module_name: str, file: str) -> bool:
        top_level_name = module_name.partition(".")[0]
        if top_level_name == "blockstep":
            return False
        path = Path(file).parent.resolve() / Path(file).name
        for directory in path.parents:  # the innermost match decides: either kind may contain the other
            if directory == self._script_directory:
                return True
            if self._is_library_directory(directory):
                return False
        return self._is_in_added_python2_directory(path, top_level_name)

    def _is_library_directory(self, directory: Path) -> bool:
        return (
            directory in self._library_directories
            or directory.name in _LIBRARY_DIRECTORY_NAMES
            or any(os.access(directory / marker, os.F_OK) for marker in _ENVIRONMENT_MARKERS)
        )

    def _is_in_added_python2_directory(self, path: Path, top_level_name: str) -> bool:
        """Return whether `path` is in a directory that the script added and that has a Python 2 file."""
        search_directories = {Path(entry).resolve() for entry in sys.path}
        if path.parent in search_directories:
            return self._has_python2_file(path.parent, "*.py")
        packages = (
            parent
            for parent in path.parents
            if parent.name == top_level_name and parent.parent in search_directories
        )
        return any(self._has_python2_file(package, "**/*.py") for package in packages)

    def _scan_directory(self, directory: Path, pattern: str) -> bool:
        if any(map(self._is_python2_file, directory.glob(pattern))):
            return True
        print_notice_once(
            f"{directory} is outside the script's directory and is valid Python 3, so it is not translated."
        )
        return False
