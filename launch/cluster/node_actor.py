"""The node's side of a RayProcess: a child process, and a temporary directory whose files are sent back."""

import os
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from blockstep.errors import BlockstepError
from blockstep.processes.child import ChildProcess
from blockstep.recordings.episode_recorder import recover_episodes

FileContents = dict[str, bytes]  # by relative path


class RemoteCall(NamedTuple):
    """The call `function(directory, *arguments)`, where `directory` initially contains `files`."""

    function: Callable[..., None]
    arguments: tuple[Any, ...]
    files: FileContents
    keeps_files: bool  # if False, each file is deleted once it has been sent


class ActorStatus(NamedTuple):
    is_running: bool
    failure: BlockstepError | None
    files: FileContents  # those that are new or modified, oldest first


class NodeActor:
    """A Ray actor. It runs `call` in a child process, so that signals work as they do without Ray."""

    def __init__(self, call: RemoteCall, environment: Mapping[str, str]) -> None:
        os.environ.update(environment)
        self._temporary_directory = TemporaryDirectory(prefix="blockstep-", ignore_cleanup_errors=True)
        self._directory = Path(self._temporary_directory.name)
        self._keeps_files = call.keeps_files
        for name, content in call.files.items():
            path = self._directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        self._sent_versions = _get_file_versions(self._directory)
        self._child = ChildProcess(call.function, self._directory, *call.arguments)

    def get_status(self) -> ActorStatus:
        if self._child.is_running:  # checked before the files are read, so that the last status misses none
            return ActorStatus(True, None, self._read_modified_files())
        recover_episodes(self._directory)  # the episode that a killed bridge was recording
        files = self._read_modified_files()
        self._temporary_directory.cleanup()
        failure = self._child.get_failure()
        return ActorStatus(False, failure and type(failure)(f"On {socket.gethostname()}: {failure}"), files)

    def terminate(self) -> None:
        self._child.terminate()

    def _read_modified_files(self) -> FileContents:
        versions = _get_file_versions(self._directory)
        files = {}
        for path in sorted(versions, key=versions.__getitem__):
            if versions[path] != self._sent_versions.get(path):
                with suppress(FileNotFoundError):
                    files[path.relative_to(self._directory).as_posix()] = path.read_bytes()
                if not self._keeps_files:
                    path.unlink()
        self._sent_versions = versions
        return files


def _get_file_versions(directory: Path) -> dict[Path, tuple[int, int]]:
    """Return each file's modification time and size. Skip hidden files, which are still being written."""
    versions = {}
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            with suppress(FileNotFoundError):
                stat = path.stat()
                versions[path] = stat.st_mtime_ns, stat.st_size
    return versions
