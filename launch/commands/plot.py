"""`blockstep plot`: plot learning curves or a mini-map."""

from collections import deque
from itertools import chain, count
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from blockstep.errors import UsageError
from blockstep.launch.parameters import JsonFlag, PositiveIntOption
from blockstep.launch.ui.output import print_error, print_result
from blockstep.recordings.finding import find_recordings, is_single_recording
from blockstep.recordings.reader import Recording
from blockstep.recordings.writer import save_without_overwriting
from blockstep.utils.files import atomic_path, require_replaceable

CHART_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
ANIMATION_SUFFIXES = (".gif", ".mp4")
MINIMAP_SUFFIXES = (".png", ".jpg", ".jpeg", *ANIMATION_SUFFIXES)
FRAMES_PER_SECOND = 10


def main(
    *paths: Annotated[Path, Parameter(required=True)],
    out: Annotated[Path | None, Parameter(alias="-o")] = None,
    minimap: bool = False,
    window: PositiveIntOption | None = None,
    every: PositiveIntOption = 1,
    json: JsonFlag = False,
) -> int:
    """Plot learning curves, or one episode's mini-map.

    Parameters
    ----------
    paths:
        Run directories, CSV files or directories of recordings, with one curve per path.
        A single recording is plotted as a mini-map.
    out:
        The output file: .png, .jpg, .svg or .pdf for curves, and .png, .jpg, .gif or .mp4 for a mini-map.
    minimap:
        Plot the mini-map of the last recording.
    window:
        The window size of the rolling mean. The default grows with the number of points.
    every:
        Keep only the episodes whose iteration number is a multiple of this value.
    """
    find_recordings(*paths)  # raises UsageError if a path does not exist
    suffix = out.suffix.lower() if out else ".png"
    is_single = len(paths) == 1 and is_single_recording(paths[0])
    minimap = minimap or is_single or suffix in ANIMATION_SUFFIXES
    allowed_suffixes = MINIMAP_SUFFIXES if minimap else CHART_SUFFIXES
    if suffix not in allowed_suffixes:
        raise UsageError(f"{out} has an unsupported extension. Use one of {', '.join(allowed_suffixes)}.")
    if out:
        require_replaceable(out, suffix)
    if minimap:
        result, error_messages = _plot_minimap(paths, out, suffix)
    else:
        result, error_messages = _plot_curves(paths, out, suffix, window, every)
    for message in error_messages:
        print_error(message)
    if json:
        print_result(result, as_json=True)
    else:
        print(result["file"])
    return 1 if error_messages else 0


def _plot_curves(
    paths: tuple[Path, ...], out: Path | None, suffix: str, window: int | None, every: int
) -> tuple[dict[str, object], list[str]]:
    from blockstep.recordings.plots.chart import draw_chart
    from blockstep.recordings.plots.curves import CurveCollection

    curves = CurveCollection(every)
    if single_recordings := set(filter(is_single_recording, paths)):
        curves.add_recordings("recordings", find_recordings(*single_recordings))
    for path in paths:
        if path not in single_recordings:
            curves.add_path(path)
    file = _save_image(draw_chart(curves.curves, suffix, window), out, "curves")
    result: dict[str, object] = {"file": str(file), "runs": [curve.get_summary() for curve in curves.curves]}
    return result, curves.error_messages


def _plot_minimap(
    paths: tuple[Path, ...], out: Path | None, suffix: str
) -> tuple[dict[str, object], list[str]]:
    last_paths = deque(find_recordings(*paths), maxlen=1)
    if not last_paths or not is_single_recording(last_paths[0]):
        raise UsageError("A mini-map needs a recording. Create one with `run --record`.")
    from blockstep.recordings.plots.images import draw_animation, draw_image
    from blockstep.recordings.video import write_video

    recording = Recording(last_paths[0])
    if out and suffix in ANIMATION_SUFFIXES:
        write_video(out, draw_animation(recording), FRAMES_PER_SECOND)
    else:
        out = _save_image(draw_image(recording, suffix), out, "minimap")
    error_messages = [recording.error_message] if recording.problems else []
    return {"file": str(out), "recording": str(recording.path)}, error_messages


def _save_image(image_bytes: bytes, out: Path | None, stem: str) -> Path:
    """Write `image_bytes` to `out`, or to the first unused name of `stem.png`, `stem.2.png`, etc."""
    if out is None:
        stems = chain([stem], (f"{stem}.{number}" for number in count(2)))
        return save_without_overwriting(image_bytes, (Path(f"{stem}.png") for stem in stems))
    with atomic_path(out) as temporary_path:
        temporary_path.write_bytes(image_bytes)
    return out
