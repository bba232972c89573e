"""A user's mission file as a task."""

import logging
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box, Discrete

from blockstep.engine.voxel.observations.features import STATES_PER_CELL
from blockstep.errors import UsageError
from blockstep.mission_xml.check import find_warnings
from blockstep.mission_xml.diagnostics.pitfalls import NO_REWARD
from blockstep.mission_xml.elements.observations import VideoProducer
from blockstep.mission_xml.limits import require_within_limits
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.success import SuccessCriteria
from blockstep.mission_xml.syntax.layout import iter_elements
from blockstep.tasks.client import Client
from blockstep.tasks.mission.analysis import analyse_mission
from blockstep.tasks.mission.compatibility import add_default_observations, list_missing_requirements
from blockstep.tasks.mission.encoding import Encoding, derive_encoding, sort_handlers
from blockstep.tasks.mission.envs import MissionClientEnv, MissionEnv, MissionVectorEnv, ObservationConfig
from blockstep.tasks.mission.state import create_state_encoders
from blockstep.tasks.mission.transforms import prepare_endings, replace_video
from blockstep.tasks.options import MissionOptions, parse_size
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Task

DEFAULT_FRAME_SIZE = (84, 84)  # pixels

logger = logging.getLogger(__name__)


class MissionTask(Task):
    """A task whose world, rewards and endings are those of a mission file.

    A step runs an action's commands and one tick, or as many ticks as a discrete move takes to land.
    Its reward is the sum over the reward dimensions.
    """

    supports_lazy_rendering = True

    def __init__(self, spec: TaskSpec) -> None:
        self.options = spec.get_options(MissionOptions)
        self.frame_size = None
        if self.options.observe == "pixels":
            self.frame_size = parse_size(self.options.frame) if self.options.frame else DEFAULT_FRAME_SIZE

        mission = _parse_single_agent_mission(spec)
        if spec.encoding is None:
            analysis = analyse_mission(mission, spec.layout_seed)
            self.encoding = derive_encoding(sort_handlers(mission), analysis, self.observes_frames)
            self.spec = replace(spec, encoding=self.encoding.to_json())
        else:
            self.encoding = Encoding.from_json(spec.encoding)
            self.spec = spec
        mission = add_default_observations(mission, self.encoding)
        if missing := list_missing_requirements(mission, self.encoding):
            raise UsageError(
                f"The agent cannot play {spec.name}, which lacks {'; '.join(missing)}. "
                "Add what is missing to the mission, or train an agent on it."
            )
        self._mission = prepare_endings(mission, self.options.success)
        self.warnings = self._collect_warnings(mission)

        self.actions = self.encoding.actions
        self.action_space = Discrete(len(self.actions))
        self._observation_config = ObservationConfig(
            encoders=create_state_encoders(self.encoding.states, mission),
            frame_size=self.frame_size,
            view_distance=self.options.view_distance,
        )
        self.observation_space = self._create_observation_space()
        width, _, depth = self.encoding.states[0].arena_size
        self.arena_state_count = STATES_PER_CELL * width * depth

    @property
    def observes_frames(self) -> bool:
        return bool(self.frame_size)

    def mission(self, seed: int) -> Mission:
        return replace_video(self._mission, self.frame_size) if self.frame_size else self._mission

    def commands(self, action: int) -> tuple[str, ...]:
        return self.actions[action]

    def get_feature_slice(self, encoding: Encoding) -> slice:
        """Return the part of an observation that an agent with `encoding` expects."""
        if self.frame_size:
            return slice(None)
        encoder = self._observation_config.encoders[self.encoding.states.index(encoding.states[0])]
        return slice(encoder.feature_range.start, encoder.feature_range.stop)

    def vector_env(self, num_envs: int) -> MissionVectorEnv:
        return MissionVectorEnv(self, self._observation_config, num_envs)

    def single_env(self) -> MissionEnv:
        return MissionEnv(self.vector_env(1))

    def client_env(self, client: Client) -> MissionClientEnv:
        if self.options.view_distance is not None:
            logger.warning("--view-distance has no effect on a client, which uses its own view distance.")
        return MissionClientEnv(self, self._observation_config, client)

    def _collect_warnings(self, mission: Mission) -> tuple[str, ...]:
        warnings = [
            warning.text for warning in find_warnings(mission) if warning.message != NO_REWARD.message
        ]
        if self.options.success is None and (ambiguity := SuccessCriteria(mission).describe_ambiguity()):
            warnings.append(ambiguity)
        return tuple(warnings)

    def _create_observation_space(self) -> Box:
        if not self.frame_size:
            return Box(0, 1, (self._observation_config.encoders[-1].feature_range.stop,), np.uint8)
        width, height = self.frame_size
        video = self._mission.find(VideoProducer)
        channel_count = 4 if video and video.want_depth else 3
        return Box(0, 255, (height, width, channel_count), np.uint8)


def _parse_single_agent_mission(spec: TaskSpec) -> Mission:
    mission = parse_mission(spec.xml or "")
    if len(mission.agents) > 1:
        raise UsageError(f"{spec.name} has {len(mission.agents)} agents. Keep one AgentSection.")
    # The limits on the other elements apply only to the engine, which checks them itself.
    require_within_limits([mission.generator, *iter_elements(mission.agent)])
    return mission
