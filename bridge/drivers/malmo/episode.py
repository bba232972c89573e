"""Lock-step stepping of one Malmo mission, although the game runs freely.

Under AgentHost, Minecraft never waits for the agent, so a step cannot be exactly one tick. Instead, a step

1. sends a command and waits for the mod to echo it,
2. waits until the server's statistics show the client's pose,
3. waits a few more ticks for grids and pickups, and
4. waits for a frame that was rendered from that pose.

For discrete moves, this gives exactly the action's result. Game time keeps passing meanwhile: time limits,
mobs and time rewards count every tick. With continuous movement, no reward is lost or duplicated and every
observation follows its commands, but a step lasts `ticks` ticks or more, so trajectories are not repeatable.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from blockstep.bridge.drivers.framing import WireError
from blockstep.bridge.drivers.handlers import get_verb
from blockstep.bridge.drivers.malmo.commands import CommandScheduler
from blockstep.bridge.drivers.malmo.instrumentation import Instrumentation
from blockstep.bridge.drivers.malmo.session import NORMAL_END_STATUSES, AgentHostSession
from blockstep.bridge.drivers.malmo.synchronizer import TickSynchronizer, are_poses_close
from blockstep.mission_xml.elements.observations import ObservationFromGrid, VideoProducer
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.rewards import add_rewards
from blockstep.tasks.client import ClientError, ClientStep

SETTLE_TICKS = 3  # for grids and pickups to catch up with the statistics
SERVER_COMMAND_TICKS = 3  # added for a command that runs on the server
MAX_REST_TICKS = 40  # the longest that a step waits for the player to stop
# A command counts as unhandled if it is not echoed within this time and then this many further ticks.
ECHO_TIMEOUT_SECONDS = 0.5
ECHO_TIMEOUT_TICKS = 20
# The mod reports these failures in the description of a mission whose status is ENDED.
ABORT_DESCRIPTIONS = ("MALMO_AGENT_NOT_RESPONDING", "MALMO_VIDEO_NOT_RESPONDING")


class MalmoEpisode:
    """One running mission. `synchronizer` must be the listener of `session`. Timeouts are in seconds."""

    def __init__(
        self,
        session: AgentHostSession,
        synchronizer: TickSynchronizer,
        instrumentation: Instrumentation,
        timeout: float,
    ) -> None:
        self.scheduler = CommandScheduler(instrumentation.mission)
        self._session = session
        self._sync = synchronizer
        self._instrumentation = instrumentation
        self._timeout = timeout
        self._has_video = instrumentation.mission.find(VideoProducer) is not None
        self._is_ending_possibly_doubled = False
        self._unacknowledged_verbs: Counter[str] = Counter()  # of the latest batch

    def wait_for_start(self, timeout: float) -> ClientStep:
        """Block until the mission has begun and every grid is reported, and return the initial step."""
        sync = self._sync
        handlers = self._instrumentation.mission.find_all(ObservationFromGrid)
        keys = {"TotalTime", *(grid.name for handler in handlers for grid in handler.grids)}
        with sync.lock:
            self._wait_for(
                "begin the mission", lambda: sync.has_begun and keys <= set(sync.observation), timeout
            )
            self._wait_until_settled(SETTLE_TICKS)
            return self._collect_step()

    def step(self, batches: list[list[str]], ticks: int) -> ClientStep:
        """Run `batches`, from `scheduler.split_into_batches`, in a step of at least `ticks` ticks."""
        with self._sync.lock:
            if not batches:
                self._wait_ticks(ticks)
                self._wait_until_settled(SETTLE_TICKS)
            for batch in batches:
                self._send_batch(batch)
                if batch is batches[-1]:
                    self._wait_ticks(ticks - 1)
                runs_on_server = any(map(self.scheduler.runs_on_server, batch))
                self._wait_until_settled(SETTLE_TICKS + (SERVER_COMMAND_TICKS if runs_on_server else 0))
            return self._collect_step()

    def close(self) -> None:
        """Close the sockets. The mod ends any mission whose messages it cannot deliver."""
        self._session.close()

    def _send_batch(self, batch: list[str]) -> None:
        """Send the commands of `batch`, and return in or after the tick that echoes them."""
        sync = self._sync
        if late_verbs := sync.acknowledged_verbs & self._unacknowledged_verbs:
            raise ClientError(
                f"{self._session.peer} ran `{next(iter(late_verbs))}` after its step, breaking lock-step. "
                "Reduce the machine's load, or increase MsPerTick."
            )
        lines = batch
        if self.scheduler.needs_turn(batch[0]):
            self._wait_for("send the agent's turn key", lambda: "turn_key" in sync.observation)
            lines = [f"{sync.observation.get('turn_key')} {batch[0]}"]
        if sync.ending:
            return
        sync.acknowledged_verbs.clear()
        try:
            self._session.send_commands(lines)
        except WireError:
            self._wait_for("accept commands", lambda: False)  # raises unless the mission has just ended
        expected_verbs = Counter(
            get_verb(line)
            for line, command in zip(lines, batch, strict=True)
            if self.scheduler.is_acknowledged(command)
        )
        self._wait_for_echo(expected_verbs)
        self._unacknowledged_verbs = expected_verbs - sync.acknowledged_verbs
        self._is_ending_possibly_doubled = len(batch) > 1 and bool(sync.ending and self._unacknowledged_verbs)
        sync.acknowledged_verbs.clear()

    def _wait_for_echo(self, expected_verbs: Counter[str]) -> None:
        sync = self._sync

        def is_echoed() -> bool:
            return expected_verbs <= sync.acknowledged_verbs

        if not sync.wait_until(is_echoed, ECHO_TIMEOUT_SECONDS):
            last_tick = sync.ticks.client + ECHO_TIMEOUT_TICKS
            self._wait_for("tick", lambda: is_echoed() or sync.ticks.client >= last_tick)

    def _wait_ticks(self, ticks: int) -> None:
        last_tick = self._sync.ticks.client + ticks
        self._wait_for("tick", lambda: self._sync.ticks.client >= last_tick)

    def _wait_until_settled(self, margin_ticks: int) -> None:
        """Block until the server's reports have caught up with the current tick and the player is at rest."""
        sync = self._sync
        start_ticks = sync.ticks

        def has_timed_out() -> bool:
            return sync.ticks.has_advanced(start_ticks, MAX_REST_TICKS)

        def wait_for_server(tick: int) -> None:
            self._wait_for("tick", lambda: sync.server_pose_tick >= tick or has_timed_out())
            caught_up_ticks = sync.ticks
            self._wait_for("tick", lambda: sync.ticks.has_advanced(caught_up_ticks, margin_ticks))

        target_tick = start_ticks.client
        wait_for_server(target_tick)
        if self.scheduler.stops_automatically:
            while sync.last_move_tick > target_tick and not (sync.ending or has_timed_out()):
                target_tick = sync.last_move_tick
                wait_for_server(target_tick)

    def _collect_step(self) -> ClientStep:
        sync = self._sync
        if self._has_video:
            self._wait_for_frame()
        rewards = self._instrumentation.filter_rewards(sync.pop_rewards())
        if ending := sync.ending:
            self._raise_if_aborted(ending)
            if self._is_ending_possibly_doubled:
                ending = self.scheduler.deduplicate_ending(ending)
            end_rewards = self._instrumentation.filter_rewards(ending.rewards, is_final=True)
            ending = replace(ending, rewards=end_rewards)
            add_rewards(rewards, end_rewards)
        return ClientStep(
            observation=self._instrumentation.filter_observation(sync.pop_observation()),
            rewards=rewards,
            frame=sync.frame.pixels.copy() if sync.frame else None,
            ending=ending,
        )

    def _wait_for_frame(self) -> None:
        """Block until a new frame arrives. It must match the player's pose, unless the player has moved."""
        sync = self._sync
        start_frame_count = sync.frame_count
        start_tick = sync.ticks.client
        pose = sync.pose

        def has_frame() -> bool:
            if sync.frame_count == start_frame_count or sync.frame is None or pose is None:
                return False
            return sync.last_move_tick >= start_tick or are_poses_close(sync.frame.pose, pose)

        self._wait_for("send a frame", has_frame)

    def _raise_if_aborted(self, ending: MissionEnded) -> None:
        has_abort_description = any(description in ending.description for description in ABORT_DESCRIPTIONS)
        if ending.status not in NORMAL_END_STATUSES or has_abort_description:
            cause = " ".join(f"{ending.status} {ending.description}".split())
            raise ClientError(f"{self._session.peer} aborted the mission ({cause}). See its log.")

    def _wait_for(self, action: str, condition: Callable[[], object], timeout: float | None = None) -> None:
        """Block until `condition` holds or the mission ends. `action` is used in the timeout error."""
        timeout = timeout or self._timeout
        if not self._sync.wait_until(condition, timeout):
            raise ClientError(
                f"Timed out after {timeout:g} s waiting for {self._session.peer} to {action}. See its log."
            )
