"""The kernel cache under corruption, write failures and foreign files. An import simulates a new process."""

import errno
import importlib.util
import os
import pickle
import resource
import shutil
import sys
from pathlib import Path

import pytest
from numba.core.codegen import JITCPUCodegen

from blockstep.engine.jit import cache

SOURCE = """
from blockstep.engine.jit.decorators import kernel

@kernel(_nrt=False)
def double(value):
    return 2 * value

@kernel(_nrt=False)
def triple(value):
    return 3 * value
"""
OTHER_UID = 54321
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHE_DIRECTORY", tmp_path / "cache")
    cache._warn_unusable.cache_clear()
    return tmp_path / "cache"


@pytest.fixture
def count_compilations(tmp_path, monkeypatch, cache_directory):
    def count_compilations(checkout="checkout"):
        path = tmp_path / checkout / "cached_kernels.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(SOURCE)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        assert (module.double(4), module.double(0.25), module.triple(4)) == (8, 0.5, 12)
        return len(module.double.stats.cache_misses) + len(module.triple.stats.cache_misses)

    return count_compilations


@pytest.fixture
def unpickled_payloads(monkeypatch):
    """The list of every payload passed to `pickle.loads`."""
    payloads = []
    loads = pickle.loads
    monkeypatch.setattr(pickle, "loads", lambda payload: payloads.append(payload) or loads(payload))
    return payloads


CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[:100] + bytes(100) + data[200:],
    "bit_flipped": lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:],
}


@pytest.mark.parametrize("suffix", ["nbi", "0.nbc"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_file_is_rebuilt_and_never_unpickled(
    count_compilations, cache_directory, unpickled_payloads, corruption, suffix
):
    assert count_compilations() == 3
    [path] = cache_directory.rglob(f"*triple*.{suffix}")
    path.write_bytes(corrupted := CORRUPTIONS[corruption](path.read_bytes()))
    assert [count_compilations(), count_compilations()] == [1, 0]
    assert corrupted[32:] not in unpickled_payloads


@pytest.mark.parametrize("pattern", ["*.nbi", "*.0.nbc", "*double*.nbc"])
def test_swapped_files_are_rebuilt(count_compilations, cache_directory, pattern):
    count_compilations()
    first, second = cache_directory.rglob(pattern)
    contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(contents)
    assert count_compilations() >= 2
    assert count_compilations() == 0


def test_entry_is_independent_of_checkout_path_and_mtime(count_compilations, cache_directory):
    assert count_compilations() == 3
    for path in cache_directory.rglob("*"):
        os.utime(path, (0, 0))
    assert count_compilations(checkout="second_checkout") == 0


def test_cpu_and_toolchain_are_part_of_the_key(count_compilations, monkeypatch):
    count_compilations()
    monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda self: ("another", "cpu", ""))
    assert count_compilations() == 3
    monkeypatch.setattr(cache, "_TOOLCHAIN", ("another version",))
    assert count_compilations(checkout="second_checkout") == 3


@pytest.mark.parametrize(
    ("statement", "edited_path", "is_dependency"),
    [
        ("from blockstep.rules.sizes import SIZE", "rules/sizes.py", True),
        ("import blockstep.rules.sizes", "rules/sizes.py", True),
        ("from blockstep.rules import sizes", "rules/sizes.py", True),
        ("from blockstep.rules import speeds, sizes as renamed", "rules/sizes.py", True),
        ("from blockstep.rules import (\n    speeds,  # (blocks)\n    sizes,\n)", "rules/sizes.py", True),
        ("from blockstep.rules import CONSTANT", "rules/__init__.py", True),
        ("from blockstep.rules.tables.mobs import SIZE", "rules/tables/mobs.py", True),
        ("from blockstep.rules import tables", "rules/tables/__init__.py", True),
        ("from blockstep import rules", "rules/tables/mobs.py", True),
        ("def load():\n    from blockstep.rules import sizes", "rules/sizes.py", True),
        ("from blockstep.rules.speeds import SIZE", "rules/tables/mobs.py", True),  # a transitive import
        ("from blockstep.rules import sizes", "rules/speeds.py", False),
        ("import blockstep_extras.rules.sizes\nimport blockstep.absent", "rules/sizes.py", False),
    ],
)
def test_key_follows_absolute_imports(tmp_path, monkeypatch, statement, edited_path, is_dependency):
    sources = {
        "importer.py": statement,
        "rules/__init__.py": "",
        "rules/sizes.py": "",
        "rules/speeds.py": "from blockstep.rules.tables import mobs",
        "rules/tables/__init__.py": "",
        "rules/tables/mobs.py": "",
    }

    def compute_key(package_directory, edit):
        (package_directory / "rules/tables").mkdir(parents=True)
        for path, source in sources.items():
            (package_directory / path).write_text(source + edit if path == edited_path else source)
        monkeypatch.setattr(cache, "_PACKAGE_DIRECTORY", package_directory)
        return cache._compute_source_key(package_directory / "importer.py")

    original_key = compute_key(tmp_path / "original", "")
    assert compute_key(tmp_path / "copy", "") == original_key
    assert (compute_key(tmp_path / "edited", "\nSIZE = 2") != original_key) == is_dependency


def test_write_failure_midway_leaves_no_partial_file(count_compilations, cache_directory, caplog):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        write_bytes = Path.write_bytes

        def write_with_size_limit(path, data):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
            try:
                write_bytes(path, data)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

        patch.setattr(Path, "write_bytes", write_with_size_limit)
        assert count_compilations() == 3
    assert caplog.text.count("cannot be cached") == 1
    assert {path.suffix for path in cache_directory.glob("*/*")} <= {".lock"}
    assert [count_compilations(), count_compilations()] == [3, 0]


@pytest.mark.parametrize("error_number", [errno.EROFS, errno.ENOSPC, errno.EACCES])
def test_unwritable_cache_is_still_read(count_compilations, cache_directory, monkeypatch, error_number):
    count_compilations()
    next(cache_directory.rglob("*triple*.nbc")).unlink()
    open_descriptor = os.open

    def open_read_only(path, flags, *arguments, **options):
        if flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(error_number, os.strerror(error_number))
        return open_descriptor(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", open_read_only)
    assert [count_compilations(), count_compilations()] == [1, 1]


def test_file_in_place_of_a_directory_is_bypassed(count_compilations, cache_directory):
    count_compilations()
    [directory] = cache_directory.iterdir()
    shutil.rmtree(directory)
    directory.touch()
    assert count_compilations() == 3


def test_entries_are_not_writable_by_others_under_any_umask(count_compilations, cache_directory):
    previous_umask = os.umask(0)
    try:
        cache_directory.mkdir()
        assert [count_compilations(), count_compilations()] == [3, 0]
    finally:
        os.umask(previous_umask)
    paths = [cache_directory, *cache_directory.iterdir(), *cache_directory.rglob("*.nb?")]
    assert not any(path.stat().st_mode & 0o022 for path in paths)
    next(cache_directory.rglob("*triple*.nbc")).chmod(0o666)
    assert count_compilations() == 1


@requires_root
@pytest.mark.parametrize("pattern", ["cache", "cache/*", "cache/*/*.nbi", "cache/*/*.nbc"])
def test_path_owned_by_another_user_is_not_loaded(count_compilations, tmp_path, pattern):
    count_compilations()
    for path in tmp_path.glob(pattern):
        os.chown(path, OTHER_UID, -1)
    assert count_compilations() == 3
