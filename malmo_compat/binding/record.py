"""MissionRecordSpec, and the recorder that writes a mission's archive as it specifies."""

import os
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from io import BytesIO
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any, NamedTuple, overload

import numpy as np
from isal import igzip
from numpy.typing import NDArray
from PIL import Image

from blockstep.bridge.drivers.malmo.video import VIDEO_STREAMS, VideoFrame
from blockstep.malmo_compat.binding.enums import BindingError, FrameType
from blockstep.malmo_compat.binding.environment import get_script_context
from blockstep.malmo_compat.binding.log import print_notice_once
from blockstep.malmo_compat.binding.mission_spec import MissionSpec, get_frame_producers
from blockstep.recordings import logs
from blockstep.recordings.members import TAR_BLOCK_BYTES
from blockstep.recordings.metadata import ENGINE_COMMENT
from blockstep.recordings.writer import ArchiveWriter, create_tar_member, format_frame_info
from blockstep.utils.files import atomic_path

# A depth video encodes distance as a repeating hue that fades to black.
DEPTH_HUE_PERIOD_BLOCKS = 6
DEPTH_FADE_BLOCKS = 200

_PRODUCER_TYPES = {FrameType[stream.frame_type]: producer for producer, stream in VIDEO_STREAMS.items()}


class _MemberNames(NamedTuple):
    """The names of one frame type's members in the archive."""

    video: str
    frame_info: str
    bitmap_directory: str


_MEMBER_NAMES = {
    FrameType.VIDEO: _MemberNames(logs.VIDEO, logs.FRAME_INFO, logs.BITMAP_DIRECTORY),
    FrameType.DEPTH_MAP: _MemberNames("depth_video.mp4", "depth_frame_info.txt", "depth_frames"),
    FrameType.LUMINANCE: _MemberNames("luminance_video.mp4", "luminance_frame_info.txt", "luminance_frames"),
    FrameType.COLOUR_MAP: _MemberNames("colourmap_video.mp4", "colour_map_info.txt", "colour_map_frames"),
}


@dataclass
class _FrameRecording:
    """The settings and progress of one frame type's recording."""

    frames_per_second: int = 0  # 0 records bitmaps instead of a video
    bit_rate: int = 0  # only displayed: the encoder uses constant quality
    drops_frames: bool = False  # whether to skip frames that arrive faster than `frames_per_second`
    next_frame_time: datetime = datetime.min
    bitmap_count: int = 0
    is_explicit: bool = True  # whether the script named this frame type

    def __str__(self) -> str:
        return (
            f"mp4 (bitrate: {self.bit_rate}, fps: {self.frames_per_second})"
            if self.frames_per_second
            else "bitmaps"
        )


class MissionRecordSpec:
    """What to record. Nothing is recorded without a destination and at least one `record*` call."""

    def __init__(self, destination: str | os.PathLike[str] | None = None) -> None:
        self._destination: Path | None = None
        self._log_names: set[str] = set()
        self._frame_recordings: dict[FrameType, _FrameRecording] = {}
        if destination is not None:
            self.setDestination(destination)

    def setDestination(self, destination: str | os.PathLike[str]) -> None:
        """Set the archive's path. An existing file is replaced only when the new archive is complete."""
        path = Path(destination).resolve()
        try:
            path.open("ab").close()
        except OSError as error:
            raise BindingError(f"Cannot record to {path} ({error.strerror}). Choose another path.") from None
        self._destination = path

    def recordObservations(self) -> None:
        self._log_names.add(logs.OBSERVATIONS)

    def recordRewards(self) -> None:
        self._log_names.add(logs.REWARDS)

    def recordCommands(self) -> None:
        self._log_names.add(logs.COMMANDS)

    @overload
    def recordMP4(self, frames_per_second: int, bit_rate: int, /) -> None: ...

    @overload
    def recordMP4(
        self, frame_type: FrameType, frames_per_second: int, bit_rate: int, drops_frames: bool, /
    ) -> None: ...

    def recordMP4(self, *args: Any) -> None:
        if len(args) == 2:
            for frame_type in FrameType:
                self.recordMP4(frame_type, args[0], args[1], True)
                self._frame_recordings[frame_type].is_explicit = False
            return
        frame_type, frames_per_second, bit_rate, drops_frames = args
        if frames_per_second < 1:
            raise BindingError(f"frames_per_second must be at least 1, got {frames_per_second}.")
        self._frame_recordings[FrameType(frame_type)] = _FrameRecording(
            int(frames_per_second), bit_rate, drops_frames
        )

    def recordBitmaps(self, kind: FrameType) -> None:
        self._frame_recordings[FrameType(kind)] = _FrameRecording()

    def __str__(self) -> str:
        names = (logs.OBSERVATIONS, logs.REWARDS, logs.COMMANDS)
        lines = [f"  -{Path(name).stem}" for name in names if name in self._log_names]
        lines += [
            f"  -{frame_type.label}: {self._frame_recordings[frame_type]}"
            for frame_type in sorted(self._frame_recordings)
        ]
        lines += [f" to: {self._destination}"] if self._destination else []
        return "\n".join(["MissionRecordSpec: ", *lines])


class MissionRecord:
    """Receives all of a mission's messages, and archives those that `spec` selects."""

    def __init__(self, spec: MissionRecordSpec) -> None:
        self._destination = spec._destination if spec._log_names or spec._frame_recordings else None
        self._log_names = set(spec._log_names) if self._destination else set()
        self._frame_recordings = {
            frame_type: replace(recording)
            for frame_type, recording in spec._frame_recordings.items()
            if self._destination
        }
        self._archive = ArchiveWriter("")  # the MissionInit is added once a client has accepted it
        self._temporary_directory: Path | None = None
        for name in self._log_names:
            self._archive.add_content(name)

    def get_temporary_directory(self) -> str:
        """Return a directory whose files are added to the archive, or "" if nothing is recorded."""
        if self._destination and not self._temporary_directory:
            self._temporary_directory = Path(
                mkdtemp(prefix="mission_record_", dir=os.environ.get("MALMO_TEMP_PATH"))
            )
        return str(self._temporary_directory or "")

    def add_document(self, name: str, xml: str) -> None:
        if name == logs.MISSION_INIT and not get_script_context().clients:
            xml += ENGINE_COMMENT
        self._archive.add_content(name, xml.encode())

    def add_log_line(self, name: str, time: datetime, text: str) -> None:
        if name in self._log_names:
            self._archive.add_log_line(name, time, text.encode(errors="replace"))

    def needs_frame(self, frame_type: FrameType, time: datetime) -> bool:
        return (
            frame_type in self._frame_recordings
            and time >= self._frame_recordings[frame_type].next_frame_time
        )

    def add_frame(self, frame_type: FrameType, time: datetime, frame: VideoFrame) -> None:
        if not self.needs_frame(frame_type, time):
            return
        recording = self._frame_recordings[frame_type]
        names = _MEMBER_NAMES[frame_type]
        pose = logs.RecordedPose(*frame.pose)
        if recording.frames_per_second:
            self._archive.add_frame(
                time,
                _convert_to_rgb(frame.pixels),
                pose,
                names.video,
                names.frame_info,
                recording.frames_per_second,
            )
            if recording.drops_frames:
                recording.next_frame_time = time + timedelta(seconds=1) / recording.frames_per_second
            return
        for suffix, content in _encode_bitmaps(frame.pixels).items():
            self._append_to_bitmap_archive(
                names, create_tar_member(f"frame_{recording.bitmap_count:06}{suffix}", content)
            )
        recording.bitmap_count += 1
        self._archive.add_log_line(
            f"{names.bitmap_directory}/{names.frame_info}",
            time,
            format_frame_info(recording.bitmap_count, pose),
        )

    def save(self) -> None:
        """Write the archive. Later calls do nothing."""
        destination, self._destination = self._destination, None
        if not destination:
            return
        for frame_type, recording in self._frame_recordings.items():
            if recording.bitmap_count:
                names = _MEMBER_NAMES[frame_type]
                self._append_to_bitmap_archive(names, bytes(2 * TAR_BLOCK_BYTES))  # ends the tar file
                self._archive.add_content(
                    f"{names.bitmap_directory}/{names.frame_info}",
                    b"# EOF - frames written: %d\n" % recording.bitmap_count,
                )
        if self._temporary_directory:
            for path in filter(Path.is_file, self._temporary_directory.rglob("*")):
                self._archive.add_content(
                    path.relative_to(self._temporary_directory).as_posix(), path.read_bytes()
                )
        with atomic_path(destination) as temporary_path:
            temporary_path.write_bytes(self._archive.build_archive())
        if self._temporary_directory:
            rmtree(self._temporary_directory)

    def _append_to_bitmap_archive(self, names: _MemberNames, chunk: bytes) -> None:
        """Append `chunk` as a gzip stream of its own, so that no frame is held uncompressed."""
        self._archive.add_content(f"{names.bitmap_directory}/bmps_000000.tar.gz", igzip.compress(chunk))


def warn_of_missing_producers(record: MissionRecordSpec, spec: MissionSpec, role: int) -> None:
    """Print a notice for each frame type that `record` requests and that `role` has no producer for."""
    if not (record._destination and record._frame_recordings):
        return
    present_types = {type(producer) for producer in get_frame_producers(spec, role)}
    for frame_type, recording in record._frame_recordings.items():
        # recordMP4(frames_per_second, bit_rate) names no frame type, so any producer satisfies it.
        is_expected = recording.is_explicit or (frame_type == FrameType.VIDEO and not present_types)
        producer_type = _PRODUCER_TYPES[frame_type]
        if is_expected and producer_type not in present_types:
            method = "recordMP4" if recording.frames_per_second else "recordBitmaps"
            print_notice_once(
                f"{method} will record no {frame_type.name} frames, because the mission has no "
                f"{producer_type.tag}. Add one to the AgentHandlers of role {role}."
            )


def _convert_to_rgb(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the image that Malmo encodes in a video. For RGB plus depth, that is the depth channel."""
    if pixels.dtype.kind == "f":
        blocks = pixels[..., 0]
        hue = blocks / DEPTH_HUE_PERIOD_BLOCKS % 1
        value = np.clip(1 - blocks / DEPTH_FADE_BLOCKS, 0, 1)
        bands = [Image.fromarray((255 * band).astype(np.uint8)) for band in (hue, np.ones_like(hue), value)]
        return np.asarray(Image.merge("HSV", bands).convert("RGB"))
    return pixels if pixels.shape[2] == 3 else pixels[..., -1:].repeat(3, axis=2)


def _encode_bitmaps(pixels: NDArray[Any]) -> dict[str, bytes]:
    """Return the contents of a frame's bitmap files, by file suffix."""
    if pixels.dtype.kind == "f":
        np.save(file := BytesIO(), pixels[..., 0])
        return {".npy": file.getvalue()}
    height, width, channels = pixels.shape
    dimensions = b"\n%d %d\n255\n" % (width, height)
    files = {}
    if channels != 3:  # luminance, or the depth that follows RGB
        files[".pgm"] = b"P5" + dimensions + pixels[..., -1].tobytes()
    if channels >= 3:
        files[".ppm"] = b"P6" + dimensions + pixels[..., :3].tobytes()
    return files
