"""Treechop's envs, on the engine and on a client."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.seeds import get_next_seed
from blockstep.engine.voxel.content.items import ITEM_IDS
from blockstep.engine.voxel.observations.frame_stack import FrameStacker
from blockstep.engine.voxel.observations.observer import ObservationBuilder
from blockstep.engine.voxel.player.commands import CommandParser
from blockstep.engine.voxel.player.scripts import (
    Script,
    branch_on_pitch,
    create_script_table,
    skip_unchanged_controls,
)
from blockstep.engine.voxel.render.renderer import Renderer
from blockstep.engine.voxel.simulation import SimulationBatch
from blockstep.engine.voxel.tick import step_batch
from blockstep.mission_xml.elements.base import MINERL
from blockstep.mission_xml.ending import BY_DEATH, MissionEnded
from blockstep.tasks.client import Client, ClientError, ClientStep
from blockstep.tasks.client_env import EMPTY_STEP, ClientEnv
from blockstep.tasks.frames import FRAME_SIDE, STACK_SHAPE, stack_frames
from blockstep.tasks.task import Array, EnvStep, Info, SingleEnv, Task, TaskVectorEnv, VectorStep
from blockstep.tasks.treechop.actions import ACTION_REPEAT, NO_OP, TreechopAction
from blockstep.tasks.treechop.config import ENGINE_DIALECT, TIME_UP, TreechopConfig

LOG_ITEMS = ("log", "log2")
DEATH_STATUS = "PLAYER_DIED"
TIME_UP_ENDING = MissionEnded(status="ENDED", description=TIME_UP, rewards={})


def _create_script(action: TreechopAction, parser: CommandParser) -> Script:
    commands = [command for text in action.get_commands() if (command := parser.parse_command(text))]
    return skip_unchanged_controls(commands)


class TreechopVectorEnv(TaskVectorEnv):
    """A batch of treechop envs on the engine."""

    def __init__(self, task: Task, config: TreechopConfig, num_envs: int) -> None:
        super().__init__(task, num_envs)
        self._simulation = SimulationBatch(task.mission(0), num_envs)
        self._simulation.enable_interaction()
        parser = CommandParser(self._simulation.mission)
        no_op = _create_script(NO_OP, parser)
        scripts = [
            branch_on_pitch(action.pitch_range, _create_script(action, parser), no_op)
            for action in config.actions
        ]
        self._scripts = create_script_table(scripts)
        self._frame_stacker = FrameStacker(self._simulation, ACTION_REPEAT, STACK_SHAPE)
        self._agents = self._simulation.agents[:, 0]
        self._is_log_item = np.zeros(max(ITEM_IDS.values()) + 1, np.bool_)  # by item id
        self._is_log_item[[ITEM_IDS[name] for name in LOG_ITEMS]] = True

    @cached_property
    def _renderer(self) -> Renderer:
        return Renderer(self._simulation)

    def start_episodes(self, seeds: NDArray[np.int64]) -> tuple[Array, Info]:
        self._reset_envs(np.arange(self.num_envs), seeds)
        observations, *_, info = self._run_step(np.zeros(self.num_envs, np.int64))
        return observations, info

    def step(self, actions: Array) -> VectorStep:
        actions = self.validate_actions(actions)
        assert self.seeds is not None
        reset_indices = np.flatnonzero(self._agents["ending"] * ~self._simulation.needs_reset)
        if len(reset_indices):
            self.seeds[reset_indices] = get_next_seed(self.seeds[reset_indices])
            self._reset_envs(reset_indices, self.seeds[reset_indices])
        return self._run_step(actions)

    def get_client_step(self, index: int, frame_size: tuple[int, int] | None = None) -> ClientStep:
        builder = ObservationBuilder(self._simulation, index)
        rewards, ending = self._simulation.rule_tables[0].get_step_outcome(builder.agent)
        width, height = frame_size or (FRAME_SIDE, FRAME_SIDE)
        return ClientStep(
            observation=builder.observe(),
            rewards=rewards,
            frame=self._renderer.render_frames(width, height, slice(index, index + 1))[0],
            ending=ending,
        )

    def _reset_envs(self, indices: NDArray[np.int64], seeds: NDArray[np.int64]) -> None:
        layout_seeds = [self.task.spec.get_layout_seed(seed) for seed in seeds.tolist()]
        self._simulation.request_reset(indices, np.array(layout_seeds))

    def _run_step(self, actions: NDArray[np.int64]) -> VectorStep:
        assert self.seeds is not None
        observations = self._frame_stacker.allocate_output()
        if not step_batch(self._simulation.worlds, self._scripts, actions, ACTION_REPEAT, False):
            raise self.task.create_invalid_action_error(actions)
        agents = self._agents
        rewards = agents["rewards"][:, 0] * (agents["reward_mask"] & 1)
        stacks = agents["inventory"]
        log_counts = (stacks["count"] * self._is_log_item[stacks["code"] >> 4]).sum(axis=1, dtype=np.float64)
        terminated = (agents["ending"] & BY_DEATH) != 0
        truncated = (agents["ending"] != 0) & ~terminated
        info = self.create_info(
            seed=self.seeds.copy(), score=log_counts, success=truncated & (log_counts > 0)
        )
        return observations, rewards, terminated, truncated, info


class TreechopEnv(SingleEnv):
    """One treechop env on the engine. `frame_size` sets the size of its video, not of its observations."""

    _vector_env: TreechopVectorEnv

    def get_client_step(self) -> ClientStep:
        return self._vector_env.get_client_step(0, self.frame_size)


class TreechopClientEnv(ClientEnv):
    """One treechop env on a client, which supplies the pitch, frame, reward and inventory on every tick.

    The env counts steps itself instead of using the mission's time limit, because Malmo does not wait for
    the agent between ticks.
    """

    def __init__(self, task: Task, config: TreechopConfig, client: Client) -> None:
        super().__init__(task, client)
        self._config = config
        self._dialect = client.dialect or ENGINE_DIALECT
        self._key_commands = NO_OP.get_key_commands()  # the current key states
        self._log_count = 0
        self._remaining_steps = 0
        self._latest_step = EMPTY_STEP  # the last tick of the step, with the rewards of all its ticks

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        self._key_commands = NO_OP.get_key_commands()
        self._log_count = 0
        self._remaining_steps = self._config.max_episode_steps
        mission = self.task.get_dialect_mission(self._dialect, seed).with_server_handlers(quits=())
        self.start_mission(mission, self.task.spec.get_layout_seed(seed))
        if self.raw_step.ending:
            raise ClientError("The client ended the mission before its first step. See its log.")
        frame = self._process_tick()
        self._latest_step = replace(self.observed_step, frame=frame)
        return stack_frames([frame]), self.create_info(np.float64(self._log_count), success=False)

    def step(self, action: int) -> EnvStep:
        repeated_action = self._config.actions[self.validate_action(action)]
        self.require_running_episode(has_ended=bool(self._latest_step.ending))
        frames: list[Array] = []
        reward = 0.0
        while len(frames) < ACTION_REPEAT and not self.raw_step.ending:
            self._send_action(repeated_action.get_tick_action(self.observed_step.observation["Pitch"]))
            frames.append(self._process_tick())
            reward += sum(self.raw_step.rewards.values())

        self._remaining_steps -= 1
        ending = self.raw_step.ending or (None if self._remaining_steps else TIME_UP_ENDING)
        last_tick = replace(self.observed_step, frame=frames[-1], ending=ending)
        self._latest_step = last_tick.with_rewards({0: reward} if reward else {})
        terminated = bool(ending and ending.status == DEATH_STATUS)
        truncated = bool(ending) and not terminated
        info = self.create_info(np.float64(self._log_count), success=truncated and self._log_count > 0)
        return stack_frames(frames[1:] or frames), reward, terminated, truncated, info

    def get_client_step(self) -> ClientStep:
        return self._latest_step

    def _send_action(self, action: TreechopAction) -> None:
        """Run one tick. Only changed key states are sent, because a repeated press is another click."""
        if self._dialect in MINERL:
            commands = action.get_commands()
        else:  # Malmo has no relative camera command
            pose = self.observed_step.observation
            rotations = {"Pitch": action.pitch, "Yaw": action.yaw}
            camera_commands = [
                f"set{axis} {pose[axis] + angle}" for axis, angle in rotations.items() if angle
            ]
            commands = (*action.get_key_commands(), *camera_commands)
        self.send_commands([command for command in commands if command not in self._key_commands])
        self._key_commands = action.get_key_commands()

    def _process_tick(self) -> Array:
        """Update the log count from the latest tick, and return the central crop of its frame."""
        # Only the tick that ends the mission may be unobserved.
        tick = self.observed_step if self.raw_step.ending else self.raw_step
        if tick.frame is None or not {"Pitch", "Yaw"} <= tick.observation.keys():
            raise ClientError("The client sent no frame, or no pose. See its log.")
        stacks = tick.observation.get("inventory", ())
        held_count = sum(stack["quantity"] for stack in stacks if stack["type"] in LOG_ITEMS)
        self._log_count = max(self._log_count, held_count)  # a death empties the inventory
        top, left = ((side - FRAME_SIDE) // 2 for side in tick.frame.shape[:2])
        return np.ascontiguousarray(tick.frame[top:, left:][:FRAME_SIDE, :FRAME_SIDE])
