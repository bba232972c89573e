"""Allocation and episode set-up for a batch of envs that run one mission."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.allocator import Allocator
from blockstep.engine.jit.memory import create_sparse_zeros, get_kernel_address, view_records
from blockstep.engine.voxel.constants import ANIMAL
from blockstep.engine.voxel.content.items import get_block_table, get_item_table
from blockstep.engine.voxel.content.mobs import get_entity_template
from blockstep.engine.voxel.content.recipes import get_recipe_table
from blockstep.engine.voxel.entities.drop_merging import merge_drops
from blockstep.engine.voxel.entities.mob_ai import update_mobs
from blockstep.engine.voxel.entities.pathfinding import PATH_SEARCH
from blockstep.engine.voxel.entities.spatial_hash import LINK, LINK_COUNT
from blockstep.engine.voxel.initial_state import (
    create_block_entities,
    create_entities,
    find_handler,
    initialise_agents,
    initialise_worlds,
    place_agent,
)
from blockstep.engine.voxel.player.interaction_dispatch import execute_interaction
from blockstep.engine.voxel.rules.table import RuleTable, is_minerl
from blockstep.engine.voxel.state import BLOCK_ENTITY, ENTITY, RULE_STATE, SUBGOAL, allocate_states
from blockstep.engine.voxel.world.builder import WorldBuilder
from blockstep.engine.voxel.world.scene import Scene, Spawn
from blockstep.mission_xml.check import require_supported
from blockstep.mission_xml.elements.observations import ObservationFromSubgoalPositionList
from blockstep.mission_xml.model import Mission
from blockstep.utils.caching import cache_last_call

_require_supported = cache_last_call(require_supported)


class SimulationBatch:
    """The state of `env_count` envs. Call `request_reset` for each env, and then `tick.step_batch`.

    If the mission's world depends on the seed, each env has its own initial state. Otherwise, all envs share
    initial state 0. With `previous`, the first env inherits the blocks of that batch's first env.

    Attributes:
        worlds: The `WORLD_STATE` of each env.
        agents: The `AGENT_STATE` of each env and agent.
        initial_worlds: The records that a reset copies into `worlds`.
        initial_agents: The records that a reset copies into `agents`.
        initial_entities: The entities of each initial state.
        scenes: The scene of each initial state.
        rule_tables: The rules of each agent, available after the first `request_reset`.
    """

    def __init__(self, mission: Mission, env_count: int, previous: "SimulationBatch | None" = None) -> None:
        _require_supported(mission)
        self.mission = mission
        self.is_minerl = is_minerl(mission)
        previous_builder = previous.world_builder if previous else None
        self.world_builder: WorldBuilder = WorldBuilder(mission, env_count, previous_builder)
        self.allocator = allocator = Allocator()
        agent_count = len(mission.agents)
        initial_count = env_count if self.world_builder.depends_on_seed else 1
        self.worlds, self.agents = allocate_states(allocator, env_count, agent_count, has_heap=True)
        self.initial_worlds, self.initial_agents = allocate_states(allocator, initial_count, agent_count)
        self.initial_entities: dict[int, NDArray[np.void]] = {}
        self.scenes: dict[int, Scene] = {}
        self.rule_tables: list[RuleTable] = []
        # Consecutive scenes often differ only in their blocks, so the latest entities are reused.
        self._latest_spawns: Sequence[Spawn] = ()
        self._latest_entities = np.zeros(0, ENTITY)

        # Views of single fields are cached, because creating one is slow compared with a step.
        self.needs_reset = self.worlds["needs_reset"]
        self.next_seeds = self.worlds["next_seed"]
        self._pointers = pointers = self.worlds["pointers"]
        self._entity_addresses = pointers["entities"]
        self._entity_counts = self.worlds["entity_count"]
        self._has_mob_ai = self._has_drop_merging = False

        allocator.store_row_addresses(pointers, "blocks", self.world_builder.array)
        allocator.store_row_addresses(pointers, "initial_state", self.initial_worlds)
        allocator.store_address(pointers, "item_table", get_item_table())
        allocator.store_address(pointers, "block_table", get_block_table())
        allocator.store_address(pointers, "recipe_table", get_recipe_table())
        allocator.store_address(pointers, "drop_template", get_entity_template("Item"))
        pointers["recipe_count"] = len(get_recipe_table())
        initialise_worlds(self.initial_worlds, mission, self.is_minerl)
        self.initial_worlds["resets_blocks"] = not self.world_builder.depends_on_seed

    def request_reset(self, env_indices: NDArray[np.int64], seeds: NDArray[np.int64]) -> None:
        """Make each of `env_indices` start the episode of its seed on the next step."""
        self.next_seeds[env_indices] = seeds
        self.needs_reset[env_indices] = True
        if self.world_builder.depends_on_seed:
            for env_index, seed in zip(env_indices.tolist(), seeds.tolist(), strict=True):
                self._set_scene(env_index, self.world_builder.build_world(env_index, seed))
        elif not self.scenes:
            self._set_scene(0, self.world_builder.build_world(0, 0))

    def enable_interaction(self) -> None:
        """Load the interaction kernel. Call this before running a command that `needs_interaction`."""
        self._pointers["interaction_kernel"] = get_kernel_address(execute_interaction)
        self._enable_drop_merging()

    def enable_mobs(self) -> None:
        """Load the mob AI kernel. Call this before adding a mob that the mission does not draw."""
        if not self._has_mob_ai:
            self._pointers["mob_ai_kernel"] = get_kernel_address(update_mobs)
            self.allocator.store_address(self._pointers, "path_search", np.zeros(1, PATH_SEARCH))
            self._enable_drop_merging()
            self._has_mob_ai = True

    def get_entities(self, env_index: int) -> NDArray[np.void]:
        """Return a writable view of an env's entity array, valid until it is stepped or gains an entity."""
        return view_records(
            self._entity_addresses.item(env_index), self._entity_counts.item(env_index), ENTITY
        )

    def get_block_entities(self, env_index: int) -> NDArray[np.void]:
        """Return a writable view of an env's block entities, valid until it is reset or gains one."""
        world = self.worlds[env_index]
        address = int(world["pointers"]["block_entities"])
        return view_records(address, int(world["block_entity_count"]), BLOCK_ENTITY)

    def get_subgoals(self, env_index: int, agent_index: int) -> ObservationFromSubgoalPositionList | None:
        """Return an agent's subgoals in its current episode. A maze's subgoals replace the agent's own."""
        scene = self.scenes[env_index if self.world_builder.depends_on_seed else 0]
        return scene.subgoals or find_handler(
            self.mission.agents[agent_index], ObservationFromSubgoalPositionList
        )

    def set_initial_entities(self, initial_index: int, entities: NDArray[np.void]) -> None:
        """Set the entity array of an initial state, and load the kernels that those entities need."""
        if len(entities):
            self._enable_drop_merging()
        if not self._has_mob_ai and (entities["kind"] >= ANIMAL).any():
            self.enable_mobs()
        world = self.initial_worlds[initial_index]
        world["entity_count"] = len(entities)
        self.allocator.store_address(world["pointers"], "entities", entities)
        self.initial_entities[initial_index] = entities

    def set_initial_block_entities(self, initial_index: int, block_entities: NDArray[np.void]) -> None:
        """Set the block entities of an initial state."""
        world = self.initial_worlds[initial_index]
        world["block_entity_count"] = len(block_entities)
        self.allocator.store_address(world["pointers"], "block_entities", block_entities)

    def _enable_drop_merging(self) -> None:
        if not self._has_drop_merging:
            self._pointers["merge_kernel"] = get_kernel_address(merge_drops)
            self.allocator.store_address(
                self._pointers, "hash_links", create_sparse_zeros((1, LINK_COUNT), LINK)
            )
            self._has_drop_merging = True

    def _set_scene(self, initial_index: int, scene: Scene) -> None:
        """Set the parts of an initial state that depend on the seed."""
        if not self.scenes:
            self._initialise_agents(scene)
        self.scenes[initial_index] = scene
        world = self.initial_worlds[initial_index]
        if scene.goal:
            marker = scene.goal.markers[0]
            world["maze_goal"] = marker.x, marker.y, marker.z
        if scene.spawns != self._latest_spawns:
            self._latest_spawns = scene.spawns
            self._latest_entities = create_entities(scene.spawns)
        if self.initial_entities.get(initial_index) is not self._latest_entities:
            world["next_serial"] = len(self._latest_entities) + 1
            self.set_initial_entities(initial_index, self._latest_entities)
        has_ender_items = any(section.start.ender_box_inventory for section in self.mission.agents)
        if scene.containers or has_ender_items or world["block_entity_count"]:
            self.set_initial_block_entities(initial_index, create_block_entities(self.mission, scene))

        for agent_index, section in enumerate(self.mission.agents):
            agent = self.initial_agents[initial_index, agent_index]
            place_agent(agent, section, scene)
            if subgoals := self.get_subgoals(initial_index, agent_index):
                points = [(point.x, point.y, point.z, point.tolerance) for point in subgoals.points]
                agent["subgoal_count"] = len(points)
                self.allocator.store_address(agent, "subgoals", np.array(points, SUBGOAL))

    def _initialise_agents(self, scene: Scene) -> None:
        """Create each agent's rules and settings. The rules need a scene, but are the same for every seed."""
        self.rule_tables = [
            RuleTable(self.mission, section, scene, self.is_minerl) for section in self.mission.agents
        ]
        for agent_index, (section, table) in enumerate(
            zip(self.mission.agents, self.rule_tables, strict=True)
        ):
            pointers = self.agents["pointers"][:, agent_index]
            rule_states = np.zeros((len(self.worlds), len(table.records)), RULE_STATE)
            self.allocator.store_address(pointers, "rules", table.records)
            self.allocator.store_row_addresses(pointers, "rule_states", rule_states)
            initialise_agents(self.initial_agents[:, agent_index], agent_index, section, table)
