"""A reader for the recordings of every Malmo version: archived or unpacked, intact or damaged."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.messages import MessageError, parse_mission_ended
from blockstep.recordings import logs
from blockstep.recordings.logs import LogEntry, RecordedDecision, RecordedPose, Rewards, Value, sum_dimensions
from blockstep.recordings.members import DamagedRecordingError, Member, iter_members
from blockstep.recordings.metadata import Provenance, parse_engine_version

MAX_BUFFERED_BYTES = 256 * 2**20  # in a log or a bitmap that is loaded into memory
MAX_DOCUMENT_BYTES = 64 * 2**20  # in an XML or JSON member
MAX_BUFFERED_LINES = 10_000_000  # more timestamped lines than fit in MAX_BUFFERED_BYTES

_BUFFERED_LOGS = {logs.COMMANDS, logs.REWARDS}
_BUFFERED_MEMBERS = _BUFFERED_LOGS | {logs.MISSION_INIT, logs.MISSION_ENDED, logs.PROVENANCE}
_STREAMED_LOGS = {logs.OBSERVATIONS, logs.FRAME_INFO}
_NUMBERED_NAME = re.compile(
    r"(?:map[-_]?(?P<map>[0-9]+)[-_])?(?<![a-z])rep[-_]?(?P<iteration>[0-9]+)(?!.*rep[0-9])", re.IGNORECASE
)
_TIMESTAMPED_LINE = re.compile(rb"\n(" + logs.TIMESTAMP_PATTERN.pattern + rb") ")
_MAX_TIMESTAMP_BYTES = 32
_MAX_PROBLEMS = 3
_XML_DECLARATION = b"<?xml "


class Recording:
    """One recorded episode, read from an archive or from an unpacked directory.

    The constructor scans `path` once and does not raise for damaged content: it keeps what is intact and
    describes the damage in `problems`. Observations and video are not kept in memory; each access streams
    them from `path` again.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = path if isinstance(path, Path) else Path(path)
        self.problems: list[str] = []
        self.member_names: list[str] = []  # without the top directory
        self._buffers: dict[str, bytes] = {}  # by member name
        self._timestamps: list[bytes] = []  # the first and last of each log
        with self.catch_damage():
            self._scan_members()
        self.provenance = self._parse_document(logs.PROVENANCE, Provenance.from_json)
        self.ending = self._parse_document(logs.MISSION_ENDED, _parse_ending)
        self._reward_messages = self._get_messages(logs.REWARDS)
        self.total_rewards = self._sum_rewards()

    @property
    def error_message(self) -> str:
        """The path and the problems, on one line."""
        return f"{self.path}: {'; '.join(self.problems)}."

    @property
    def map(self) -> int | None:
        return self.provenance.map if self.provenance else self._parse_file_name("map")

    @property
    def iteration(self) -> int | None:
        return self.provenance.iteration if self.provenance else self._parse_file_name("iteration")

    @property
    def command_count(self) -> int:
        return self._count_timestamped_lines(logs.COMMANDS) or len(self._get_messages(logs.COMMANDS))

    @property
    def reward_lines(self) -> int:
        """The number of lines in the reward log."""
        return len(self._reward_messages)

    @property
    def steps(self) -> int:
        """The number of agent steps. Without `provenance`, it is `command_count` or else `reward_lines`."""
        return self.provenance.step_count if self.provenance else self.command_count or self.reward_lines

    @property
    def reward(self) -> float:
        """The total reward over all dimensions. It includes `final_reward`, which is the log's last line."""
        return sum_dimensions(self.total_rewards)

    @property
    def last_reward(self) -> float | None:
        """The last reward line, summed over its dimensions."""
        if self._reward_messages:
            with self.catch_damage():
                return sum_dimensions(logs.parse_reward_message(self._reward_messages[-1]))
        return None

    @property
    def final_reward(self) -> float | None:
        """The reward in MissionEnded, summed over its dimensions."""
        return sum_dimensions(self.ending.rewards) if self.ending and self.ending.rewards else None

    @property
    def engine_version(self) -> int | None:
        """The version of the engine that ran the episode, or None if a client ran it."""
        if self.provenance:
            return self.provenance.engine_version
        return parse_engine_version(self.mission_init or b"")

    @property
    def seconds(self) -> float | None:
        """The wall-clock time between the first and the last timestamp of all logs."""
        if self._timestamps:
            with self.catch_damage():
                start = logs.parse_timestamp(min(self._timestamps))
                end = logs.parse_timestamp(max(self._timestamps))
                return (end - start).total_seconds()
        return None

    @property
    def mission_init(self) -> bytes | None:
        """The MissionInit document, which contains the mission."""
        return self._buffers.get(logs.MISSION_INIT) or None

    def commands(self) -> Iterator[LogEntry[str]]:
        """Yield every command that was sent, including those that the game ignored."""
        lines = self._get_buffered_lines(logs.COMMANDS)
        return self._parse_log(lines, lambda message: message.decode(errors="replace"))

    def has_command(self, command: str) -> bool:
        """Return whether a line consists of exactly `command`. This is much faster than `commands`."""
        pattern = rb"[0-9] %b[ \r]*$" % re.escape(command.encode())
        return bool(re.search(pattern, self._buffers.get(logs.COMMANDS, b""), re.MULTILINE))

    def rewards(self) -> Iterator[LogEntry[Rewards]]:
        """Yield each reward line, by dimension."""
        lines = self._get_buffered_lines(logs.REWARDS)
        return self._parse_log(lines, lambda message: dict(logs.parse_reward_message(message)))

    def decisions(self) -> Iterator[LogEntry[RecordedDecision]]:
        """Yield each step's action and Q-values. Only blockstep's recordings have them."""
        return self._parse_log(self._stream_lines(logs.DECISIONS), logs.parse_decision)

    def observations(self) -> Iterator[LogEntry[dict[str, Any]]]:
        """Yield each JSON observation."""
        return self._parse_log(self._stream_lines(logs.OBSERVATIONS), logs.parse_observation)

    def count_observations(self) -> int:
        """Return the number of observations. This streams the log, but does not parse it."""
        with self.catch_damage():
            return sum(map(bool, self._stream_lines(logs.OBSERVATIONS)))
        return 0

    def frame_poses(self) -> Iterator[LogEntry[RecordedPose | None]]:
        """Yield the time of each video frame, with the agent's pose if it was recorded."""
        lines = (line for line in self._stream_lines(logs.FRAME_INFO) if logs.TIMESTAMP_PATTERN.match(line))
        return self._parse_log(lines, logs.parse_frame_pose)

    def iter_members(self) -> Iterator[Member]:
        """Stream the members, named as in `member_names`."""
        return (
            (_split_member_path(path)[1], size, content) for path, size, content in iter_members(self.path)
        )

    @contextmanager
    def catch_damage(self) -> Iterator[None]:
        """Suppress a `DamagedRecordingError` or an `OSError`, and add it to `problems`."""
        try:
            yield
        except DamagedRecordingError as error:
            self._add_problem(str(error))
        except OSError as error:
            self._add_problem(f"the file cannot be read: {error.strerror}")

    def _add_problem(self, problem: str) -> None:
        if problem not in self.problems and len(self.problems) < _MAX_PROBLEMS:
            self.problems.append(problem)

    def _scan_members(self) -> None:
        top_directory = None
        for path, size, content in iter_members(self.path):
            directory, name = _split_member_path(path)
            self.member_names.append(name)
            if name not in _BUFFERED_MEMBERS and name not in _STREAMED_LOGS:
                continue
            if top_directory not in (None, directory):
                raise DamagedRecordingError(
                    "the archive contains several recordings, and only one was read; unpack it first"
                )
            top_directory = directory
            if name in _STREAMED_LOGS:
                self._scan_timestamps(content)
            elif size > (limit := MAX_BUFFERED_BYTES if name in _BUFFERED_LOGS else MAX_DOCUMENT_BYTES):
                raise DamagedRecordingError(f"{name} is larger than the limit of {limit >> 20} MiB")
            elif name in _BUFFERED_LOGS:
                self._buffer_log(name, content)
            else:
                self._buffers[name] = b"".join(content)
        if top_directory is None:
            raise DamagedRecordingError("the archive contains no Malmo recording")

    def _buffer_log(self, name: str, content: Iterator[bytes]) -> None:
        """Load a log, with a newline before each line for fast searches. Omit a truncated last line."""
        chunks: list[bytes] = []
        try:
            line_count = 0
            for chunk in content:
                if (line_count := line_count + chunk.count(b"\n")) > MAX_BUFFERED_LINES:
                    chunks.clear()
                    raise DamagedRecordingError(
                        f"{name} is longer than the limit of {MAX_BUFFERED_LINES:,} lines"
                    )
                chunks.append(chunk)
            chunks.append(b"\n")
        finally:
            log = b"\n" + b"".join(chunks).removeprefix(BOM_UTF8).rpartition(b"\n")[0].rstrip(b"\r\n")
            if name == logs.REWARDS and b"<" in log:
                log = re.sub(rb"\r?\n[ \t]*<", b"<", log)  # an XML reward can span several lines
            self._buffers[name] = log
            if first_match := _TIMESTAMPED_LINE.search(log):
                self._timestamps += first_match[1], _find_last_timestamp(log) or first_match[1]

    def _scan_timestamps(self, content: Iterable[bytes]) -> None:
        """Store the first and the last timestamp of a log without loading it."""
        overlap = b"\n"  # the end of the previous chunk, since a timestamp can span two chunks
        timestamps: list[bytes] = []
        try:
            for chunk in content:
                text = overlap + chunk.removeprefix(BOM_UTF8)
                if not timestamps and (first_match := _TIMESTAMPED_LINE.search(text)):
                    timestamps = [first_match[1], first_match[1]]
                if last_timestamp := _find_last_timestamp(text):
                    timestamps[1] = last_timestamp
                overlap = text[-_MAX_TIMESTAMP_BYTES:]
        finally:
            self._timestamps += timestamps

    def _parse_document(self, name: str, parse: Callable[[bytes], Value]) -> Value | None:
        if text := self._buffers.get(name):
            try:
                return parse(text)
            except DamagedRecordingError as error:
                self._add_problem(str(error))
        return None

    def _count_timestamped_lines(self, name: str) -> int | None:
        """Return a buffered log's line count if every line starts with a year 20xx, and otherwise None."""
        log = self._buffers.get(name, b"")
        line_count = log.count(b"\n")
        return line_count if line_count == log.count(b"\n20") else None

    def _get_messages(self, name: str) -> list[bytes]:
        """Return the lines of a buffered log without their timestamps."""
        line_count = self._count_timestamped_lines(name)
        words = self._buffers.get(name, b"").split(maxsplit=2 * (line_count or 0))
        if len(words) / 2 == line_count:  # fast path: each line is a timestamp and one word
            return words[1::2]
        return [entry.value for entry in self._parse_log(self._get_buffered_lines(name), bytes)]

    def _sum_rewards(self) -> dict[int, float]:
        terms: dict[int, list[float]] = {}
        for message, count in Counter(self._reward_messages).items():
            try:
                for dimension, value in logs.parse_reward_message(message).items():
                    terms.setdefault(dimension, []).append(value * count)
            except DamagedRecordingError as error:
                self._add_problem(str(error))
        return {dimension: sum(values) for dimension, values in terms.items()}

    def _parse_file_name(self, group_name: str) -> int | None:
        match = _NUMBERED_NAME.search(self.path.name)
        return int(match[group_name]) if match and match[group_name] else None

    def _get_buffered_lines(self, name: str) -> list[bytes]:
        log = self._buffers.get(name, b"").lstrip()
        if log and not logs.TIMESTAMP_PATTERN.match(log):
            self._add_problem(f"{name} does not begin with a timestamp")
        return log.split(b"\n")

    def _stream_lines(self, log_name: str) -> Iterator[bytes]:
        if log_name in self.member_names:
            for name, _, content in self.iter_members():
                if name == log_name:
                    yield from logs.iter_lines(content)
                    return

    def _parse_log(
        self, lines: Iterable[bytes], parse: Callable[[bytes], Value]
    ) -> Iterator[LogEntry[Value]]:
        """Yield the entries of a log. A malformed message is added to `problems` and skipped."""
        with self.catch_damage():
            for time, message in logs.iter_entries(lines):
                try:
                    yield LogEntry(time, parse(message))
                except DamagedRecordingError as error:
                    self._add_problem(str(error))


def _split_member_path(path: str) -> tuple[str, str]:
    """Return the recording's top directory and the member's name.

    Members of the colour bitmap directory count as top-level. Other frame directories stay in the name.
    """
    directory, _, name = path.rpartition("/")
    if directory.endswith("_frames"):
        directory, _, frame_directory = directory.rpartition("/")
        return directory, name if frame_directory == logs.BITMAP_DIRECTORY else f"{frame_directory}/{name}"
    return directory, name


def _find_last_timestamp(text: bytes) -> bytes | None:
    end = len(text)
    for _ in range(4):  # enough lines to skip a final newline, a truncated line and a comment
        if (end := text.rfind(b"\n", 0, end)) < 0:
            break
        if match := _TIMESTAMPED_LINE.match(text, end):
            return match[1]
    return None


@lru_cache(maxsize=16)  # the episodes of a run have few distinct endings
def _parse_ending(text: bytes) -> MissionEnded:
    try:
        # Engine version 1 wrote two documents for a mission that ended in its first tick. Use the last.
        return parse_mission_ended(text[max(text.rfind(_XML_DECLARATION), 0) :])
    except MessageError as error:
        raise DamagedRecordingError(f"{logs.MISSION_ENDED} cannot be parsed") from error
