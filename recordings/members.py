"""A streaming reader for the members of a tar archive or of an unpacked recording.

`tarfile` is not used: header parsing dominates its time on small archives, and it cannot return the data
that precedes a truncation.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from io import FileIO
from itertools import accumulate, chain, count, islice
from pathlib import Path

from isal import isal_zlib

from blockstep.errors import BlockstepError

TAR_BLOCK_BYTES = 512
CHUNK_BYTES = 2**16  # larger buffers are mapped afresh by the allocator, at one page fault per page
MAX_MEMBERS = 100_000
MAX_UNPACKED_BYTES = 64 * 2**30  # per archive
MAX_NAME_BYTES = 2**16  # in one long-name or pax header
MAX_TOTAL_NAME_BYTES = 32 * 2**20  # in all such headers
GZIP_WBITS = 31  # selects the gzip format in zlib

_RECOVERY_CHUNK_BYTES = 64
_MAX_TRAILING_BYTES = 64 * CHUNK_BYTES  # far more than a tar archive's padding
_GZIP_MAGIC = b"\x1f\x8b"
_TAR_HEADER = struct.Struct("100s 24x 12s 20x B 100x 6s 82x 155s 12x")  # name, size, typeflag, magic, prefix
_REGULAR_FILE_TYPES = b"0\0"
_LONG_NAME_TYPE = ord("L")
_PAX_TYPE = ord("x")
_PAX_PATH = re.compile(rb"\n\d+ path=([^\n]*)\n")
_TRUNCATED_MESSAGE = "the archive is truncated"

Member = tuple[str, int, Iterator[bytes]]  # path, size, content


class DamagedRecordingError(BlockstepError):
    """A recording, or a part of one, cannot be read."""


class _CorruptGzipError(DamagedRecordingError):
    pass


def iter_members(path: Path) -> Iterator[Member]:
    """Yield each file in the archive or directory `path`. Its content is valid until the next is yielded."""
    return _iter_directory_members(path) if path.is_dir() else iter_tar_members(_iter_tar_chunks(path))


def iter_tar_members(chunks: Iterator[bytes], frame_suffix: str = "") -> Iterator[Member]:
    """Yield each regular file in the uncompressed tar stream `chunks`.

    A member whose name ends in `frame_suffix` resets the limits, since a video can have any length.
    """
    stream = _TarStream(chunks)
    long_name = b""
    member_count = unpacked_bytes = name_bytes = 0
    while (member_count := member_count + 1) <= MAX_MEMBERS:
        name, size_field, type_flag, magic, prefix = _TAR_HEADER.unpack(stream.read_header())
        if not name[0]:
            stream.skip_trailer()  # verifies gzip's checksum
            return
        size = _parse_size(size_field)
        if (unpacked_bytes := unpacked_bytes + size) > MAX_UNPACKED_BYTES:
            raise DamagedRecordingError(
                f"the unpacked size exceeds the limit of {MAX_UNPACKED_BYTES >> 30} GiB"
            )
        content = stream.read_content(size)
        if type_flag in _REGULAR_FILE_TYPES:
            if prefix[0] and magic == b"ustar\0":
                name = prefix.partition(b"\0")[0] + b"/" + name
            path = (long_name or name).partition(b"\0")[0].decode(errors="replace")
            yield path, size, content
            if frame_suffix and path.endswith(frame_suffix):
                member_count = unpacked_bytes = name_bytes = 0
        long_name = b""
        if type_flag in (_LONG_NAME_TYPE, _PAX_TYPE) and size <= MAX_NAME_BYTES:
            if (name_bytes := name_bytes + size) > MAX_TOTAL_NAME_BYTES:
                raise DamagedRecordingError(
                    f"the member names are longer than the limit of {MAX_TOTAL_NAME_BYTES >> 20} MiB"
                )
            text = b"".join(content)
            long_name = text if type_flag == _LONG_NAME_TYPE else b"".join(_PAX_PATH.findall(b"\n" + text))
        for _ in content:  # skip what the caller did not read
            pass
    raise DamagedRecordingError(f"the archive exceeds the limit of {MAX_MEMBERS:,} files")


def decompress_gzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the decompressed data of `chunks`. On damage, raise after yielding the data that precedes it."""
    decompressor = isal_zlib.decompressobj(GZIP_WBITS)
    try:
        for chunk in chunks:
            while True:
                if decompressor.eof:
                    if not (chunk and _GZIP_MAGIC.startswith(chunk[:2])):
                        return
                    decompressor = isal_zlib.decompressobj(GZIP_WBITS)  # a concatenated gzip stream
                data = decompressor.decompress(chunk, CHUNK_BYTES)
                yield data
                chunk = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
                if not chunk and (decompressor.eof or len(data) < CHUNK_BYTES):
                    break
    except isal_zlib.error as error:  # type: ignore[misc]
        raise _CorruptGzipError("the compressed data is corrupt") from error
    if not decompressor.eof:
        raise DamagedRecordingError(_TRUNCATED_MESSAGE)


class _TarStream:
    """A reader of block-aligned records from an iterator of chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = b""
        self._offset = 0

    def read_header(self) -> bytes:
        if (end := self._offset + TAR_BLOCK_BYTES) > len(self._chunk):
            return b"".join(self._read_across_chunks(TAR_BLOCK_BYTES))
        self._offset = end
        return self._chunk[end - TAR_BLOCK_BYTES : end]

    def read_content(self, size: int) -> Iterator[bytes]:
        """Return an iterator over the next `size` bytes. Exhausting it also skips the block padding."""
        start = self._offset
        if (end := start + size + -size % TAR_BLOCK_BYTES) > len(self._chunk):
            return self._read_across_chunks(size)
        self._offset = end
        return iter([self._chunk[start : start + size]])

    def skip_trailer(self) -> None:
        """Read to the end of the stream, but stop after `_MAX_TRAILING_BYTES`."""
        for skipped_bytes in accumulate(map(len, self._chunks)):
            if skipped_bytes > _MAX_TRAILING_BYTES:
                break

    def _read_across_chunks(self, size: int) -> Iterator[bytes]:
        remaining_bytes = size + -size % TAR_BLOCK_BYTES  # with padding
        while remaining_bytes:
            if self._offset == len(self._chunk):
                if (chunk := next(self._chunks, None)) is None:
                    raise DamagedRecordingError(_TRUNCATED_MESSAGE)
                self._chunk = chunk
                self._offset = 0
            data = self._chunk[self._offset : self._offset + remaining_bytes]
            self._offset += len(data)
            remaining_bytes -= len(data)
            yield data[:size]
            size = max(size - len(data), 0)


def _parse_size(size_field: bytes) -> int:
    try:
        if (size := int(size_field.rstrip(b"\0"), 8)) >= 0:
            return size
    except ValueError:
        if size_field[0] == 0x80:  # sizes of 8 GiB and more are binary
            return int.from_bytes(size_field[1:])
    raise DamagedRecordingError("the file is not a tar archive, or a tar header is corrupt")


def _iter_tar_chunks(path: Path) -> Iterator[bytes]:
    """Yield the content of `path`, decompressed if it is gzip."""
    chunks = _iter_file_chunks(path)
    if not (first_chunk := next(chunks, None)):
        raise DamagedRecordingError("the file is empty, which happens when a Malmo program is killed")
    chunks = chain([first_chunk], chunks)
    if not _GZIP_MAGIC.startswith(first_chunk[:2]):  # a browser may decompress a download but keep its name
        yield from chunks
        return
    chunk_counter = count()
    output_bytes = 0
    try:
        for data in decompress_gzip(chunk for chunk, _ in zip(chunks, chunk_counter, strict=False)):
            output_bytes += len(data)
            yield data
    except _CorruptGzipError:
        yield from _recover_gzip_tail(path, max(next(chunk_counter) - 2, 0), output_bytes)


def _recover_gzip_tail(path: Path, intact_chunk_count: int, skip_bytes: int) -> Iterator[bytes]:
    """Yield the valid output after `skip_bytes` that a failed decompression call discarded, then raise.

    The input after `intact_chunk_count` chunks is fed in small chunks, so the failing call discards little.
    """
    chunks = _iter_file_chunks(path)
    small_chunks = (
        chunk[offset : offset + _RECOVERY_CHUNK_BYTES]
        for chunk in chunks
        for offset in range(0, len(chunk), _RECOVERY_CHUNK_BYTES)
    )
    for data in decompress_gzip(chain(islice(chunks, intact_chunk_count), small_chunks)):
        yield data[skip_bytes:]
        skip_bytes = max(skip_bytes - len(data), 0)


def _iter_file_chunks(path: Path) -> Iterator[bytes]:
    with FileIO(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _iter_directory_members(directory: Path) -> Iterator[Member]:
    for subdirectory in ("", "video_frames"):
        for path in sorted((directory / subdirectory).glob("*")):
            if path.is_file():
                name = path.relative_to(directory).as_posix()
                yield f"./{name}", path.stat().st_size, _iter_file_chunks(path)
