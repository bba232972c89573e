"""The Dungeon Masters task: reach the lapis block, observing only the 3x3 floor cells around the agent."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from blockstep.engine.grid import dungeon as kernels
from blockstep.engine.grid.board import DIRECTION_COUNT, Floor, apply_block_rule, reset_agent
from blockstep.engine.grid.dungeon_layout import (
    LAVA,
    START_X,
    START_Z,
    WALL_LENGTH,
    DungeonConfig,
    generate_layout,
)
from blockstep.engine.grid.paths import compute_distances
from blockstep.errors import UsageError
from blockstep.mission_xml.arena import (
    FEET_GRID,
    FLOOR_GRID,
    Tile,
    create_arena_mission,
    create_client_mission,
)
from blockstep.mission_xml.model import Mission
from blockstep.tasks.client import Client, ClientStep
from blockstep.tasks.grid.envs import (
    CellPosition,
    GridClientEnv,
    GridTask,
    GridVectorEnv,
    attach_step_result,
    create_rule_table,
)
from blockstep.tasks.options import DungeonOptions, parse_size
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Array, EnvStep, Info

DEFAULT_SIDE = 25  # cells
DEFAULT_BONUS_COUNT = 10
ENEMY_PATCH_CELLS = 9
VIEW_SIDE = 3  # cells
VIEW_CENTRE = 4  # the index of the agent's cell in the flattened view
MOVE_REWARD = -1.0
TILES = (  # by block code
    Tile("sandstone"),
    Tile("lava", reward=-10_000, is_lethal=True),
    Tile("lapis_block", reward=1000, is_goal=True),
    Tile("red_sandstone", reward=-100, is_lethal=True),
    Tile("stone"),
    Tile("gold_block", is_solid=True),
    Tile("grass", reward=20, is_consumable=True),
    Tile("cobblestone"),
)
RULES = create_rule_table(TILES, MOVE_REWARD)


class DungeonLayout(NamedTuple):
    """The initial state of an episode."""

    floor: Floor  # block codes by [z + 1, x + 1], including the border
    enemies: list[CellPosition]


class Dungeon(GridTask):
    """The `dungeon` task. An observation is the one-hot encoding of the last five 3x3 views."""

    config: DungeonConfig
    tiles = TILES
    rules = RULES

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec
        self.config = _create_config(spec.get_options(DungeonOptions))
        self.floor_shape = (self.config.height + 2, self.config.width + 2)
        self.observation_space = Box(0, 1, (kernels.HISTORY_CELLS * kernels.BLOCK_TYPE_COUNT,), np.uint8)
        self.action_space = Discrete(DIRECTION_COUNT)

    def generate_layout(self, seed: int) -> DungeonLayout:
        """Generate the layout of the episode with `seed`."""
        floor = np.empty(self.floor_shape, np.uint8)
        enemy_cells = np.empty(self.config.enemy_count, np.int32)
        generate_layout(self.config, RULES, self.spec.get_layout_seed(seed), floor.reshape(-1), enemy_cells)
        return DungeonLayout(floor, [self.get_cell_position(cell) for cell in enemy_cells.tolist()])

    def compute_goal_distances(self, seed: int) -> NDArray[np.int32]:
        """Return the length of the shortest safe path from each cell to the goal, or -1 if there is none."""
        floor = self.generate_layout(seed).floor
        goal = self.get_cell_index(self.config.width - 1, self.config.height - 1)
        return compute_distances(goal, floor.reshape(-1), floor.shape[1], RULES).reshape(floor.shape)

    def compute_shortest_path_length(self, seed: int) -> int:
        return int(self.compute_goal_distances(seed)[START_Z + 1, START_X + 1])

    def mission(self, seed: int) -> Mission:
        layout = self.generate_layout(seed)
        return create_arena_mission(
            f"Dungeon {self.config.width}x{self.config.height}, seed {self.spec.get_layout_seed(seed)}",
            layout.floor,
            TILES,
            start=(START_X, START_Z),
            villagers=layout.enemies,
            move_reward=MOVE_REWARD,
            max_moves=self.config.max_moves,
        )

    def vector_env(self, num_envs: int) -> "DungeonVectorEnv":
        return DungeonVectorEnv(self, num_envs)

    def client_env(self, client: Client) -> "DungeonClientEnv":
        return DungeonClientEnv(self, client)


class DungeonVectorEnv(GridVectorEnv):
    """A batch of dungeon envs on the engine."""

    def __init__(self, task: Dungeon, num_envs: int) -> None:
        super().__init__(task, num_envs, kernels.step)
        self._floors = np.zeros((num_envs, task.cell_count), np.uint8)
        self._enemy_cells = np.zeros(task.config.enemy_count, np.int32)  # scratch for the layout generator
        self._histories = np.zeros((num_envs, kernels.HISTORY_CELLS), np.uint8)

    def step_simulation(self, actions: NDArray[np.int64]) -> tuple[Array, Info]:
        observations = np.empty(self.observations_shape, np.uint8)
        action_masks = np.empty((self.num_envs, DIRECTION_COUNT), np.bool_)
        self.run_step_kernel(
            actions, self._floors, self._enemy_cells, self._histories, observations, action_masks
        )
        return observations, {"action_mask": action_masks, "state": self.columns["cell"].copy()}

    def get_client_step(self, index: int) -> ClientStep:
        block_names = [TILES[code].block for code in self._histories[index, : kernels.VIEW_CELLS].tolist()]
        step = self.create_pose_step(index, {FLOOR_GRID: block_names})
        return attach_step_result(step, self.agent_states[index], block_names[VIEW_CENTRE])


class DungeonClientEnv(GridClientEnv):
    """One dungeon env on a client. The kernels run on the 3x3 view, with the agent at its centre."""

    task: Dungeon

    def __init__(self, task: Dungeon, client: Client) -> None:
        super().__init__(task, client)
        self._history = np.zeros(kernels.HISTORY_CELLS, np.uint8)

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        self.start_mission(create_client_mission(self.task.mission(seed), self.frame_size), seed)
        reset_agent(self.agent_state, VIEW_CENTRE, self.task.config.max_moves)
        kernels.clear_history(self._history)
        return self._compute_observation()

    def step(self, action: int) -> EnvStep:
        self.send_commands(self.task.commands(self.validate_action(action)))
        view = self._read_view()
        previous_code = view[VIEW_CENTRE]
        apply_block_rule(self.agent_state, view, RULES)
        if view[VIEW_CENTRE] != previous_code:
            self.send_commands([self.create_setblock_command(self.read_position(), view[VIEW_CENTRE])])
        return self.finish_step(*self._compute_observation())

    def get_client_step(self) -> ClientStep:
        block_name = TILES[self._read_view()[VIEW_CENTRE]].block
        return attach_step_result(self.raw_step, self.agent_state, block_name)

    def _read_view(self) -> NDArray[np.uint8]:
        """Return the floor around the agent. In lava the agent has sunk, so its feet are at floor level."""
        feet_level = self.read_grid(FEET_GRID)
        return feet_level if feet_level[VIEW_CENTRE] == LAVA else self.read_grid(FLOOR_GRID)

    def _compute_observation(self) -> tuple[Array, Info]:
        observation = np.empty(self.task.observation_space.shape, np.uint8)
        action_mask = np.empty(DIRECTION_COUNT, np.bool_)
        kernels.write_observation(
            VIEW_CENTRE, self._read_view(), VIEW_SIDE, RULES, self._history, observation, action_mask
        )
        state = np.int32(self.task.get_cell_index(*self.read_position()))
        return observation, self.create_agent_info(action_mask=action_mask, state=state)


def _create_config(options: DungeonOptions) -> DungeonConfig:
    width, height = parse_size(options.size or DEFAULT_SIDE)
    available_cells = width * height - (width + height)  # the rest is reserved for a path to the goal
    enemy_count = (min(width - 1, height) - 1) // 3 if options.enemies is None else options.enemies
    lava_count = options.lava or 0
    wall_count = options.walls or 0
    obstacle_cells = ENEMY_PATCH_CELLS * enemy_count + lava_count + WALL_LENGTH * wall_count
    bonus_count = options.bonuses
    if bonus_count is None:
        bonus_count = max(0, min(DEFAULT_BONUS_COUNT, available_cells - obstacle_cells))
    if obstacle_cells + bonus_count > available_cells:
        raise UsageError(
            f"The enemies, lava, walls and bonuses need {obstacle_cells + bonus_count} cells, but a "
            f"{width}x{height} dungeon has {available_cells} available. Request fewer, or increase --size."
        )
    return DungeonConfig(
        width, height, enemy_count, bonus_count, lava_count, wall_count, max_moves=3 * (width + height)
    )
