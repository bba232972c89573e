"""The envs of a mission file. The engine and client envs compute their results with the same kernel."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.voxel.observations.observer import ObservationBuilder
from blockstep.engine.voxel.player.commands import CommandParser
from blockstep.engine.voxel.player.scripts import create_script_table
from blockstep.engine.voxel.simulation import SimulationBatch
from blockstep.engine.voxel.tick import step_batch
from blockstep.mission_xml.ending import ENDED
from blockstep.mission_xml.success import SuccessCriteria
from blockstep.tasks.client import Client, ClientError, ClientStep
from blockstep.tasks.client_env import ClientEnv
from blockstep.tasks.mission.evaluator import StepEvaluator
from blockstep.tasks.mission.state import ClientState, StateEncoder
from blockstep.tasks.mission.transforms import replace_video
from blockstep.tasks.task import Array, EnvStep, Info, Task, TaskEnv, TaskVectorEnv, VectorStep

if TYPE_CHECKING:
    from blockstep.engine.voxel.render.renderer import Renderer

INFO_KEYS = ("seed", "score", "success", "state")


class ObservationConfig(NamedTuple):
    """How the envs of a mission compute their observations."""

    encoders: tuple[StateEncoder, ...]
    frame_size: tuple[int, int] | None  # None if the agent observes state features instead of frames
    view_distance: int | None  # blocks


class MissionVectorEnv(TaskVectorEnv):
    """A batch of mission envs on the engine."""

    def __init__(self, task: Task, config: ObservationConfig, num_envs: int) -> None:
        super().__init__(task, num_envs)
        self._config = config
        mission = task.mission(0)
        parser = CommandParser(mission)
        scripts = [
            [command for text in task.commands(action) if (command := parser.parse_command(text))]
            for action in range(task.action_space.n)
        ]
        self._simulation = SimulationBatch(mission, num_envs)
        if any(command.needs_interaction for script in scripts for command in script):
            self._simulation.enable_interaction()
        self._until_landed = not parser.has_continuous_movement
        self._scripts = create_script_table(scripts)
        self.evaluator = StepEvaluator(
            config.encoders, task.spec.layout_seed, self._simulation.worlds, has_blocks=True
        )
        self._frames: Array | None = None

    @cached_property
    def _renderer(self) -> "Renderer":
        # Imported on first use, so that an env that observes state features does not load the renderer.
        from blockstep.engine.voxel.render.renderer import Renderer

        return Renderer(self._simulation, self._config.view_distance)

    def start_episodes(self, seeds: NDArray[np.int64]) -> tuple[Array, Info]:
        return self.reset_simulation(seeds), self._collect_info()

    def step(self, actions: Array) -> VectorStep:
        observations = self.step_simulation(self.validate_actions(actions))
        columns = self.evaluator.columns
        return (
            observations,
            columns["reward"].copy(),
            columns["terminated"].copy(),
            columns["truncated"].copy(),
            self._collect_info(),
        )

    def reset_simulation(self, seeds: NDArray[np.int64]) -> Array:
        """Start the episodes with `seeds`. Return the observations; `evaluator` has the other results."""
        self._simulation.request_reset(np.arange(self.num_envs), self.evaluator.start_episodes(seeds))
        self.seeds = self.evaluator.columns["seed"]
        return self._run_step(np.zeros(self.num_envs, np.int64))

    def step_simulation(self, actions: NDArray[np.int64]) -> Array:
        """Take one step. Return the observations; `evaluator` has the other results."""
        simulation = self._simulation
        if simulation.world_builder.depends_on_seed:  # otherwise the kernel resets the world itself
            reset_indices = simulation.needs_reset.nonzero()[0]
            if len(reset_indices):
                simulation.request_reset(reset_indices, simulation.next_seeds[reset_indices])
        return self._run_step(actions)

    def get_client_step(self, index: int) -> ClientStep:
        builder = ObservationBuilder(self._simulation, index)
        rewards, ending = self._simulation.rule_tables[0].get_step_outcome(builder.agent)
        step = ClientStep(
            observation=builder.observe(),
            rewards=rewards,
            frame=None if self._frames is None else self._frames[index],
            ending=ending,
        )
        return self.evaluator.attach_reward(index, step)

    def render_frame(self, index: int, size: tuple[int, int]) -> Array | None:
        if self._frames is not None:
            return np.asarray(self._frames[index])
        return np.asarray(self._renderer.render_frames(*size, slice(index, index + 1))[0])

    def _run_step(self, actions: NDArray[np.int64]) -> Array:
        if not step_batch(self._simulation.worlds, self._scripts, actions, 1, self._until_landed):
            raise self.task.create_invalid_action_error(actions)
        features = self.evaluator.evaluate()
        if not self._config.frame_size:
            return features
        self._frames = self._renderer.render_frames(*self._config.frame_size)
        return self._frames

    def _collect_info(self) -> Info:
        return self.create_info(**{key: self.evaluator.columns[key].copy() for key in INFO_KEYS})


class MissionEnv(TaskEnv):
    """One mission env on the engine. It avoids the arrays that a vector env allocates on each step."""

    def __init__(self, vector_env: MissionVectorEnv) -> None:
        super().__init__(vector_env.task)
        self._vector_env = vector_env
        self._actions = np.zeros(1, np.int64)
        self._action_count = int(self.task.action_space.n)

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        observations = self._vector_env.reset_simulation(np.array([seed]))
        *_, info = self._vector_env.evaluator.get_single_result()
        return observations[0], info

    def step(self, action: int) -> EnvStep:
        # `validate_action` is slow compared with a step, so the common case skips it.
        is_valid = (
            type(action) in (int, np.int64)
            and 0 <= action < self._action_count
            and self.episode_seed is not None
        )
        self._actions[0] = action if is_valid else self.validate_action(action)
        observations = self._vector_env.step_simulation(self._actions)
        return observations[0], *self._vector_env.evaluator.get_single_result()

    def get_client_step(self) -> ClientStep:
        return self._vector_env.get_client_step(0)

    def render_frame(self, size: tuple[int, int]) -> Array | None:
        return self._vector_env.render_frame(0, size)


class MissionClientEnv(ClientEnv):
    """One mission env on a client, which supplies all observations, rewards and endings."""

    def __init__(self, task: Task, config: ObservationConfig, client: Client) -> None:
        super().__init__(task, client)
        self._config = config
        self._mission = task.mission(0)
        self._success_criteria = SuccessCriteria(self._mission)
        self._state = ClientState()
        self._evaluator = StepEvaluator(
            config.encoders, task.spec.layout_seed, self._state.worlds, has_blocks=False
        )

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        layout_seeds = self._evaluator.start_episodes(np.array([seed]))
        mission = replace_video(self._mission, self._config.frame_size or self.frame_size)
        self.start_mission(mission, int(layout_seeds[0]))
        observation, *_, info = self._evaluate_step()
        return observation, info

    def step(self, action: int) -> EnvStep:
        commands = self.task.commands(self.validate_action(action))
        self.require_running_episode(has_ended=self._evaluator.columns["needs_reset"][0])
        if self.raw_step.ending:  # the mission ended on its first tick, which a reset cannot report
            self.receive_step(self.raw_step.with_rewards({}))
        else:
            self.send_commands(commands)
        return self._evaluate_step()

    def get_client_step(self) -> ClientStep:
        return self._evaluator.attach_reward(0, self.raw_step)

    def _evaluate_step(self) -> EnvStep:
        step = self.observed_step
        agent = self._state.agent
        agent["rewards"][0] = sum(step.rewards.values())
        agent["reward_mask"] = 1
        agent["ending"] = (
            ENDED | self._success_criteria.classify_ending(step.ending.description) if step.ending else 0
        )
        try:
            observation = self._evaluator.evaluate_observation(step.observation, self._state)
        except (KeyError, ValueError) as error:
            raise ClientError(f"The client's observation does not match the mission: {error}.") from None
        if self._config.frame_size:
            if step.frame is None:
                raise ClientError("The client sent no frame. See its log.")
            observation = step.frame
        return observation, *self._evaluator.get_single_result()
