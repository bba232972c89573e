"""The driver for `minerl://` clients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from blockstep.bridge.drivers.framing import Channel
from blockstep.bridge.drivers.handlers import require_one_agent, validate_commands
from blockstep.bridge.drivers.minerl.episode_0_4 import MineRL04Episode
from blockstep.bridge.drivers.minerl.episode_1_0 import MineRL10Episode
from blockstep.bridge.drivers.minerl.wire import MineRLVersion, probe_version
from blockstep.bridge.drivers.world_reuse import WorldReusePolicy
from blockstep.errors import UsageError
from blockstep.mission_xml.dialects import Dialect
from blockstep.mission_xml.model import Mission
from blockstep.tasks.client import ClientError, ClientStep


class MineRLClient:
    """A `Client` for MineRL 0.4 or 1.0. Timeouts are in seconds; `start_timeout` covers world generation.

    The version is detected from the client. The embedded client implements both, and acts as 0.4 unless
    `version` is "1.0".
    """

    def __init__(
        self,
        host: str,
        port: int,
        version: str | None = None,
        *,
        timeout: float = 60,
        start_timeout: float = 240,
    ) -> None:
        if version not in (None, *get_args(MineRLVersion)):
            raise UsageError(
                f"Unknown MineRL version {version!r}. Pass version=0.4 or version=1.0, or omit it."
            )
        self._address = host, port
        self._timeout = timeout
        self._start_timeout = start_timeout
        detected_version = probe_version(host, port, timeout)
        if detected_version == "1.0" and version == "0.4":
            raise ClientError(
                f"{host}:{port} runs MineRL 1.0, not 0.4. Remove the version option, or launch 0.4."
            )
        self.version = version or detected_version
        self.dialect: Dialect = "minerl-1.0" if self.version == "1.0" else "minerl"
        self._world_reuse = WorldReusePolicy()
        self._episode: MineRL04Episode | MineRL10Episode | None = None

    def start(self, mission: Mission, seed: int) -> ClientStep:
        require_one_agent(mission)
        self._close_session()  # the new session's first request ends the old mission
        try:
            if self.version == "1.0":
                episode: MineRL04Episode | MineRL10Episode = MineRL10Episode(mission, seed)
            else:
                episode = MineRL04Episode(self._world_reuse.prepare_mission(mission), seed)
            channel = Channel.connect(*self._address, self._start_timeout)
            self._episode = episode
            episode.session.start_mission(channel)
            step = episode.run_initial_step()
        except BaseException:
            self._abort_episode()
            raise
        channel.timeout = self._timeout
        return self._finish_step(step)

    def step(self, commands: Sequence[str], ticks: int = 1) -> ClientStep:
        if self._episode is None:
            raise ClientError("No mission is running. Start one first.")
        commands = validate_commands(commands)
        self._world_reuse.record_commands(commands)
        try:
            return self._finish_step(self._episode.step(commands, ticks))
        except BaseException:  # it is no longer known which ticks have run
            self._abort_episode()
            raise

    def close(self) -> None:
        if self._episode:
            self._episode.session.quit_mission()
        self._close_session()

    def _finish_step(self, step: ClientStep) -> ClientStep:
        if step.ending:
            self._close_session()
        observation = self._world_reuse.rebase_statistics(step.observation)
        return step if observation is step.observation else replace(step, observation=observation)

    def _abort_episode(self) -> None:
        self._world_reuse.invalidate_world()
        self._close_session()

    def _close_session(self) -> None:
        episode, self._episode = self._episode, None
        if episode:
            episode.session.close()
