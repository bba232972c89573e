"""A script's mission on the embedded engine, in the script's own process.

There is no background thread. Each call into the binding first runs the ticks that have become due, in the
same order of operations as the mod, so the same code serves both real time and `--fast`.
"""

from collections import Counter

from blockstep.bridge.drivers.malmo.video import VIDEO_STREAMS
from blockstep.emulator.listener import encode_observation
from blockstep.emulator.malmo.mission_run import XML_DECLARATION, compute_tick_seconds, render_video_frame
from blockstep.engine.voxel.game import Game
from blockstep.malmo_compat.binding.log import print_notice_once
from blockstep.malmo_compat.binding.message_buffer import MessageBuffer
from blockstep.malmo_compat.runtime.clock import SECOND_NS, RealTimeClock
from blockstep.mission_xml.elements.observations import FrameProducer
from blockstep.mission_xml.messages import (
    MissionInit,
    format_rewards,
    write_mission_ended,
    write_mission_init,
)
from blockstep.mission_xml.model import Mission

# A mission begins at the script's first call after MIN_LOAD_NS, so that the script misses no tick,
# but no later than MAX_LOAD_NS.
MIN_LOAD_NS = SECOND_NS // 20
MAX_LOAD_NS = SECOND_NS
INACTIVITY_WARNING_TICKS = 12_000  # ten minutes of game time without a command

# The latest game on each client address. Minecraft keeps its world for the next mission.
_previous_games: dict[tuple[str, int], Game] = {}


class EngineMission:
    """A `RunningMission` on the engine."""

    def __init__(
        self, init: MissionInit, mission: Mission, seed: int, buffer: MessageBuffer, clock: RealTimeClock
    ) -> None:
        self.init = init
        self._buffer = buffer
        self._clock = clock
        self._client_address = init.connection.client_ip_address, init.connection.client_mission_control_port
        self._game = Game(mission, seed, _previous_games.pop(self._client_address, None))
        self._producers = mission.find_all(FrameProducer)
        for producer in self._producers:
            render_video_frame(self._game, producer)  # compile the renderer before mission time starts
        self._tick_ns = round(compute_tick_seconds(mission) * SECOND_NS)
        self._pending_commands: list[str] = []
        self._last_command_tick = 0
        self._frame_counts: Counter[str] = Counter()
        self.next_event_ns = clock.now_ns() + MIN_LOAD_NS  # the mission's start, and then its next tick

    def catch_up(self) -> None:
        """Begin the mission and run its ticks, up to the clock's current time."""
        buffer = self._buffer
        now_ns = self._clock.now_ns()
        if not buffer.is_running and self.next_event_ns <= now_ns:
            buffer.message_time_ns = min(now_ns, self.next_event_ns + MAX_LOAD_NS - MIN_LOAD_NS)
            buffer.on_begin(XML_DECLARATION + write_mission_init(self.init))
            # Scripts usually sleep for whole ticks. A half-tick offset makes them wake between two ticks,
            # where timing jitter has no effect.
            self.next_event_ns = buffer.message_time_ns + self._tick_ns // 2
        if self.next_event_ns <= now_ns:
            while self.next_event_ns <= now_ns and not buffer.is_over:
                buffer.message_time_ns = self.next_event_ns
                self.next_event_ns += self._tick_ns
                self._run_tick(is_last=self.next_event_ns > now_ns)
            # An engine that is slower than real time drops the backlog.
            self.next_event_ns = max(self.next_event_ns, self._clock.now_ns())
        buffer.message_time_ns = now_ns

    def send_command(self, line: str) -> None:
        # Replace invalid characters and split lines, as sending the command over a socket would.
        self._pending_commands += line.encode(errors="replace").decode().splitlines()
        self._last_command_tick = self._game.ticks

    def close(self) -> None:
        _previous_games[self._client_address] = self._game

    def _run_tick(self, is_last: bool) -> None:
        game = self._game
        buffer = self._buffer
        game.tick()
        if game.ticks - self._last_command_tick == INACTIVITY_WARNING_TICKS:
            print_notice_once(
                "The script has sent no command for ten minutes of game time. "
                "If it is waiting for a human player, add a time limit to the mission or pass --client."
            )
        if observation := game.observe():
            buffer.on_observation(encode_observation(observation).decode())
        if not game.ending and (rewards := game.pop_rewards()):
            buffer.on_reward(format_rewards(rewards))
        for command in self._pending_commands:
            game.run_command(command)
        self._pending_commands.clear()
        for producer in self._producers:
            self._frame_counts[VIDEO_STREAMS[type(producer)].frame_type] += 1
            if is_last or game.ending or buffer.needs_frame(producer):
                buffer.on_frame(producer, render_video_frame(game, producer))
            else:
                buffer.count_frame()
        if game.ending:
            buffer.on_end(write_mission_ended(game.ending, self._frame_counts))
