"""A write-ahead log for a running episode, from which it can be recovered if its process is killed."""

import fcntl
import os
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgpack

from blockstep.recordings import logs

FILE_SUFFIX = ".v1.draft"

LogRecord = dict[str, bytes]  # the bytes appended to each archive member, by member name


class WriteAheadLog:
    """A hidden file of msgpack records: the provenance, then one record per client step.

    An exclusive lock marks the file as in use. The operating system releases it when the process exits.
    """

    def __init__(self, directory: Path, provenance: bytes) -> None:
        self._path = directory / f".{uuid.uuid4()}{FILE_SUFFIX}"
        self._file = self._path.open("xb")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._written_chunk_counts = Counter[str]()
        self._write_record({logs.PROVENANCE: provenance})

    def append_changes(self, members: Mapping[str, list[bytes]]) -> None:
        """Log the chunks added to `members` since the last call. Omit video: a partial MP4 is unusable."""
        record = {
            name: b"".join(chunks[self._written_chunk_counts[name] :]) for name, chunks in members.items()
        }
        record.pop(logs.FRAME_INFO, None)
        self._write_record(record)
        self._written_chunk_counts = Counter({name: len(chunks) for name, chunks in members.items()})

    def delete_file(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()

    def _write_record(self, record: LogRecord) -> None:
        self._file.write(msgpack.packb(record))
        self._file.flush()


def iter_orphaned_logs(directory: Path) -> Iterator[list[LogRecord]]:
    """Yield the complete records of each unlocked log in `directory`, and delete the log afterwards."""
    for path in directory.glob(f".*{FILE_SUFFIX}"):
        with suppress(FileNotFoundError, PermissionError, BlockingIOError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink:  # 0 if another process has just recovered it
                yield list(_iter_records(msgpack.Unpacker(file)))
                path.unlink()


def _iter_records(unpacker: msgpack.Unpacker) -> Iterator[LogRecord]:
    with suppress(ValueError):  # a power failure can leave arbitrary bytes at the end
        for record in unpacker:
            if not isinstance(record, dict):
                return
            yield record
