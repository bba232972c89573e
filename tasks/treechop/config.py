"""Treechop's resolved configuration, and the mission that it defines in each dialect."""

import json
import math
from dataclasses import dataclass
from typing import Self

from blockstep.engine.voxel.constants import TICK_MS
from blockstep.engine.voxel.render.renderer import MINERL_FIELD_OF_VIEW
from blockstep.engine.voxel.world.builder import split_seed
from blockstep.mission_xml.dialects import Dialect
from blockstep.mission_xml.elements import commands, observations, rewards
from blockstep.mission_xml.elements.base import MINERL, AgentHandler
from blockstep.mission_xml.elements.quits import ServerQuitFromTimeUp, ServerQuitWhenAnyAgentFinishes
from blockstep.mission_xml.elements.world import BiomeGenerator, DefaultWorldGenerator
from blockstep.mission_xml.model import (
    About,
    AgentSection,
    AgentStart,
    Generator,
    InventoryObject,
    Mission,
    ServerHandlers,
    ServerInitialConditions,
    ServerSection,
    Time,
)
from blockstep.tasks.frames import FRAME_SIDE
from blockstep.tasks.options import TreechopOptions
from blockstep.tasks.treechop.actions import ACTION_REPEAT, TreechopAction, create_actions

# The only dialect that can express every setting. It takes the world's seed separately from the mission.
ENGINE_DIALECT: Dialect = "minerl-1.0"
DEFAULT_EPISODE_STEPS = 100
TIME_UP = "time_up"  # the description of the ending at the step limit
ITEM_REWARDS = {"log": 10.0, "stick": 2.0}
INSTANT_BREAK_MULTIPLIER = 10_000  # times the normal digging speed
FOREST_BIOME_ID = 4
FOREST_GENERATOR_OPTIONS = {"fixedBiome": FOREST_BIOME_ID, "seaLevel": 1} | {
    f"use{feature}": False for feature in ("Caves", "Dungeons", "Ravines", "WaterLakes", "LavaLakes")
}

# MineRL 0.4's field of view is fixed at 130 degrees. The central 84 of 258 pixels span 69.85 degrees, the
# closest to the thesis' 70. The engine and the other clients use the same angle, so that all frames match.
UNCROPPED_WIDTH = 260  # the mod requires a multiple of 4
UNCROPPED_HEIGHT = 258
_TAN_HALF_VIEW = math.tan(math.radians(MINERL_FIELD_OF_VIEW / 2)) * FRAME_SIDE / UNCROPPED_HEIGHT
FIELD_OF_VIEW = 2 * math.degrees(math.atan(_TAN_HALF_VIEW))


@dataclass(frozen=True, slots=True, kw_only=True)
class TreechopConfig:
    """Treechop's options, with their defaults applied."""

    actions: tuple[TreechopAction, ...]
    max_episode_steps: int
    instant_breaking: bool
    frozen_time: bool

    @classmethod
    def from_options(cls, options: TreechopOptions) -> Self:
        return cls(
            actions=create_actions(held_attack=options.held_attack is not False),
            max_episode_steps=options.rebuild_every or DEFAULT_EPISODE_STEPS,
            instant_breaking=options.instant_breaking is not False,
            frozen_time=options.frozen_time is not False,
        )

    def create_mission(self, dialect: Dialect, world_seed: int) -> Mission:
        """Create the mission, with the settings that `dialect` can express."""
        breaks_instantly = self.instant_breaking and dialect in MINERL
        start = AgentStart(
            inventory=(InventoryObject(slot=0, type="diamond_axe"),),
            break_speed_multiplier=INSTANT_BREAK_MULTIPLIER if breaks_instantly else 1,
            fov_setting=FIELD_OF_VIEW if dialect == "minerl-1.0" else None,
        )
        time = Time(start_time=0, allow_passage_of_time=not self.frozen_time)
        time_limit = ServerQuitFromTimeUp(
            time_limit_ms=self.max_episode_steps * ACTION_REPEAT * TICK_MS, description=TIME_UP
        )
        server = ServerSection(
            initial_conditions=ServerInitialConditions(time=time, weather="clear"),
            handlers=ServerHandlers(
                generator=_create_forest_generator(dialect, world_seed),
                quits=(time_limit, ServerQuitWhenAnyAgentFinishes()),
            ),
        )
        agent = AgentSection(start=start, handlers=_create_agent_handlers(dialect))
        return Mission(about=About(summary="Chop wood."), server=server, agents=(agent,))


def _create_forest_generator(dialect: Dialect, seed: int) -> Generator:
    if dialect == "malmo":  # it accepts a biome or a seed, but not both
        return BiomeGenerator(biome=FOREST_BIOME_ID, force_reset=True)
    return DefaultWorldGenerator(
        seed="" if dialect == "minerl-1.0" else str(split_seed(seed)[0]),
        generator_options=json.dumps(FOREST_GENERATOR_OPTIONS) if dialect in MINERL else "",
        force_reset=True,
    )


def _create_agent_handlers(dialect: Dialect) -> tuple[AgentHandler, ...]:
    width, height = (UNCROPPED_WIDTH, UNCROPPED_HEIGHT) if dialect == "minerl" else (FRAME_SIDE, FRAME_SIDE)
    items = tuple(rewards.RewardItem(type=(name,), reward=reward) for name, reward in ITEM_REWARDS.items())
    common = (
        observations.VideoProducer(width=width, height=height),
        observations.ObservationFromFullStats(),
        observations.ObservationFromFullInventory(flat=False),
        commands.HumanLevelCommands(),
    )
    if dialect in MINERL:
        return *common, commands.CameraCommands(), rewards.RewardForPossessingItem(items=items, sparse=False)
    return *common, commands.AbsoluteMovementCommands(), rewards.RewardForCollectingItem(items=items)
