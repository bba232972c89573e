"""A writer for archives in Malmo's format."""

import os
import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime
from io import BytesIO
from pathlib import Path
from tarfile import USTAR_FORMAT, TarInfo
from time import time as now
from typing import TYPE_CHECKING, Any

import orjson
from isal import isal_zlib

from blockstep.mission_xml.messages import format_rewards
from blockstep.recordings import logs
from blockstep.recordings.logs import RecordedPose, Rewards
from blockstep.recordings.members import CHUNK_BYTES, GZIP_WBITS, TAR_BLOCK_BYTES

if TYPE_CHECKING:
    from blockstep.recordings.video import Frame, Mp4Writer

FRAME_RATE = 20  # frames per second, which is one per tick


class ArchiveWriter:
    """Collects one mission's messages in memory, and packs them as a .tgz. All times are in UTC."""

    def __init__(self, mission_init: str) -> None:
        self.members: dict[str, list[bytes]] = {logs.MISSION_INIT: [mission_init.encode()]}
        self._videos: dict[str, tuple[BytesIO, Mp4Writer]] = {}

    def add_content(self, name: str, content: bytes = b"") -> None:
        """Append `content` to the member `name`, creating the member even if `content` is empty."""
        self.members.setdefault(name, []).append(content)

    def add_log_line(self, name: str, time: datetime, message: bytes) -> None:
        self.add_content(name, b"%b %b\n" % (logs.format_timestamp(time), message))

    def add_command(self, time: datetime, text: str) -> None:
        self.add_log_line(logs.COMMANDS, time, text.encode())

    def add_observation(self, time: datetime, observation: Mapping[str, Any]) -> None:
        self.add_log_line(
            logs.OBSERVATIONS, time, orjson.dumps(dict(observation), option=orjson.OPT_SERIALIZE_NUMPY)
        )

    def add_reward(self, time: datetime, rewards: Rewards) -> None:
        """Log `rewards` at full precision. Malmo's rounding of a final reward would change the sum."""
        self.add_log_line(logs.REWARDS, time, format_rewards(rewards).encode())

    def add_frame(
        self,
        time: datetime,
        frame: "Frame",
        pose: RecordedPose | None,
        video_name: str = logs.VIDEO,
        index_name: str = logs.FRAME_INFO,
        frames_per_second: int = FRAME_RATE,
    ) -> None:
        """Encode `frame` into the member `video_name`, and log its time and `pose` in `index_name`."""
        if video_name not in self._videos:
            # Imported here because it is slow, and most recordings have no video.
            from blockstep.recordings.video import Mp4Writer

            self._videos[video_name] = (mp4 := BytesIO()), Mp4Writer(mp4, frames_per_second)
            self.add_content(index_name, b"width=%d\nheight=%d\n" % (frame.shape[1], frame.shape[0]))
        self._videos[video_name][1].add_frame(frame)
        self.add_log_line(index_name, time, format_frame_info(len(self.members[index_name]), pose))

    def build_archive(self) -> bytes:
        """Finish the videos, and return the content of the .tgz file."""
        while self._videos:
            name, (mp4, encoder) = self._videos.popitem()
            encoder.close()
            self.add_content(name, mp4.getvalue())
        top_directory = uuid.uuid4()
        contents = {name: b"".join(chunks) for name, chunks in self.members.items()}
        # Smallest first, so that a truncated copy retains as many members as possible.
        names = sorted(contents, key=lambda name: len(contents[name]))
        compressor = isal_zlib.compressobj(wbits=GZIP_WBITS)
        output = BytesIO()
        for name in names:
            for part in _create_tar_parts(f"{top_directory}/{name}", contents[name]):
                for offset in range(0, len(part), CHUNK_BYTES):  # avoids a full copy of a long video
                    output.write(compressor.compress(part[offset : offset + CHUNK_BYTES]))
        output.write(compressor.compress(bytes(2 * TAR_BLOCK_BYTES)) + compressor.flush())
        return output.getvalue()


def format_frame_info(number: int, pose: RecordedPose | None) -> bytes:
    """Return the message for frame `number` in a frame index."""
    pose_text = " xyzyp: " + " ".join(str(value or 0) for value in pose) if pose else ""
    return f"frame_{number:06}{pose_text}".encode()


def create_tar_member(name: str, content: bytes) -> bytes:
    """Return the header, the content and the padding of one tar member."""
    return b"".join(_create_tar_parts(name, content))


def _create_tar_parts(name: str, content: bytes) -> tuple[bytes, bytes, bytes]:
    header = TarInfo(name)
    header.size = len(content)
    header.mtime = int(now())
    return header.tobuf(USTAR_FORMAT), content, bytes(-len(content) % TAR_BLOCK_BYTES)


def save_without_overwriting(content: bytes, paths: Iterable[Path]) -> Path:
    """Write `content` atomically to the first of `paths` that does not exist, and return that path."""
    for path in paths:
        if os.path.lexists(path):
            continue
        temporary_path = path.with_name(f".{uuid.uuid4()}.part")
        try:
            temporary_path.write_bytes(content)
            try:
                os.link(temporary_path, path)  # unlike a rename, this fails if `path` exists
            except FileExistsError:
                continue
            except OSError:
                temporary_path.rename(path)  # the file system has no hard links
            return path
        finally:
            temporary_path.unlink(missing_ok=True)
    raise FileExistsError(f"{path} already exists. Choose another name.")
