"""Decoding of a recording's video, and encoding of frames as MP4 or GIF."""

import re
from collections.abc import Iterable, Iterator, Mapping
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

from blockstep.errors import UsageError
from blockstep.recordings import logs
from blockstep.recordings.finding import is_recorded_video
from blockstep.recordings.members import DamagedRecordingError, decompress_gzip, iter_tar_members
from blockstep.recordings.reader import MAX_BUFFERED_BYTES, Recording
from blockstep.utils.files import atomic_path, require_replaceable

Frame = NDArray[np.uint8]  # RGB, top row first

MAX_VIDEO_BYTES = 4 * 2**30  # an MP4 is loaded into memory, because its index is at the end
VIDEO_SUFFIXES = (".mp4", ".gif")
_FRAME_COUNT = re.compile(rb"st(?:sz|z2)\0{4}.{4}(.{4})", re.DOTALL)  # in an MP4's sample size box
# x264 options. Many recorded envs encode concurrently, whereas an export is a single large video.
_RECORDING_OPTIONS = {"crf": "18", "preset": "veryfast", "threads": "1"}
_EXPORT_OPTIONS = {"crf": "23", "preset": "ultrafast", "x264-params": "cabac=1:deblock=1"}


def read_frames(recording: Recording) -> Iterator[Frame]:
    """Yield the colour video's frames, from MP4 or bitmaps, in the order of `recording.frame_poses()`."""
    bitmap_archives = sorted(name for name in recording.member_names if name.startswith(logs.BITMAP_PREFIX))
    with recording.catch_damage():
        # Members are stored in arbitrary order, so each bitmap archive needs its own pass.
        for target_name in [logs.VIDEO] if logs.VIDEO in recording.member_names else bitmap_archives:
            for name, size, content in recording.iter_members():
                if name == target_name:
                    yield from (
                        _decode_mp4(size, content) if name == logs.VIDEO else _decode_bitmaps(name, content)
                    )
                    break


class Mp4Writer:
    """An incremental H.264 encoder."""

    def __init__(
        self, file: BinaryIO, frames_per_second: int, options: Mapping[str, str] = _RECORDING_OPTIONS
    ) -> None:
        self._container = av.open(file, "w", format="mp4")
        self._frame_rate = frames_per_second
        self._options = dict(options)
        self._stream: av.VideoStream | None = None

    def add_frame(self, frame: Frame) -> None:
        pixels = np.ascontiguousarray(frame[..., :3])
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:  # H.264 needs even dimensions
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        if self._stream is None:
            height, width = pixels.shape[:2]
            self._stream = self._container.add_stream(
                "libx264", self._frame_rate, self._options, width=width, height=height
            )
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))

    def close(self) -> None:
        if self._stream is not None:
            self._container.mux(self._stream.encode())
        self._container.close()


def validate_video_path(path: Path) -> None:
    """Raise `UsageError` unless a video may be written to `path`."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise UsageError(f"{path} has no video extension. Use .mp4 or .gif.")
    if is_recorded_video(path):
        raise UsageError(f"{path} would be part of an unpacked recording. Choose another name.")
    require_replaceable(path, path.suffix)


def write_video(path: Path, frames: Iterable[Frame], frames_per_second: int) -> None:
    """Write `frames`, which must not be empty, as MP4 or GIF according to the extension of `path`."""
    validate_video_path(path)
    with atomic_path(path) as temporary_path, temporary_path.open("wb") as file:
        if path.suffix.lower() == ".gif":
            _write_gif(file, iter(frames), frames_per_second)
        else:
            writer = Mp4Writer(file, frames_per_second, _EXPORT_OPTIONS)
            for frame in frames:
                writer.add_frame(frame)
            writer.close()


def _write_gif(file: BinaryIO, frames: Iterator[Frame], frames_per_second: int) -> None:
    """Write the changed region of each frame incrementally. `Image.save` would buffer all frames."""
    first_frame = next(frames)
    previous_frame = None
    file.writelines(GifImagePlugin.getheader(Image.fromarray(first_frame).quantize(), info={"loop": 0})[0])
    for frame in chain([first_frame], frames):
        changed_box = None
        if previous_frame is not None:  # an unchanged frame is written as one pixel
            changed_box = Image.fromarray(frame ^ previous_frame).getbbox() or (0, 0, 1, 1)
        patch = Image.fromarray(frame).crop(changed_box).quantize(method=Image.Quantize.FASTOCTREE)
        corner = changed_box[:2] if changed_box else (0, 0)
        file.writelines(
            GifImagePlugin.getdata(
                patch, corner, duration=1000 // frames_per_second, include_color_table=True
            )
        )
        previous_frame = frame
    file.write(b";")  # the GIF trailer


def _decode_mp4(size: int, content: Iterator[bytes]) -> Iterator[Frame]:
    if size > MAX_VIDEO_BYTES:
        raise DamagedRecordingError(f"{logs.VIDEO} is larger than the limit of {MAX_VIDEO_BYTES >> 30} GiB")
    if not size:
        return
    file = BytesIO()
    file.writelines(content)
    file.seek(0)
    # FFmpeg allocates memory for every declared frame before it reads any.
    if any(int.from_bytes(count) > size for count in _FRAME_COUNT.findall(file.getbuffer())):
        raise DamagedRecordingError(f"{logs.VIDEO} declares more frames than its size allows")
    try:
        with av.open(file, "r", format="mp4") as container:
            for frame in container.decode(video=0):
                yield np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
    except (av.FFmpegError, IndexError) as error:
        raise DamagedRecordingError(f"{logs.VIDEO} cannot be decoded") from error


def _decode_bitmaps(archive_name: str, content: Iterator[bytes]) -> Iterator[Frame]:
    chunks = decompress_gzip(content) if archive_name.endswith(".gz") else content
    for name, size, bitmap in iter_tar_members(chunks, frame_suffix=".ppm"):
        if name.endswith(".ppm"):
            if size > MAX_BUFFERED_BYTES:
                raise DamagedRecordingError(
                    f"{name} is larger than the limit of {MAX_BUFFERED_BYTES >> 20} MiB"
                )
            try:
                yield np.asarray(Image.open(BytesIO(b"".join(bitmap)), formats=["PPM"]).convert("RGB"))
            except (OSError, ValueError, Image.DecompressionBombError) as error:
                raise DamagedRecordingError(f"{name} cannot be decoded") from error
