"""The driver for `malmo://` clients. `episode` explains how it keeps lock-step."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

from blockstep.bridge.drivers.handlers import require_one_agent
from blockstep.bridge.drivers.malmo.control import DIALECTS, PROBE_TIMEOUT_SECONDS, probe_supported_version
from blockstep.bridge.drivers.malmo.episode import MalmoEpisode
from blockstep.bridge.drivers.malmo.instrumentation import Instrumentation
from blockstep.bridge.drivers.malmo.session import AgentHostSession
from blockstep.bridge.drivers.malmo.synchronizer import TickSynchronizer
from blockstep.bridge.drivers.workarounds import apply_workarounds
from blockstep.bridge.drivers.world_reuse import WorldReusePolicy
from blockstep.mission_xml.model import Mission
from blockstep.tasks.client import ClientError, ClientStep


class MalmoClient:
    """A `Client` for Malmo 0.36 or 0.37. Timeouts are in seconds; `start_timeout` covers world generation."""

    def __init__(self, host: str, port: int, *, timeout: float = 60, start_timeout: float = 180) -> None:
        self._address = host, port
        self._timeout = timeout
        self._start_timeout = start_timeout
        self._world_reuse = WorldReusePolicy()
        self._episode: MalmoEpisode | None = None
        self.version = probe_supported_version(host, port, min(timeout, PROBE_TIMEOUT_SECONDS))
        self.dialect = DIALECTS[self.version]

    def start(self, mission: Mission, seed: int) -> ClientStep:
        require_one_agent(mission)
        self.close()
        # The protocol has no seed. The embedded client reads it from this ID; real Minecraft ignores it.
        experiment_id = f"blockstep-{uuid.uuid4().hex}-seed-{seed}"
        instrumentation = Instrumentation(apply_workarounds(self._world_reuse.prepare_mission(mission)))
        synchronizer = TickSynchronizer()
        try:
            session = AgentHostSession.reserve_and_start(
                *self._address,
                self.version,
                instrumentation.mission,
                experiment_id,
                synchronizer,
                self._start_timeout,
            )
        except BaseException:
            self._world_reuse.invalidate_world()
            raise
        episode = self._episode = MalmoEpisode(session, synchronizer, instrumentation, self._timeout)
        return self._run_step(lambda: episode.wait_for_start(self._start_timeout))

    def step(self, commands: Sequence[str], ticks: int = 1) -> ClientStep:
        episode = self._episode
        if episode is None:
            raise ClientError("No mission is running. Start one first.")
        batches = episode.scheduler.split_into_batches(commands)
        self._world_reuse.record_commands(commands)
        return self._run_step(lambda: episode.step(batches, ticks))

    def close(self) -> None:
        episode, self._episode = self._episode, None
        if episode:
            episode.close()

    def _run_step(self, step_episode: Callable[[], ClientStep]) -> ClientStep:
        """Call `step_episode`, and close the episode if it fails or ends."""
        try:
            step = step_episode()
        except BaseException:  # it is no longer known which commands have run
            self._world_reuse.invalidate_world()
            self.close()
            raise
        if step.ending:
            self.close()
        return replace(step, observation=self._world_reuse.rebase_statistics(step.observation))
