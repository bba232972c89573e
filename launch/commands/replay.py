"""`blockstep replay`: replay recordings, and compare the results with the recorded ones."""

import sys
from collections import deque
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from blockstep.bridge.clients import EMBEDDED
from blockstep.engine.version import ENGINE_VERSION
from blockstep.errors import BlockstepError, UsageError
from blockstep.launch.parameters import JsonFlag
from blockstep.launch.ui.output import print_error, print_result
from blockstep.recordings.finding import find_recordings
from blockstep.recordings.plots.images import create_recording_minimap, draw_recorded_video
from blockstep.recordings.plots.minimap import render_video
from blockstep.recordings.plots.replay_frames import RecordingTimeline
from blockstep.recordings.reader import Recording
from blockstep.recordings.reconstruction import NotReproducibleError
from blockstep.recordings.video import Frame, validate_video_path, write_video
from blockstep.replay.player import TICKS_PER_SECOND, Replay, open_replay

_MAX_PRINTED_WAYPOINTS = 8
_MATCH_MESSAGES = {
    "exact": "It matches exactly.",
    "tolerant": "It matches within the tolerance for continuous missions.",
    "none": "The recording has no position or reward to compare.",
}


def main(
    *paths: Annotated[Path, Parameter(required=True)],
    verify: bool = False,
    video: Path | None = None,
    client: str = EMBEDDED,
    json: JsonFlag = False,
) -> int:
    """Rebuild each recording's mission, and replay its commands.

    Parameters
    ----------
    paths:
        Recordings, or directories of recordings.
    verify:
        Exit with status 1 unless the replayed positions and rewards match the recorded ones.
    video:
        Write a video of the agent's view and the mini-map to this .mp4 or .gif file.
    client:
        The client: embedded, malmo://HOST:PORT or minerl://HOST:PORT.
    """
    recording_paths = list(find_recordings(*paths))
    if not recording_paths:
        raise UsageError(f"There is no recording in {paths[0]}. Create one with `run --record`.")
    if video:
        validate_video_path(video)
        if len(recording_paths) > 1:
            raise UsageError(f"--video needs exactly one recording, got {len(recording_paths):,}.")
    results = []
    for path in recording_paths:
        results.append(result := _process_recording(Recording(path), client, video))
        if not json:
            print(f"{path}: {result['summary']}", flush=True)
    match_flags = [result["matches"] for result in results]
    other_version_count = sum(result["rules_differ"] for result in results)
    if json:
        # Prefer a mismatch under the same engine version, because only that indicates an invalid recording.
        representative = min(
            results, key=lambda result: (result["matches"] is not False, result["rules_differ"])
        )
        matches = False if False in match_flags else (None if None in match_flags else True)
        counts = {
            "recordings": len(recording_paths),
            "matching": match_flags.count(True),
            "other_rules": other_version_count,
        }
        print_result(representative | {"matches": matches} | counts, as_json=True)
    elif len(recording_paths) > 1:
        version_note = (
            f" Of the rest, {other_version_count:,} used another engine version."
            if other_version_count
            else ""
        )
        print(f"{match_flags.count(True):,} of {len(recording_paths):,} recordings match.{version_note}")
    return int(any(result["damaged"] for result in results) or (verify and not all(match_flags)))


def _process_recording(recording: Recording, client: str, video: Path | None) -> dict[str, Any]:
    result: dict[str, Any] = {"file": str(recording.path), "matches": None, "first_difference": None}
    try:
        replay = open_replay(recording, client)
    except NotReproducibleError as reason:
        result |= _summarize_without_replay(recording, str(reason), video)
    else:
        result |= _run_replay(recording, replay, video)
    if recording.problems:
        print_error(recording.error_message)
        result |= {
            "matches": None,
            "first_difference": None,
            "summary": "it is damaged, and was not compared.",
        }
    recorded_version = recording.engine_version
    replayed_version = ENGINE_VERSION if client == EMBEDDED else None
    rules_differ = result["matches"] is False and recorded_version not in (None, ENGINE_VERSION)
    if rules_differ:
        result["summary"] += (
            f" It was recorded under other rules (engine version {recorded_version}; this blockstep has "
            f"{ENGINE_VERSION}), so the recording may be valid. Verify it with the release that wrote it."
        )
    return result | {
        "damaged": bool(recording.problems),
        "recorded_engine_version": recorded_version,
        "engine_version": replayed_version,
        "rules_differ": rules_differ,
    }


def _run_replay(recording: Recording, replay: Replay, video: Path | None) -> dict[str, Any]:
    replay_frames = replay.play_frames(with_images=bool(video))
    if video:
        frames = render_video(
            create_recording_minimap(recording, RecordingTimeline(recording)), replay_frames
        )
        write_video(video, _track_progress(frames, replay.frame_count), replay.frames_per_second)
    deque(replay_frames, maxlen=0)  # play any remaining frames
    last_frame = replay.latest_frame
    for note in replay.notes if replay.difference else ():
        print_error(f"the engine is approximate here: {note}")
    match_message = (
        f"It differs at {replay.difference}." if replay.difference else _MATCH_MESSAGES[replay.comparison]
    )
    return {
        "replayed": True,
        "matches": None if replay.comparison == "none" else not replay.difference,
        "first_difference": replay.difference and replay.difference.to_json(),
        "comparison": replay.comparison,
        "steps": last_frame.step,
        "reward": last_frame.total_reward,
        "video": video and str(video),
        "summary": f"{last_frame.step:,} steps, reward {last_frame.total_reward:.10g}. {match_message}",
    }


def _track_progress(frames: Iterable[Frame], frame_count: int) -> Iterable[Frame]:
    if not sys.stderr.isatty():
        return frames
    from rich.console import Console
    from rich.progress import track

    return track(frames, "Rendering", frame_count, console=Console(stderr=True), transient=True)


def _summarize_without_replay(recording: Recording, reason: str, video: Path | None) -> dict[str, Any]:
    """Return the recorded results of a recording that cannot be replayed for `reason`."""
    timeline = RecordingTimeline(recording)
    path = [position for position, _ in groupby(pose[:3] for _, pose in timeline.trajectory)]
    waypoints = [*path[: -1 : 1 + len(path) // _MAX_PRINTED_WAYPOINTS], *path[-1:]]
    path_text = " ".join(f"({x:.1f}, {y:.1f}, {z:.1f})" for x, y, z in waypoints) or "unknown"
    summary = (
        f"it cannot be replayed, because {reason}. As recorded: {recording.steps:,} steps, reward "
        f"{recording.reward:.10g}, path {path_text}."
    )
    if video and (frames := draw_recorded_video(recording)):
        write_video(video, frames, TICKS_PER_SECOND)
    elif video:
        raise BlockstepError(f"{recording.path}: {reason}, and it has neither positions nor video to show.")
    totals = {"steps": recording.steps, "reward": recording.reward, "video": video and str(video)}
    return {"replayed": False, "reason": reason, **totals, "path": path, "summary": summary}
