"""Per-client copies of the game. Clients that share a copy overwrite each other's port, worlds and logs."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from blockstep.launch.clients.install import LAUNCH_SCRIPT, Installation

GAME_SUBDIRECTORY = "game/Minecraft"  # next to game/Schemas, which the build reads
# The paths below are relative to the launch script. MineRL only reads its gigabytes of build output, so that
# is symlinked. Malmo writes to its build output at every start, so each copy rebuilds it.
BUILD_OUTPUT_PATHS = ("build", ".gradle", "projects", "run/gradle", "run/caches", "run/wrapper")
EXCLUDED_PATHS = (".git", "saves", "logs", "crash-reports", "run/saves", "run/logs", "run/crash-reports")
VERSION_FILE = "src/main/resources/version.properties"
# Malmo's launch script cannot pass options to Gradle, and a confined Gradle needs --offline.
GRADLE_WRAPPER = '#!/bin/sh\nexec bash "$(dirname "$0")/gradlew.original" $BLOCKSTEP_GRADLE_FLAGS "$@"\n'


def copy_game(installation: Installation, client_directory: Path) -> Path:
    """Copy `installation` to `client_directory/game`, unless that copy is up to date.

    Return the directory of the copied launch script.
    """
    source_directory = installation.directory
    game_directory = client_directory / GAME_SUBDIRECTORY
    copy_root = game_directory.parent
    linked_paths = (*BUILD_OUTPUT_PATHS, "src") if installation.game == "minerl" else ()
    skipped_paths = {
        source_directory / path for path in (*BUILD_OUTPUT_PATHS, *EXCLUDED_PATHS, *linked_paths)
    }
    skipped_paths.add(client_directory.parent)  # --out may be inside the installation
    sources_by_target = {
        game_directory / path.relative_to(source_directory): path
        for path in _iter_files(source_directory, skipped_paths)
    }
    for path in source_directory.glob("../Schemas/*.xsd"):
        sources_by_target[copy_root / "Schemas" / path.name] = path

    fingerprint_path = copy_root / "copied-from"
    fingerprint = _compute_fingerprint(sources_by_target.values())
    if fingerprint_path.is_file() and fingerprint_path.read_text() == fingerprint:
        return game_directory

    if copy_root.exists():
        shutil.rmtree(copy_root)
    (game_directory / "run").mkdir(parents=True)
    for target, source in sources_by_target.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
        target.chmod(target.stat().st_mode | stat.S_IWUSR)  # the installation may be read-only
    for linked_path in linked_paths:
        if (source_directory / linked_path).exists():
            (game_directory / linked_path).symlink_to(source_directory / linked_path)
    # Rewriting the script as text removes the CRLF line endings of a Windows checkout.
    (game_directory / LAUNCH_SCRIPT).write_text(installation.script, encoding="utf-8")
    if installation.runs_gradle:
        _prepare_build(source_directory, game_directory)
    fingerprint_path.write_text(fingerprint)
    return game_directory


def _prepare_build(source_directory: Path, game_directory: Path) -> None:
    wrapper_path = game_directory / "gradlew"
    (game_directory / "gradlew.original").write_text(wrapper_path.read_text("utf-8-sig", "replace"), "utf-8")
    wrapper_path.write_text(GRADLE_WRAPPER)
    wrapper_path.chmod(0o755)
    # CMake generates VERSION_FILE, so a fresh clone does not have it.
    version_path = source_directory.parent / "VERSION"
    properties_path = game_directory / VERSION_FILE
    if version_path.is_file() and not properties_path.exists():
        properties_path.parent.mkdir(parents=True, exist_ok=True)
        properties_path.write_text(f"malmomod.version={version_path.read_text('utf-8-sig').strip()}\n")


def _iter_files(root: Path, skipped_directories: set[Path]) -> Iterator[Path]:
    for parent, directory_names, file_names in os.walk(root):
        directory_names[:] = sorted(
            name for name in directory_names if Path(parent, name) not in skipped_directories
        )
        yield from (path for name in sorted(file_names) if (path := Path(parent, name)).is_file())


def _compute_fingerprint(paths: Iterable[Path]) -> str:
    entries = sorted((str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths)
    return hashlib.sha256(ascii(entries).encode()).hexdigest()
