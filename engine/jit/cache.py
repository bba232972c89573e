"""The on-disk kernel cache. An entry that is corrupt, or that another user could have written, is a miss."""

import hashlib
import logging
import os
import pickle
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import llvmlite
import numba
import numpy as np
from filelock import FileLock
from numba.core.caching import Cache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from blockstep.errors import UsageError
from blockstep.utils.files import atomic_path

LOCK_TIMEOUT_SECONDS = 60  # after this, a waiting process compiles the kernel itself
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH
_READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # opening a FIFO must not block
_TOOLCHAIN = (sys.version, numba.__version__, llvmlite.__version__, np.__version__, numba.config.BOUNDSCHECK)
_PACKAGE_DIRECTORY = Path(__file__).parents[2]
# Matches relative imports and imports from this package. Parsing every file with `ast` would slow start-up.
_IMPORT_PATTERN = re.compile(
    rf"^ *(?:from|import) (?:(?P<dots>\.+)|{__name__.split('.')[0]}\b\.?)(?P<module>[\w.]*)"
    r"(?: import (?P<names>\((?:#.*|[^)])*\)|.*))?",
    re.MULTILINE,
)


def _find_base_directory() -> Path:
    try:
        return Path(os.getenv("NUMBA_CACHE_DIR") or os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
    except RuntimeError:  # the user has no home directory, as in some containers
        return Path(gettempdir())


CACHE_DIRECTORY = _find_base_directory().absolute() / "blockstep"


def _list_source_files(module_path: Path) -> list[Path]:
    """Return the file of a module, or every file under a package. `module_path` has no suffix."""
    return list(module_path.rglob("*.py")) if module_path.is_dir() else [module_path.with_suffix(".py")]


@cache
def _scan_source(path: Path) -> tuple[bytes, set[Path]]:
    """Return the digest of `path`, and the files that its imports may refer to. Some may not exist."""
    source = path.read_bytes()
    imported_paths: set[Path] = set()
    for dots, module, names in _IMPORT_PATTERN.findall(source.decode(errors="replace")):
        base_directory = path.parents[len(dots) - 1] if dots else _PACKAGE_DIRECTORY
        module_path = base_directory.joinpath(*module.split("."))
        if names and module_path.is_dir():  # each name is a module, a subpackage or defined in __init__.py
            for name in ("__init__", *re.findall(r"\w+", names)):
                imported_paths.update(_list_source_files(module_path / name))
        else:
            imported_paths.update(_list_source_files(module_path))
    return hashlib.sha256(source).digest(), imported_paths


@cache
def _compute_source_key(path: Path) -> str:
    """Hash the contents of `path` and of its transitive imports, which define its callees and constants."""
    digests: dict[Path, bytes] = {}
    pending = [path]
    while pending:
        source_path = pending.pop()
        if source_path not in digests and source_path.is_file():
            digests[source_path], imported_paths = _scan_source(source_path)
            pending += imported_paths
    return hashlib.sha256(b"".join([repr(_TOOLCHAIN).encode(), *sorted(digests.values())])).hexdigest()[:16]


@cache
def _warn_unusable(reason: str) -> None:
    logging.getLogger(__name__).warning(
        "Compiled kernels cannot be cached in %s (%s), so the next run compiles them again. "
        "Set NUMBA_CACHE_DIR to a writable directory that you own.",
        CACHE_DIRECTORY,
        reason,
    )


def _is_trusted(status: os.stat_result) -> bool:
    return status.st_uid in (os.geteuid(), 0)  # root could replace the package anyway


def prepare_directory(directory: Path) -> bool:
    """Create `directory` if it is missing, and return whether it is safe from writes by other users."""
    try:
        directory.mkdir(0o755, parents=True, exist_ok=True)
        status = directory.stat()
        if not (_is_trusted(status) and _is_trusted(directory.lstat())):
            _warn_unusable("another user owns it")
            return False
        if status.st_mode & _WRITABLE_BY_OTHERS:
            directory.chmod(stat.S_IMODE(status.st_mode) & ~_WRITABLE_BY_OTHERS)
    except OSError as error:
        _warn_unusable(error.strerror)
        return False
    return True


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """Hash `payload` with the entry's name, so that a valid file under another name fails verification."""
    return hashlib.sha256(os.fsencode(path.relative_to(CACHE_DIRECTORY)) + payload).digest()


def _read_entry(path: Path, expected_checksum: bytes | None = None) -> Any:
    """Unpickle `path` once its owner and its checksum are verified. Return None on any failure."""
    # Besides OSError, unpickling can raise anything: a signature may name a class that no longer exists.
    with suppress(Exception), os.fdopen(os.open(path, _READ_FLAGS), "rb") as file:
        status = os.fstat(file.fileno())
        if _is_trusted(status) and not status.st_mode & _WRITABLE_BY_OTHERS:
            checksum = file.read(_CHECKSUM_BYTES)
            payload = file.read()
            if checksum == _compute_checksum(path, payload) and expected_checksum in (None, checksum):
                return pickle.loads(payload)
    return None


def _write_entry(path: Path, value: Any) -> bytes:
    """Replace `path` atomically with the pickled `value`, and return its checksum."""
    payload = dumps(value)
    checksum = _compute_checksum(path, payload)
    with atomic_path(path) as temporary_path:
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch(0o644, exist_ok=False)
        temporary_path.write_bytes(checksum + payload)
    return checksum


class KernelCache(Cache):  # type: ignore[misc]
    """The cache of one kernel. numba's dispatcher must access it inside `acquire_lock`.

    The index file maps numba's key (signature, CPU and bytecode) to a data file's number and checksum.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        # The base class is not initialised, because it would derive the cache path from the source path.
        code = function.__code__
        self._py_func = function
        self._enabled = False
        self._name = f"{function.__module__}.{function.__name__}-{code.co_firstlineno}"
        self._cache_path = CACHE_DIRECTORY / _compute_source_key(Path(code.co_filename))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Serialise processes that start together, so that one compiles the kernel and the others load it."""
        self._enabled = prepare_directory(CACHE_DIRECTORY) and prepare_directory(self._cache_path)
        with ExitStack() as stack:
            if self._enabled:
                # The lock is optional: it may time out, and a file system may be read-only or lack locks.
                with suppress(OSError, NotImplementedError):
                    stack.enter_context(FileLock(self._get_path("lock"), LOCK_TIMEOUT_SECONDS))
            yield

    def _get_path(self, suffix: str) -> Path:
        return self._cache_path / f"{self._name}.{suffix}"

    def _read_index(self) -> dict[Any, tuple[int, bytes]]:
        return _read_entry(self._get_path("nbi")) or {}

    def _load_overload(self, signature: Any, target_context: Any) -> Any:
        key = self._index_key(signature, target_context.codegen())
        if self._enabled and key in (index := self._read_index()):
            file_number, checksum = index[key]
            if state := _read_entry(self._get_path(f"{file_number}.nbc"), checksum):
                return CompileResult._rebuild(target_context, *state)
        return None

    def _save_overload(self, signature: Any, result: Any) -> None:
        if not self._enabled or result.library.has_dynamic_globals:  # addresses are valid in one process only
            return
        key = self._index_key(signature, result.codegen)
        index = self._read_index()
        file_number = index[key][0] if key in index else len(index)
        try:
            index[key] = file_number, _write_entry(self._get_path(f"{file_number}.nbc"), result._reduce())
            _write_entry(self._get_path("nbi"), index)
        except (OSError, UsageError) as error:
            _warn_unusable(getattr(error, "strerror", "it is not writable"))
