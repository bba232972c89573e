"""The game's side of one AgentHost mission. It runs in real time, in the mod's order of operations."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

from blockstep.bridge.drivers.framing import Channel, WireError
from blockstep.bridge.drivers.malmo.video import VIDEO_STREAMS, VideoFrame, compute_luminance, encode_frame
from blockstep.emulator.delayed_game import DelayedGame
from blockstep.emulator.faults import DelayQueue, FaultConfig
from blockstep.emulator.listener import encode_observation
from blockstep.emulator.malmo.channels import (
    CLOSE_TIMEOUT_SECONDS,
    SEND_TIMEOUT_SECONDS,
    CommandListener,
    OutputStream,
)
from blockstep.engine.voxel.game import Game
from blockstep.errors import BlockstepError
from blockstep.mission_xml.elements.observations import DepthProducer, FrameProducer, LuminanceProducer
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.messages import (
    MissionInit,
    format_rewards,
    write_mission_ended,
    write_mission_init,
)
from blockstep.mission_xml.model import Mission

PING = b'<?xml version="1.0" encoding="UTF-8"?><ping/>'
XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>'
PING_INTERVAL_SECONDS = 1
MAX_TICKS_PER_FRAME = 10  # when Minecraft falls behind, it skips frames to catch up by at most this much

logger = logging.getLogger(__name__)


class AgentHostMissionRun:
    """One mission. Like the mod, it connects only to `agent_address`, whatever address `init` names."""

    def __init__(
        self,
        init: MissionInit,
        mission: Mission,
        game: DelayedGame,
        faults: FaultConfig,
        *,
        agent_address: str,
        agent_uid: int | None,
        own_address: str,
    ) -> None:
        self.init = init
        self.tick_seconds = compute_tick_seconds(mission)
        self._producers = mission.find_all(FrameProducer)
        self._game = game
        self._faults = faults
        self._agent_address = agent_address
        self._frame_counts: Counter[str] = Counter()
        self._streams: list[OutputStream] = []
        self._resources = ExitStack()

        port_fields = ["agent_mission_control_port", "agent_observations_port", "agent_rewards_port"]
        port_fields += (VIDEO_STREAMS[type(producer)].port_field for producer in self._producers)
        for port_field in port_fields:
            if not 0 < getattr(init.connection, port_field) < 2**16:
                raise BlockstepError(f"The MissionInit has no valid {port_field.replace('_', ' ')}.")
        self._command_listener = CommandListener(
            own_address, init.connection.client_commands_port, agent_address, agent_uid
        )

    def run(self, before_ending: Callable[[], None]) -> None:
        """Run the mission to its end. Raise WireError if the agent disconnects.

        `before_ending` is called just before MissionEnded is sent.
        """
        with self._resources:
            self._control = self._connect_to_agent("agent_mission_control_port")
            try:
                ending = self._run_ticks()
            except Exception as error:
                with suppress(WireError):
                    self._send_ending(_create_error_ending(error))
                raise
            logger.info(
                "Mission ended after %d ticks: %s %s",
                self._game.game.ticks,
                ending.status,
                ending.description,
            )
            before_ending()
            self._send_ending(ending)

    def close(self) -> None:
        """Close the command port.

        Call this only when the next mission starts, because an agent may connect or send a command after a
        short mission has already ended.
        """
        self._command_listener.close()

    def _run_ticks(self) -> MissionEnded:
        faults = self._faults
        game = self._game
        self._control.send_messages(PING)
        for producer in self._producers:
            render_video_frame(game.game, producer)  # compile the renderer before mission time starts
        connection = replace(
            self.init.connection,
            client_commands_port=self._command_listener.port,
            agent_ip_address=self._agent_address,
        )
        echo = XML_DECLARATION + write_mission_init(replace(self.init, connection=connection))
        self._control.send_messages(echo.encode())
        self._observation_stream = self._open_stream("agent_observations_port", faults.late_messages)
        self._reward_stream = self._open_stream("agent_rewards_port", faults.late_messages)
        self._video_streams = {
            producer: self._open_stream(VIDEO_STREAMS[type(producer)].port_field, faults.late_frames)
            for producer in self._producers
        }

        tick_deadline = next_ping_time = time.monotonic()
        ticks_since_frame = 0
        while True:
            earliest_deadline = time.monotonic() - MAX_TICKS_PER_FRAME * self.tick_seconds
            tick_deadline = max(tick_deadline + self.tick_seconds, earliest_deadline)
            commands = self._command_listener.receive_commands(tick_deadline)
            game.run_tick()
            if game.ending:
                break
            self._send_observation_and_rewards()
            for command in commands:
                game.send_command(command)
            now = time.monotonic()
            ticks_since_frame += 1
            is_on_schedule = now < tick_deadline + self.tick_seconds
            if commands or is_on_schedule or ticks_since_frame >= MAX_TICKS_PER_FRAME:
                self._send_frames()
                ticks_since_frame = 0
            for stream in self._streams:
                stream.send_due(game.game.ticks)
            if now >= next_ping_time:
                self._control.send_messages(PING)
                next_ping_time = now + PING_INTERVAL_SECONDS

        if not faults.unobserved_last_move:
            self._send_observation()
            self._send_frames()
        return game.ending

    def _send_observation_and_rewards(self) -> None:
        self._send_observation()
        if rewards := self._game.pop_rewards():
            self._reward_stream.queue.put(format_rewards(rewards).encode(), self._game.game.ticks)

    def _send_observation(self) -> None:
        if observation := self._game.observe():
            self._observation_stream.queue.put(encode_observation(observation), self._game.game.ticks)

    def _send_frames(self) -> None:
        game = self._game.game
        for producer, stream in self._video_streams.items():
            stream.queue.put(encode_frame(render_video_frame(game, producer)), game.ticks)
            self._frame_counts[VIDEO_STREAMS[type(producer)].frame_type] += 1

    def _send_ending(self, ending: MissionEnded) -> None:
        """Send MissionEnded. It follows all undelayed messages, but overtakes delayed ones."""
        for stream in self._streams:
            if not stream.is_delayed:
                stream.flush_and_close()
        self._control.send_messages(write_mission_ended(ending, self._frame_counts).encode())
        # Wait for the driver, which cannot identify the user of a socket that is already closed.
        self._control.close_gracefully(CLOSE_TIMEOUT_SECONDS)
        for stream in self._streams:
            if stream.is_delayed:
                time.sleep(self.tick_seconds)  # the injected delay
                stream.flush_and_close()

    def _connect_to_agent(self, port_field: str) -> Channel:
        port = getattr(self.init.connection, port_field)
        channel = Channel.connect(self._agent_address, port, SEND_TIMEOUT_SECONDS)
        return self._resources.enter_context(channel)

    def _open_stream(self, port_field: str, max_delay_ticks: int) -> OutputStream:
        stream = OutputStream(self._connect_to_agent(port_field), DelayQueue(max_delay_ticks, self._game.rng))
        self._streams.append(stream)
        return stream


def compute_tick_seconds(mission: Mission) -> float:
    return 1 / max(1000 // mission.ms_per_tick, 1)  # the mod uses an integer tick rate


def render_video_frame(game: Game, producer: FrameProducer) -> VideoFrame:
    if isinstance(producer, DepthProducer):
        return VideoFrame(game.pose, game.render_depth(producer.width, producer.height).astype("<f4"))
    pixels = game.render_frame(producer.width, producer.height)
    return VideoFrame(
        game.pose, compute_luminance(pixels) if isinstance(producer, LuminanceProducer) else pixels
    )


def _create_error_ending(error: Exception) -> MissionEnded:
    if isinstance(error, WireError):
        return MissionEnded(description="MALMO_AGENT_NOT_RESPONDING")
    return MissionEnded(status="MOD_CRASHED", description=str(error))
