"""The member names of a recording, and parsers for its logs, whose lines are `TIMESTAMP MESSAGE`."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import MAXYEAR, MINYEAR, datetime
from functools import lru_cache
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

import orjson

from blockstep.mission_xml.messages import MessageError, parse_rewards
from blockstep.recordings.members import DamagedRecordingError

MISSION_INIT = "missionInit.xml"
MISSION_ENDED = "missionEnded.xml"
COMMANDS = "commands.txt"
OBSERVATIONS = "observations.txt"
REWARDS = "rewards.txt"
FRAME_INFO = "frame_info.txt"
VIDEO = "video.mp4"
BITMAP_DIRECTORY = "video_frames"
BITMAP_PREFIX = "bmps"  # of the nested archives that contain bitmaps
# The members that blockstep adds to Malmo's.
PROVENANCE = "blockstep.json"
DECISIONS = "actions.txt"

MAX_LINE_BYTES = 64 * 2**20
_WORLD_BORDER = 30_000_000  # blocks

# Boost omits a fraction of zero, and uses the locale's decimal separator.
TIMESTAMP_PATTERN = re.compile(rb"\d{8}T\d{6}(?:[.,]\d+)?")
_DECIMAL_COMMA = re.compile(rb",(?=\d+(?:,|$))")  # written by a program that set its locale
_XML_VALUE = re.compile(rb"<(?:\w+:)?Value\b([^>]*)>")
_XML_ATTRIBUTE = re.compile(rb"""(\w+)\s*=\s*["']([^"']*)""")

Value = TypeVar("Value")
Rewards = Mapping[int, float]  # by dimension
Positions = tuple[tuple[float, float], ...]  # (x, z) pairs


class LogEntry(NamedTuple, Generic[Value]):
    """One line of a log: its time in UTC, and its parsed message."""

    time: datetime
    value: Value


class RecordedPose(NamedTuple):
    """A position in blocks, with the view direction in degrees if it was recorded."""

    x: float
    y: float
    z: float
    yaw: float | None = None
    pitch: float | None = None


class RecordedDecision(NamedTuple):
    """The action of one step, with the agent's Q-values if it reported them."""

    action: int
    q_values: tuple[float, ...] | None = None


def parse_timestamp(timestamp: bytes) -> datetime:
    try:
        # Exclude the extreme years, in which adding or subtracting a lag could overflow.
        if MINYEAR < (time := datetime.fromisoformat(timestamp.decode() + "Z")).year < MAXYEAR:
            return time
    except ValueError:
        pass
    raise DamagedRecordingError(f"{_quote_bytes(timestamp)} is not a timestamp")


def format_timestamp(time: datetime) -> bytes:
    return time.isoformat(timespec="microseconds")[:26].replace("-", "").replace(":", "").encode()


def iter_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Split `chunks` into lines. If `chunks` raises, the incomplete last line is not yielded."""
    partial_line = bytearray()
    for chunk in chunks:
        first_part, *later_parts = chunk.split(b"\n")
        partial_line += first_part
        if len(partial_line) > MAX_LINE_BYTES:
            raise DamagedRecordingError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        if later_parts:
            yield bytes(partial_line)
            partial_line = bytearray(later_parts.pop())
            yield from later_parts
    yield bytes(partial_line)


def iter_entries(lines: Iterable[bytes]) -> Iterator[tuple[datetime, bytes]]:
    """Yield the time and message of each line. A continuation line gets the previous line's timestamp."""
    time = None
    for line in lines:
        if timestamp := TIMESTAMP_PATTERN.match(line := line.removeprefix(b"\xef\xbb\xbf")):
            time = parse_timestamp(timestamp[0])
            yield time, line[timestamp.end() + 1 :].rstrip(b"\r")
        elif time and line.strip():
            yield time, line.rstrip(b"\r")


@lru_cache(maxsize=1024)
def parse_reward_message(message: bytes) -> Rewards:
    """Parse a reward: JSON up to Malmo 0.13, XML up to 0.16, and `dimension:value` pairs since then."""
    text = message.strip()
    pairs = text
    if text.startswith(b"<") and text.endswith((b"Reward>", b"/>")):
        values = [dict(_XML_ATTRIBUTE.findall(value)) for value in _XML_VALUE.findall(text)]
        if not values:
            return {}
        pairs = b",".join(value.get(b"dimension", b"") + b":" + value.get(b"value", b"") for value in values)
    try:
        return parse_rewards(_DECIMAL_COMMA.sub(b".", pairs).decode(errors="replace"))
    except MessageError:
        raise DamagedRecordingError(f"{_quote_bytes(text)} in {REWARDS} is not a valid reward") from None


def sum_dimensions(rewards: Rewards) -> float:
    """Return the scalar reward that an agent receives for `rewards`."""
    return sum(rewards.values(), 0.0)


def parse_observation(message: bytes) -> dict[str, Any]:
    try:
        if isinstance(observation := orjson.loads(message.decode(errors="replace")), dict):
            return observation
    except ValueError:
        pass
    raise DamagedRecordingError(f"{_quote_bytes(message)} in {OBSERVATIONS} is not a JSON object")


def parse_decision(message: bytes) -> RecordedDecision:
    try:
        action, *q_values = message.split()
        return RecordedDecision(int(action), tuple(map(float, q_values)) or None)
    except ValueError:
        raise DamagedRecordingError(f"{_quote_bytes(message)} in {DECISIONS} is not a valid action") from None


def parse_frame_pose(message: bytes) -> RecordedPose | None:
    """Return the pose in a line of the frame index, or None. Early Malmo versions record none."""
    try:
        x, y, z, yaw, pitch = map(float, message.partition(b"xyzyp:")[2].replace(b",", b".").split())
    except ValueError:
        return None
    return _validate_pose(RecordedPose(x, y, z, yaw, pitch)) if math.isfinite(yaw + pitch) else None


def get_observed_pose(observation: Mapping[str, Any]) -> RecordedPose | None:
    """Return the pose in `observation`, or None if it has no valid position."""
    values = map(observation.get, ("XPos", "YPos", "ZPos", "Yaw", "Pitch"))
    x, y, z, yaw, pitch = [value if isinstance(value, (float, int)) else None for value in values]
    return None if x is None or y is None or z is None else _validate_pose(RecordedPose(x, y, z, yaw, pitch))


def get_entity_positions(observation: Mapping[str, Any]) -> Positions | None:
    """Return the positions of the mobs and items in `observation`, or None if it has no entity list."""
    entity_lists = [value for value in observation.values() if _is_entity_list(value)]
    if not entity_lists:
        return None
    return tuple(
        (x, z)
        for entity in chain(*entity_lists)
        if isinstance(entity, dict) and entity.get("name", "") != observation.get("Name")
        if isinstance(x := entity.get("x"), int | float) and isinstance(z := entity.get("z"), int | float)
    )


def _is_entity_list(value: Any) -> bool:
    return isinstance(value, list) and (not value or (isinstance(value[0], dict) and "z" in value[0]))


def _validate_pose(pose: RecordedPose) -> RecordedPose | None:
    """Return `pose`, or None if it is far outside the world or not finite."""
    return pose if abs(pose.x) + abs(pose.y) + abs(pose.z) < 3 * _WORLD_BORDER else None


def _quote_bytes(text: bytes) -> str:
    return repr(text[:40].decode(errors="replace"))
