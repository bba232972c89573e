"""The schedule on which a replay sends the commands of a Malmo recording.

Minecraft's client sends one observation per tick, so the observation count serves as the tick counter.
Turning follows the wall clock instead, and time limits follow the server's ticks, so the turn speeds and
the time limits are both adjusted to fit the recording.
"""

from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from blockstep.errors import BlockstepError
from blockstep.mission_xml.elements.commands import ContinuousMovementCommands, HumanLevelCommands
from blockstep.mission_xml.elements.quits import AgentQuitFromTimeUp, ServerQuitFromTimeUp
from blockstep.mission_xml.model import GAME_MS_PER_TICK, Mission
from blockstep.recordings.mission_outcome import NEAR_TIME_LIMIT
from blockstep.recordings.plots.replay_frames import RecordingTimeline
from blockstep.recordings.reader import Recording

MAX_TICKS = 2_000_000  # more than 24 hours of game time
# Turn commands are limited to [-1, 1]. To allow faster turns, they are divided by this factor and the
# mission's turn speed is multiplied by it.
_TURN_SPEED_FACTOR = 8


class CommandBatch(NamedTuple):
    """Commands that are sent together."""

    step: int  # the number of steps taken, including these commands
    commands: list[str]
    tick_count: int  # to run afterwards


class CommandSchedule:
    """The command `batches` of a replay, and the adjusted `mission` to send them to.

    A continuous mission has one batch per tick. A discrete one has an empty batch for the initial delay,
    and then one batch per command.
    """

    def __init__(self, recording: Recording, timeline: RecordingTimeline, mission: Mission) -> None:
        self._ms_per_tick = mission.ms_per_tick
        self._tick_times: list[datetime] = []
        server_ticks = set()
        for time, observation in recording.observations():
            self._tick_times.append(time)
            if isinstance(tick := observation.get("TotalTime"), int):
                server_ticks.add(tick)
        times = [*timeline.step_times, *timeline.reward_times, *(time for time, _ in timeline.trajectory)]
        self._start_time = min(times, default=datetime.min)
        last_tick = self.get_tick(max([*times, *self._tick_times[-1:]], default=self._start_time))
        if last_tick > MAX_TICKS:
            raise BlockstepError(f"{recording.path} is longer than the limit of {MAX_TICKS:,} ticks.")
        commands = [(self.get_tick(time), command) for time, command in recording.commands()]
        if is_continuous(mission):
            self.batches = self._create_continuous_batches(commands, last_tick)
        else:
            self.batches = _create_discrete_batches(commands, last_tick)
        self._server_tick_count = max(server_ticks, default=0) - min(server_ticks, default=0)
        self._has_exact_ticks = bool(recording.engine_version and server_ticks)
        self.mission = mission.map_handlers(self._adjust_handler)

    def get_tick(self, time: datetime) -> int:
        """Return the tick at `time`, from the observation count or, without observations, the wall clock."""
        if self._tick_times:
            return bisect_right(self._tick_times, time)
        return max(round((time - self._start_time).total_seconds() * 1000 / self._ms_per_tick), 0)

    def _adjust_handler(self, handler: Any) -> Any:
        """Scale the turn speed, and move a time limit that the recording reached to its last tick."""
        if isinstance(handler, ContinuousMovementCommands):
            return replace(handler, turn_speed_degs=handler.turn_speed_degs * _TURN_SPEED_FACTOR)
        if isinstance(handler, ServerQuitFromTimeUp | AgentQuitFromTimeUp) and not self._has_exact_ticks:
            tick_count = sum(batch.tick_count for batch in self.batches)
            duration_ms = max(tick_count, self._server_tick_count) * GAME_MS_PER_TICK
            if duration_ms >= NEAR_TIME_LIMIT * handler.time_limit_ms:
                return replace(handler, time_limit_ms=tick_count * GAME_MS_PER_TICK)
        return handler

    def _create_continuous_batches(
        self, commands: list[tuple[int, str]], last_tick: int
    ) -> list[CommandBatch]:
        reversed_commands_by_tick: dict[int, list[str]] = defaultdict(list)
        next_change_ticks = dict.fromkeys(("turn", "pitch"), last_tick)
        for tick, command in reversed(commands):
            with suppress(ValueError):  # the game ignores a non-numeric argument
                verb, argument = command.lower().split(" ")
                if verb in next_change_ticks:
                    speed = min(max(float(argument), -1), 1)
                    slowdown = self._compute_slowdown(tick, next_change_ticks[verb])
                    command = f"{verb} {speed * slowdown / _TURN_SPEED_FACTOR}"
                    next_change_ticks[verb] = tick
            reversed_commands_by_tick[tick].append(command)
        batches = []
        step = 0
        for tick in range(last_tick + 1):
            tick_commands = reversed_commands_by_tick.get(tick, [])[::-1]
            step += len(tick_commands)
            batches.append(CommandBatch(step, tick_commands, 1))
        return batches

    def _compute_slowdown(self, start_tick: int, end_tick: int) -> float:
        """Return the ratio of the recorded to the nominal duration of a range of ticks."""
        end_tick = min(end_tick, len(self._tick_times) - 1)
        if end_tick <= start_tick:
            return 1
        duration_ms = (self._tick_times[end_tick] - self._tick_times[start_tick]).total_seconds() * 1000
        return duration_ms / self._ms_per_tick / (end_tick - start_tick)


def is_continuous(mission: Mission) -> bool:
    """Return whether the agent moves continuously, as opposed to one block per command."""
    return bool(mission.find(ContinuousMovementCommands) or mission.find(HumanLevelCommands))


def _create_discrete_batches(commands: list[tuple[int, str]], last_tick: int) -> list[CommandBatch]:
    end_ticks = [*(tick for tick, _ in commands), last_tick]  # of each batch
    batches = [CommandBatch(0, [], max(end_ticks[0], 1))]
    for step, (tick, command) in enumerate(commands, 1):
        batches.append(CommandBatch(step, [command], max(end_ticks[step] - tick, 1)))
    return batches
