"""The Client implementation that runs the voxel engine in this process."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.voxel.game import Game
from blockstep.engine.voxel.player.commands import CommandParser
from blockstep.mission_xml.elements.observations import VideoProducer
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.rewards import add_rewards
from blockstep.tasks.client import ClientError, ClientStep


class EmbeddedClient:
    """A client whose game advances only in `start` and `step`.

    Unlike Minecraft, it also returns an observation for the final step of an episode.

    With discrete movement, a step lasts until the player has landed, as on any client. `exact_ticks` disables
    that.
    """

    dialect = None

    def __init__(self, exact_ticks: bool = False) -> None:
        self._game: Game | None = None
        self._exact_ticks = exact_ticks
        self._renders_video = False
        self._waits_for_landing = False

    def start(self, mission: Mission, seed: int) -> ClientStep:
        self._game = Game(mission, seed)
        self._renders_video = bool(mission.find(VideoProducer))
        self._waits_for_landing = not (self._exact_ticks or CommandParser(mission).has_continuous_movement)
        return self.step(())

    def step(self, commands: Sequence[str], ticks: int = 1) -> ClientStep:
        game = self._game
        if game is None or game.ending:
            raise ClientError("No mission is running. Start one before taking a step.")
        for command in commands:
            game.run_command(command)
        for _ in range(ticks - 1):
            game.tick()
        game.tick(until_landed=self._waits_for_landing)
        rewards = game.pop_rewards()
        if game.ending:
            add_rewards(rewards, game.ending.rewards)
        frame = game.render_frame() if self._renders_video else None
        return ClientStep(observation=game.observe(), rewards=rewards, frame=frame, ending=game.ending)

    def render_frame(self, size: tuple[int, int]) -> NDArray[np.uint8] | None:
        """Render the current tick, whether or not the mission has a VideoProducer."""
        return self._game.render_frame(*size) if self._game else None

    def close(self) -> None:
        self._game = None
