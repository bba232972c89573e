"""The base classes of the grid tasks and of their envs.

The engine env and the client env of a task apply its rules and compute its observations with the same
kernels. They differ only in where the floor and the agent's position come from.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.grid.board import BLOCK_RULE, GRID_AGENT, RANDOM_LAYOUT, BlockRules, Floor
from blockstep.engine.seeds import SEED_STRIDE
from blockstep.mission_xml.arena import (
    FLOOR_Y,
    FULL_FLOOR_GRID,
    MOVE_COMMANDS,
    OUT_OF_MOVES,
    START_PITCH,
    Tile,
)
from blockstep.mission_xml.ending import MissionEnded
from blockstep.tasks.client import Client, ClientError, ClientStep, RenderingClient
from blockstep.tasks.client_env import ClientEnv
from blockstep.tasks.grid.rendering import GridRenderer
from blockstep.tasks.task import Array, EnvStep, Info, SingleEnv, Task, TaskVectorEnv, VectorStep

CellPosition = tuple[int, int]  # (x, z), relative to the north-west cell inside the walls


class GridTask(Task):
    """A task on a rectangular floor, whose cells are indexed in row-major order.

    Attributes:
        config: The task's parameters, as its kernels take them.
        tiles: The Minecraft block and the effects of each block code.
        rules: The same effects, as the kernels' table.
        floor_shape: The number of rows and columns, including the border.
        border_width: The thickness of the wall around the floor, in cells.
    """

    config: tuple[int, ...]
    tiles: tuple[Tile, ...]
    rules: BlockRules
    floor_shape: tuple[int, int]
    border_width = 1
    supports_lazy_rendering = True

    @property
    def cell_count(self) -> int:
        """The number of cells, including the border."""
        return self.floor_shape[0] * self.floor_shape[1]

    def get_cell_index(self, x: int, z: int) -> int:
        return (z + self.border_width) * self.floor_shape[1] + x + self.border_width

    def get_cell_position(self, cell: int) -> CellPosition:
        row, column = divmod(int(cell), self.floor_shape[1])
        return column - self.border_width, row - self.border_width

    def get_interior(self, floor: Floor) -> Floor:
        """Return a view of `floor` without its border, indexed [z, x]."""
        inside = slice(self.border_width, -self.border_width)
        return floor.reshape(self.floor_shape)[inside, inside]

    def commands(self, action: int) -> tuple[str, ...]:
        return (f"{MOVE_COMMANDS[action]} 1",)

    @abstractmethod
    def vector_env(self, num_envs: int) -> "GridVectorEnv": ...

    def single_env(self) -> "GridEnv":
        return GridEnv(self.vector_env(1))


class GridVectorEnv(TaskVectorEnv):
    """A batch of grid envs, which one kernel call steps and resets."""

    task: GridTask

    def __init__(self, task: GridTask, num_envs: int, step_kernel: Callable[..., bool]) -> None:
        super().__init__(task, num_envs)
        layout_seed = RANDOM_LAYOUT if task.spec.layout_seed is None else task.spec.layout_seed
        self.agent_states = np.zeros(num_envs, GRID_AGENT)
        self.observations_shape = (num_envs, *task.observation_space.shape)
        self._step_kernel = step_kernel
        self._kernel_constants = (tuple(task.config), task.rules, layout_seed)
        self._renderer: GridRenderer | None = None

    @cached_property
    def columns(self) -> dict[str, Array]:
        """Views of the fields of `agent_states`, by name."""
        return {name: self.agent_states[name] for name in GRID_AGENT.names or ()}

    def __getstate__(self) -> dict[str, Any]:
        # A copy of a view would no longer alias the copy of `agent_states`.
        return {name: value for name, value in vars(self).items() if name != "columns"}

    def start_episodes(self, seeds: NDArray[np.int64]) -> tuple[Array, Info]:
        self.schedule_reset(seeds)
        observations, *_, info = self._run_step(np.zeros(self.num_envs, np.int64))
        return observations, info

    def step(self, actions: Array) -> VectorStep:
        return self._run_step(self.validate_actions(actions))

    def schedule_reset(self, seeds: NDArray[np.int64]) -> None:
        """Make the next step's autoreset start the episodes with `seeds`."""
        self.seeds = seeds - SEED_STRIDE
        self.columns["truncated"][:] = True

    @abstractmethod
    def step_simulation(self, actions: NDArray[np.int64]) -> tuple[Array, Info]:
        """Call `run_step_kernel`. Return a new array of observations, and the task-specific `info`."""

    def run_step_kernel(self, actions: NDArray[np.int64], *buffers: Array) -> None:
        """Run the kernel with the common arguments, followed by the task-specific `buffers`."""
        if not self._step_kernel(*self._kernel_constants, self.seeds, self.agent_states, actions, *buffers):
            raise self.task.create_invalid_action_error(actions)
        if self._renderer:
            self._renderer.log_actions(actions)

    def enable_rendering(self, open_client: Callable[[], RenderingClient]) -> None:
        self._renderer = GridRenderer(self.task, self.agent_states, open_client)

    def render_frame(self, index: int, size: tuple[int, int]) -> Array | None:
        if self._renderer is None or self.seeds is None:
            return None
        return self._renderer.render_frame(index, self.seeds.item(index), size)

    def create_pose_step(self, index: int, extra_observation: Mapping[str, Any]) -> ClientStep:
        """Return a step with the pose that Malmo would report for env `index`, and without rewards."""
        x, z = self.task.get_cell_position(self.columns["cell"][index])
        pose = {"XPos": x + 0.5, "YPos": FLOOR_Y + 1.0, "ZPos": z + 0.5, "Yaw": 0.0, "Pitch": START_PITCH}
        return ClientStep(observation={**pose, **extra_observation}, rewards={})

    def _run_step(self, actions: NDArray[np.int64]) -> VectorStep:
        assert self.seeds is not None
        observations, task_info = self.step_simulation(actions)
        columns = self.columns
        return (
            observations,
            columns["reward"].copy(),
            columns["terminated"].copy(),
            columns["truncated"].copy(),
            self.create_info(
                seed=self.seeds.copy(),
                score=columns["score"].copy(),
                success=columns["success"].copy(),
                **task_info,
            ),
        )


class GridEnv(SingleEnv):
    """One grid env on the engine. It avoids the arrays that a vector env allocates on each step."""

    _vector_env: GridVectorEnv

    def start_episode(self, seed: int) -> tuple[Array, Info]:
        self._vector_env.schedule_reset(np.array([seed]))
        observation, *_, info = self._run_step(np.zeros(1, np.int64))
        return observation, info

    def step(self, action: int) -> EnvStep:
        return self._run_step(self._vector_env.validate_actions(np.array([action])))

    def enable_rendering(self, open_client: Callable[[], RenderingClient]) -> None:
        self._vector_env.enable_rendering(open_client)

    def render_frame(self, size: tuple[int, int]) -> Array | None:
        return self._vector_env.render_frame(0, size)

    def _run_step(self, actions: NDArray[np.int64]) -> EnvStep:
        vector_env = self._vector_env
        assert vector_env.seeds is not None
        observations, task_info = vector_env.step_simulation(actions)
        agent_state: Any = vector_env.agent_states.item(0)
        *_, reward, success, terminated, truncated = agent_state
        info = {
            "seed": vector_env.seeds[0],
            "score": vector_env.columns["score"][0],
            "success": success,
            "is_success": success,
        }
        for key, column in task_info.items():
            info[key] = column[0]
        return observations[0], reward, terminated, truncated, info


class GridClientEnv(ClientEnv):
    """One grid env on a client. The agent's position and the blocks are read from it, never simulated."""

    task: GridTask

    def __init__(self, task: GridTask, client: Client) -> None:
        super().__init__(task, client)
        self.agent_state = np.zeros(1, GRID_AGENT)[0]
        self._block_codes: dict[str, int] = {}
        for code, tile in enumerate(task.tiles):
            self._block_codes.setdefault(tile.block, code)
        self._block_codes["flowing_lava"] = self._block_codes.get("lava", 0)

    def receive_step(self, step: ClientStep) -> None:
        if step.ending:  # the task's rules end an episode, and the mission has no quit handlers
            raise ClientError(
                f"The client ended {self.task.spec.name} by itself "
                f"({step.ending.status} {step.ending.description}). See its log."
            )
        super().receive_step(step)

    def read_position(self) -> CellPosition:
        observation = self.raw_step.observation
        return int(observation["XPos"] // 1), int(observation["ZPos"] // 1)

    def read_grid(self, grid_name: str) -> NDArray[np.uint8]:
        """Return the block codes of an observed grid. An unknown block has code 0."""
        block_names = self.raw_step.observation[grid_name]
        return np.fromiter(map(self._block_codes.get, block_names, repeat(0)), np.uint8)

    def read_state(self, floor: Floor) -> None:
        """Update `floor` from the client's FULL_FLOOR_GRID, and the agent's cell from its position."""
        interior = self.task.get_interior(floor)
        x, z = self.read_position()
        if not (0 <= z < interior.shape[0] and 0 <= x < interior.shape[1]):
            raise ClientError(
                f"The agent is at x {x}, z {z}, outside the grid. Do not send input to the game's window."
            )
        interior[:] = self.read_grid(FULL_FLOOR_GRID).reshape(interior.shape)
        self.agent_state["cell"] = self.task.get_cell_index(x, z)

    def create_setblock_command(self, position: CellPosition, code: int) -> str:
        """Return the command that sets the floor block at `position` to the block with `code`."""
        x, z = position
        return f"chat /setblock {x} {FLOOR_Y} {z} {self.task.tiles[code].block}"

    def create_agent_info(self, **task_info: Any) -> Info:
        """Return the `info` for `agent_state`, with the task-specific entries in `task_info`."""
        return self.create_info(self.agent_state["score"], bool(self.agent_state["success"]), **task_info)

    def finish_step(self, observation: Array, info: Info) -> EnvStep:
        """Return the result of `step`. Quit the mission if the episode has ended."""
        terminated = bool(self.agent_state["terminated"])
        truncated = bool(self.agent_state["truncated"])
        if terminated or truncated:
            self.client.step(["quit"])
        return observation, float(self.agent_state["reward"]), terminated, truncated, info


def create_rule_table(tiles: tuple[Tile, ...], move_reward: float) -> BlockRules:
    """Convert `tiles` to the kernels' table. A consumable tile scores 1, and is replaced by tile 0."""
    rows = []
    for code, tile in enumerate(tiles):
        score, replacement = (1, 0) if tile.is_consumable else (0, code)
        rows.append(
            (move_reward + tile.reward, score, replacement, tile.is_solid, tile.is_lethal, tile.is_goal)
        )
    return np.array(rows, BLOCK_RULE)


def attach_step_result(step: ClientStep, agent_state: np.void, termination_cause: str) -> ClientStep:
    """Return `step` with the reward and the ending in `agent_state`."""
    rewards = {0: float(agent_state["reward"])} if agent_state["moves"] else {}
    ending = None
    if agent_state["terminated"]:
        ending = MissionEnded(description=termination_cause, rewards=rewards)
    elif agent_state["truncated"]:
        ending = MissionEnded(description=OUT_OF_MOVES, rewards=rewards)
    return replace(step, rewards=rewards, ending=ending)
