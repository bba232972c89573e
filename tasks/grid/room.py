"""The room tasks of Reynard's dojo thesis: collect diamonds while avoiding zombies.

`simple` and `complex` are the full task. Each of the three dojos is a subtask that trains one skill.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from blockstep.engine.grid import room as kernels
from blockstep.engine.grid.board import Floor
from blockstep.engine.grid.room_layout import DIAMOND, LAVA, WALL, Cells, RoomConfig, generate_layout
from blockstep.engine.grid.zombies import SCRATCH_SHAPE
from blockstep.mission_xml.arena import (
    FLOOR_Y,
    FULL_FLOOR_GRID,
    WAIT_COMMAND,
    Tile,
    create_arena_mission,
    create_client_mission,
    create_floor_grid,
    create_summon_commands,
    create_teleport_command,
    get_scripted_mob_name,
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
from blockstep.tasks.grid.room_config import DOJOS, FULL_OBJECTIVE, create_room_config, stack_maps
from blockstep.tasks.options import ZombieDojoOptions
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import Array, EnvStep, Info

LAYERS = ("agent", "diamonds", "zombies", "history", "lava", "walls")
DIAMOND_REWARD = 10.0
DEATH_REWARD = -10.0
BALANCED_CATCH_REWARD = -1.0


class RoomLayout(NamedTuple):
    """The initial state of an episode."""

    floor: Floor  # block codes by [z + view_radius, x + view_radius], including the border
    start: CellPosition
    zombies: list[CellPosition]


class Room(GridTask):
    """Any of the five room tasks.

    Attributes:
        layers: The names of the observation's layers. Each is centred on the agent, with north at the top.
        limited_layers: The subset of `layers` that is relevant to the task's objective.
    """

    config: RoomConfig

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec
        self.options = spec.get_options(ZombieDojoOptions)
        self.objective = DOJOS.get(spec.name, FULL_OBJECTIVE)
        self.maps, self.map_sizes = stack_maps(spec.maps or ())
        self.config = config = create_room_config(spec, self.objective, self.map_sizes)
        self.border_width = config.view_radius
        self.floor_shape = (config.height + 2 * self.border_width, config.width + 2 * self.border_width)

        self.tiles = _create_tiles(self.objective.move_reward)
        self.rules = create_rule_table(self.tiles, self.objective.move_reward)
        self.rules["reward"][LAVA] = DEATH_REWARD
        self.rules["reward"][DIAMOND] = DIAMOND_REWARD
        self.rules["reward"][kernels.CAPTURE_RULE_INDEX] = (
            BALANCED_CATCH_REWARD if self.options.balanced else DEATH_REWARD
        )

        self.layers = tuple(layer for layer in LAYERS if layer != "lava" or config.has_obstacles)
        relevant_layers = ("agent", *self.objective.required_layers, "lava", "walls")
        self.limited_layers = tuple(layer for layer in self.layers if layer in relevant_layers)
        view_side = 2 * config.view_radius + 1
        high = np.ones((len(self.layers), view_side, view_side), np.uint8)
        high[self.layers.index("history")] = kernels.MAX_HISTORY_VALUE
        self.observation_space = Box(0, high, dtype=np.uint8)
        self.action_space = Discrete(kernels.ACTION_COUNT)

    def get_dojo_specs(self) -> dict[str, TaskSpec]:
        """Return the specs of the three dojos, with this task's room size or maps."""
        zombie_options = replace(self.options, setting="complex" if self.config.has_obstacles else "simple")
        options_without_zombies = replace(zombie_options, zombies=None, all_chase=None, balanced=None)
        return {
            name: replace(
                self.spec, name=name, options=zombie_options if dojo.has_zombies else options_without_zombies
            )
            for name, dojo in DOJOS.items()
        }

    def get_training_spec(self) -> TaskSpec:
        return self.spec.with_options(flip_maps=True) if self.options.flip_maps is None else self.spec

    def reward_unit(self) -> float:
        return DIAMOND_REWARD

    def generate_layout(self, seed: int) -> RoomLayout:
        """Generate the layout of the episode with `seed`."""
        floor = np.empty(self.floor_shape, np.uint8)
        zombie_cells = np.empty(self.config.zombie_count, np.int32)
        rng = np.full(1, self.spec.get_layout_seed(seed), np.uint64)
        start = generate_layout(self.config, self.maps, self.map_sizes, rng, floor.reshape(-1), zombie_cells)
        return RoomLayout(floor, self.get_cell_position(start), self.get_cell_positions(zombie_cells))

    def get_cell_positions(self, cells: Cells) -> list[CellPosition]:
        return [self.get_cell_position(cell) for cell in cells.tolist()]

    def mission(self, seed: int) -> Mission:
        layout = self.generate_layout(seed)
        padding = self.border_width - 1  # the mission draws a border that is one cell wide
        return create_arena_mission(
            f"{self.spec.name}, seed {self.spec.get_layout_seed(seed)}",
            layout.floor[padding:-padding, padding:-padding],
            self.tiles,
            start=layout.start,
            move_reward=self.objective.move_reward,
            max_moves=self.config.max_moves,
            zombies=layout.zombies,
            allow_wait=True,
        )

    def commands(self, action: int) -> tuple[str, ...]:
        return (WAIT_COMMAND,) if action == kernels.STAY else super().commands(action - 1)

    def vector_env(self, num_envs: int) -> "RoomVectorEnv":
        return RoomVectorEnv(self, num_envs)

    def client_env(self, client: Client) -> "RoomClientEnv":
        return RoomClientEnv(self, client)


class RoomVectorEnv(GridVectorEnv):
    """A batch of room envs on the engine."""

    task: Room

    def __init__(self, task: Room, num_envs: int) -> None:
        super().__init__(task, num_envs, kernels.step)
        self._floors = np.zeros((num_envs, task.cell_count), np.uint8)
        self._zombie_cells = np.zeros((num_envs, task.config.zombie_count), np.int32)
        cell_histories = np.zeros((num_envs, task.config.max_moves + 1), np.int32)
        rngs = np.zeros((num_envs, 1), np.uint64)
        scratch = np.zeros(SCRATCH_SHAPE, np.int64)
        self._buffers = (
            task.maps,
            task.map_sizes,
            self._floors,
            self._zombie_cells,
            cell_histories,
            rngs,
            scratch,
        )

    def step_simulation(self, actions: NDArray[np.int64]) -> tuple[Array, Info]:
        observations = np.empty(self.observations_shape, np.uint8)
        self.run_step_kernel(actions, *self._buffers, observations.reshape(self.num_envs, -1))
        return observations, {}

    def get_client_step(self, index: int) -> ClientStep:
        zombies = self.task.get_cell_positions(self._zombie_cells[index])
        step = self.create_pose_step(index, {})
        return _attach_room_result(step, self.agent_states[index], self._floors[index], zombies)


class RoomClientEnv(GridClientEnv):
    """One room env on a client.

    The zombies are scripted mobs. The env tracks their cells itself, because a client reports a mob's
    position late and interpolated between cells.
    """

    task: Room

    def __init__(self, task: Room, client: Client) -> None:
        super().__init__(task, client)
        self._floor = np.full(task.cell_count, WALL, np.uint8)
        self._zombie_cells = np.zeros(task.config.zombie_count, np.int32)
        self._cell_history = np.zeros(task.config.max_moves + 1, np.int32)
        self._rng = np.zeros(1, np.uint64)
        self._scratch = np.zeros(SCRATCH_SHAPE, np.int64)

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        task = self.task
        grid = create_floor_grid(FULL_FLOOR_GRID, task.config.width, task.config.height)
        self.start_mission(create_client_mission(task.mission(seed), self.frame_size, [grid]), seed)
        if zombies := task.generate_layout(seed).zombies:
            self.send_commands(create_summon_commands(zombies))
        self._zombie_cells[:] = [task.get_cell_index(*position) for position in zombies]
        start = task.get_cell_index(*self.read_position())
        kernels.reset_episode(task.config, seed, start, self.agent_state, self._cell_history, self._rng)
        return self._compute_observation()

    def step(self, action: int) -> EnvStep:
        task = self.task
        self.send_commands(task.commands(self.validate_action(action)))
        self.read_state(self._floor)
        cell = self.agent_state["cell"]
        previous_code = self._floor[cell]
        previous_zombies = task.get_cell_positions(self._zombie_cells)

        buffers = (self._floor, self._zombie_cells, self._cell_history, self._rng, self._scratch)
        kernels.finish_step(task.config, task.rules, self.agent_state, *buffers)

        zombie_moves = zip(previous_zombies, task.get_cell_positions(self._zombie_cells), strict=True)
        commands = [
            create_teleport_command(index, source, target)
            for index, (source, target) in enumerate(zombie_moves)
            if source != target
        ]
        if self._floor[cell] != previous_code:
            commands.append(self.create_setblock_command(self.read_position(), self._floor[cell]))
        if commands:
            self.send_commands(commands)
        return self.finish_step(*self._compute_observation())

    def get_client_step(self) -> ClientStep:
        zombies = self.task.get_cell_positions(self._zombie_cells)
        return _attach_room_result(self.raw_step, self.agent_state, self._floor, zombies)

    def _compute_observation(self) -> tuple[Array, Info]:
        self.read_state(self._floor)
        observation = np.empty(self.task.observation_space.shape, np.uint8)
        buffers = (self._floor, self._zombie_cells, self._cell_history)
        kernels.write_observation(self.task.config, self.agent_state, *buffers, observation.reshape(-1))
        return observation, self.create_agent_info()


def _create_tiles(move_reward: float) -> tuple[Tile, ...]:
    """Return the tiles by block code. Their rewards subtract `move_reward`, which a mission always adds."""
    return (
        Tile("stone"),
        Tile("brick_block", is_solid=True),
        Tile("lava", reward=DEATH_REWARD - move_reward, is_lethal=True),
        Tile("stone"),
        Tile("diamond_block", reward=DIAMOND_REWARD - move_reward, is_consumable=True),
    )


def _attach_room_result(
    step: ClientStep, agent_state: np.void, floor: Floor, zombies: list[CellPosition]
) -> ClientStep:
    """Return `step` with the reward, the ending, and the zombies in Malmo's format for nearby entities."""
    entities = [
        {"name": get_scripted_mob_name(index), "x": x + 0.5, "y": FLOOR_Y + 1.0, "z": z + 0.5}
        for index, (x, z) in enumerate(zombies)
    ]
    if agent_state["success"]:
        termination_cause = "all_diamonds"
    else:
        termination_cause = "lava" if floor[agent_state["cell"]] == LAVA else "caught"
    step = replace(step, observation={**step.observation, "entities": entities})
    return attach_step_result(step, agent_state, termination_cause)
