"""The snake game of Reynard's dojo thesis, with a tail or with only the head and the food."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from blockstep.engine.grid import snake as kernels
from blockstep.engine.grid.board import DIRECTION_COUNT, GRID_AGENT, Floor
from blockstep.engine.grid.rng import RngState
from blockstep.engine.grid.snake import CHANNEL_COUNT, FOOD, CellHistory, SnakeConfig
from blockstep.mission_xml.arena import (
    FULL_FLOOR_GRID,
    Tile,
    create_arena_mission,
    create_client_mission,
    create_floor_grid,
)
from blockstep.mission_xml.model import Mission
from blockstep.tasks.client import Client, ClientStep
from blockstep.tasks.grid.envs import (
    GridClientEnv,
    GridTask,
    GridVectorEnv,
    attach_step_result,
    create_rule_table,
)
from blockstep.tasks.options import SnakeOptions, parse_size
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Array, EnvStep, Info

DEFAULT_SIDE = 10  # cells
MAX_MOVES_PER_CELL = 5  # without food; gives the thesis' limit of 500 on a 10x10 board
TAIL_SUMMARY_SUFFIX = (
    ": the opening board. XML cannot grow a tail or lay more food; `blockstep run` does both."
)


class SnakeRewards(NamedTuple):
    """The total reward of each type of move."""

    move: float
    food: float
    crash: float


TAIL_REWARDS = SnakeRewards(move=-0.01, food=10, crash=-1)
HEAD_REWARDS = SnakeRewards(move=-1, food=100, crash=-1)


class SnakeLayout(NamedTuple):
    """The initial state of an episode."""

    agent_state: np.void
    floor: Floor  # flat, including the border
    cell_history: CellHistory
    rng: RngState


class Snake(GridTask):
    """The `snake` task. An observation has three layers, with north at the top.

    The board view has the head, the food and the tail. The centred view has the head at its centre, and
    shows the obstacles, the food, and the tail cells that will be vacated before the head can reach them.
    """

    config: SnakeConfig

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec
        self.options = spec.get_options(SnakeOptions)
        width, height = parse_size(self.options.size or DEFAULT_SIDE)
        has_tail = self.options.form != "head"
        is_centred = self.options.view != "board"
        max_moves = MAX_MOVES_PER_CELL * width * height
        self.config = SnakeConfig(width, height, max_moves, int(has_tail), int(is_centred))
        self.floor_shape = (height + 2, width + 2)

        self._rewards = rewards = TAIL_REWARDS if has_tail else HEAD_REWARDS
        self.tiles = (  # by block code; a mission adds a tile's reward to `rewards.move`
            Tile("sandstone"),
            Tile("cobblestone", is_solid=True),
            Tile(
                "redstone_block", reward=rewards.food - rewards.move, is_goal=not has_tail, is_consumable=True
            ),
            Tile("emerald_block", reward=rewards.crash - rewards.move, is_lethal=True),
        )
        self.rules = create_rule_table(self.tiles, rewards.move)
        view_shape = (2 * height + 1, 2 * width + 1) if is_centred else (height, width)
        self.observation_space = Box(0, 1, (CHANNEL_COUNT, *view_shape), np.uint8)
        self.action_space = Discrete(DIRECTION_COUNT)

    def reward_unit(self) -> float:
        return self._rewards.food

    def get_tabular_spec(self) -> TaskSpec:
        return self.spec.with_options(form=self.options.form or "head")

    def generate_layout(self, seed: int) -> SnakeLayout:
        """Generate the layout of the episode with `seed`."""
        layout = SnakeLayout(
            agent_state=np.zeros(1, GRID_AGENT)[0],
            floor=np.empty(self.cell_count, np.uint8),
            cell_history=np.zeros(self.cell_count, np.int32),
            rng=np.zeros(1, np.uint64),
        )
        kernels.reset_episode(self.config, self.spec.get_layout_seed(seed), *layout)
        return layout

    def compute_shortest_path_length(self, seed: int) -> int | None:
        if self.config.grows:
            return None
        layout = self.generate_layout(seed)
        head_x, head_z = self.get_cell_position(layout.agent_state["cell"])
        food_x, food_z = self.get_cell_position(layout.floor.tolist().index(FOOD))
        return abs(food_x - head_x) + abs(food_z - head_z)

    def select_info(self, action_mask: Array, state: object) -> Info:
        """Return `action_mask` as the `info` of the tail form, or `state` as that of the head form."""
        return {"action_mask": action_mask} if self.config.grows else {"state": state}

    def mission(self, seed: int) -> Mission:
        layout = self.generate_layout(seed)
        summary = f"Snake {self.config.width}x{self.config.height}, seed {self.spec.get_layout_seed(seed)}"
        return create_arena_mission(
            summary + TAIL_SUMMARY_SUFFIX if self.config.grows else summary,
            layout.floor.reshape(self.floor_shape),
            self.tiles,
            start=self.get_cell_position(layout.agent_state["cell"]),
            move_reward=self._rewards.move,
            max_moves=self.config.max_moves_without_food,
        )

    def vector_env(self, num_envs: int) -> "SnakeVectorEnv":
        return SnakeVectorEnv(self, num_envs)

    def client_env(self, client: Client) -> "SnakeClientEnv":
        return SnakeClientEnv(self, client)


class SnakeVectorEnv(GridVectorEnv):
    """A batch of snake envs on the engine."""

    task: Snake

    def __init__(self, task: Snake, num_envs: int) -> None:
        super().__init__(task, num_envs, kernels.step)
        self._floors = np.zeros((num_envs, task.cell_count), np.uint8)
        self._cell_histories = np.zeros((num_envs, task.cell_count), np.int32)
        self._rngs = np.zeros((num_envs, 1), np.uint64)

    def step_simulation(self, actions: NDArray[np.int64]) -> tuple[Array, Info]:
        observations = np.zeros(self.observations_shape, np.uint8)
        action_masks = np.empty((self.num_envs, DIRECTION_COUNT), np.bool_)
        states = np.empty(self.num_envs, np.int32)
        self.run_step_kernel(
            actions, self._floors, self._cell_histories, self._rngs, observations, action_masks, states
        )
        return observations, self.task.select_info(action_masks, states)

    def get_client_step(self, index: int) -> ClientStep:
        block_names = [
            self.task.tiles[code].block for code in self.task.get_interior(self._floors[index]).flat
        ]
        step = self.create_pose_step(index, {FULL_FLOOR_GRID: block_names})
        return _attach_snake_result(step, self.agent_states[index])


class SnakeClientEnv(GridClientEnv):
    """One snake env on a client. It draws the tail and the food, and reads the floor back on every step."""

    task: Snake

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        grid = create_floor_grid(FULL_FLOOR_GRID, self.task.config.width, self.task.config.height)
        self.start_mission(create_client_mission(self.task.mission(seed), self.frame_size, [grid]), seed)
        self.agent_state, self._floor, self._cell_history, self._rng = self.task.generate_layout(seed)
        return self._compute_observation()

    def step(self, action: int) -> EnvStep:
        task = self.task
        self.send_commands(task.commands(self.validate_action(action)))
        self.read_state(self._floor)
        previous_floor = self._floor.copy()
        kernels.finish_step(
            task.config, task.rules, self.agent_state, self._floor, self._cell_history, self._rng
        )
        commands = [
            self.create_setblock_command(task.get_cell_position(cell), self._floor[cell])
            for cell in np.flatnonzero(self._floor != previous_floor).tolist()
        ]
        if commands:
            self.send_commands(commands)
        return self.finish_step(*self._compute_observation())

    def get_client_step(self) -> ClientStep:
        return _attach_snake_result(self.raw_step, self.agent_state)

    def _compute_observation(self) -> tuple[Array, Info]:
        self.read_state(self._floor)
        observation = np.zeros(self.task.observation_space.shape, np.uint8)
        action_mask = np.empty(DIRECTION_COUNT, np.bool_)
        state = kernels.write_observation(
            self.task.config, self.agent_state, self._floor, self._cell_history, observation, action_mask
        )
        return observation, self.create_agent_info(**self.task.select_info(action_mask, np.int32(state)))


def _attach_snake_result(step: ClientStep, agent_state: np.void) -> ClientStep:
    return attach_step_result(step, agent_state, "food" if agent_state["success"] else "crash")
