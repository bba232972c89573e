"""Missions for flat arenas, such as dungeons and dojos, generated from a grid of tiles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from blockstep.mission_xml.elements import commands, observations, quits, rewards
from blockstep.mission_xml.elements.base import AgentHandler
from blockstep.mission_xml.elements.common import Pos
from blockstep.mission_xml.elements.world import (
    DrawBlock,
    DrawCuboid,
    DrawEntity,
    DrawingDecorator,
    DrawObject,
    FlatWorldGenerator,
)
from blockstep.mission_xml.model import (
    About,
    AgentSection,
    AgentStart,
    Mission,
    ModSettings,
    Placement,
    ServerHandlers,
    ServerInitialConditions,
    ServerSection,
    Time,
)

MOVE_COMMANDS = ("movenorth", "movesouth", "movewest", "moveeast")
WAIT_COMMAND = "turn 0"  # a no-op that the game still counts as a command
FLOOR_GRID = "floor3x3"
FEET_GRID = "feet3x3"
FULL_FLOOR_GRID = "floor"
OUT_OF_MOVES = "out_of_moves"  # the quit description of the command quota
FLOOR_Y = 3
GENERATOR_STRING = "3;7,3*1;1;"  # bedrock, then stone up to FLOOR_Y
WALL_HEIGHT = 2  # blocks above the floor
CLIENT_MS_PER_TICK = 5  # short, since a step on an asynchronous client lasts several ticks
NOON = 6000  # ticks since dawn
MIDNIGHT = 18_000
START_PITCH = 30.0  # degrees below the horizon, so that the floor ahead is visible


@dataclass(frozen=True, slots=True)
class Tile:
    """A type of floor cell: its block and its rules. A solid tile is a wall."""

    block: str
    reward: float = 0
    is_solid: bool = False
    is_lethal: bool = False
    is_goal: bool = False
    is_consumable: bool = False


def create_arena_mission(
    summary: str,
    floor: NDArray[np.uint8],
    tiles: Sequence[Tile],
    *,
    start: tuple[int, int],
    move_reward: float,
    max_moves: int,
    villagers: Sequence[tuple[int, int]] = (),
    zombies: Sequence[tuple[int, int]] = (),
    allow_wait: bool = False,
) -> Mission:
    """Return a self-contained mission whose handlers implement the rewards and endings of `tiles`.

    `floor[z + 1, x + 1]` is an index into `tiles`, and `tiles[0]` is the default floor. `start`, `villagers`
    and `zombies` are (x, z) cells.
    """
    mobs = (DrawEntity(type="Zombie", x=x + 0.5, y=FLOOR_Y + 1, z=z + 0.5) for x, z in zombies)
    drawing = DrawingDecorator(objects=(*_draw_floor(floor, tiles), *_draw_villagers(villagers), *mobs))
    verbs = (*MOVE_COMMANDS, WAIT_COMMAND.split()[0]) if allow_wait else MOVE_COMMANDS
    placement = Placement(x=start[0] + 0.5, y=FLOOR_Y + 1, z=start[1] + 0.5, pitch=START_PITCH)
    return Mission(
        about=About(summary=summary),
        server=ServerSection(
            initial_conditions=_create_conditions(MIDNIGHT if zombies else NOON),  # zombies burn in daylight
            handlers=ServerHandlers(
                generator=FlatWorldGenerator(generator_string=GENERATOR_STRING),
                decorators=(drawing,),
                quits=(quits.ServerQuitWhenAnyAgentFinishes(),),
            ),
        ),
        agents=(
            AgentSection(
                start=AgentStart(placement=placement),
                handlers=_create_handlers(tiles, verbs, move_reward, max_moves),
            ),
        ),
    )


def create_client_mission(
    mission: Mission, frame_size: tuple[int, int] | None, grids: Sequence[observations.Grid] = ()
) -> Mission:
    """Adapt an arena `mission` for a bridge that computes the rewards and endings itself.

    A client sends no observation for the move that ends a mission, so the quit handlers are removed and
    the agent is invulnerable. An agent on lava sinks, so the default `grids` are the 3x3 layers both below
    and at its feet. Zombies are removed; the bridge summons them as scripted mobs.
    """
    removed_types = (quits.AgentQuit, rewards.RewardHandler, observations.ObservationFromGrid)
    handlers = [handler for handler in mission.agent.handlers if not isinstance(handler, removed_types)]
    handlers += [
        observations.ObservationFromGrid(
            grids=tuple(grids) or (_create_local_grid(FLOOR_GRID, -1), _create_local_grid(FEET_GRID, 0))
        ),
        commands.ChatCommands(),
        commands.MissionQuitCommands(),
    ]
    if frame_size:
        handlers.append(observations.VideoProducer(width=frame_size[0], height=frame_size[1]))
    shapes = (shape for drawing in mission.find_all(DrawingDecorator) for shape in drawing.objects)
    drawing = DrawingDecorator(objects=tuple(shape for shape in shapes if shape.type != "Zombie"))
    mission = replace(
        mission,
        mod_settings=ModSettings(ms_per_tick=CLIENT_MS_PER_TICK),
        server=replace(mission.server, initial_conditions=_create_conditions(NOON)),
    )
    mission = mission.with_server_handlers(decorators=(drawing,))
    return mission.with_agent(mode="Creative", handlers=tuple(handlers))


def create_floor_grid(name: str, width: int, height: int) -> observations.Grid:
    """Return an observation grid, in absolute coordinates, of the whole floor inside the outer wall."""
    return observations.Grid(
        name=name,
        min=Pos(x=0, y=FLOOR_Y, z=0),
        max=Pos(x=width - 1, y=FLOOR_Y, z=height - 1),
        absolute_coords=True,
    )


def create_summon_commands(cells: Sequence[tuple[int, int]]) -> list[str]:
    """Return the commands that summon one zombie without AI in each of `cells`."""
    tags = (
        "NoAI:1b,Silent:1b,Invulnerable:1b,PersistenceRequired:1b,"
        "ArmorItems:[{},{},{},{id:iron_helmet,Count:1b}]"  # a helmet prevents burning in daylight
    )
    summon_commands = [
        f"chat /summon zombie {x + 0.5} {FLOOR_Y + 1} {z + 0.5} "
        f'{{CustomName:"{get_scripted_mob_name(index)}",{tags}}}'
        for index, (x, z) in enumerate(cells)
    ]
    # Disable collisions, since a zombie in the agent's cell would push the agent off centre.
    team_arguments = ("add agent", "option agent collisionRule never", "join agent @p")
    return [*(f"chat /scoreboard teams {arguments}" for arguments in team_arguments), *summon_commands]


def create_teleport_command(index: int, source: tuple[int, int], target: tuple[int, int]) -> str:
    """Return the command that moves scripted mob `index` to `target`, facing away from `source`."""
    yaw = round(math.degrees(math.atan2(source[0] - target[0], target[1] - source[1])))
    position = f"{target[0] + 0.5} {FLOOR_Y + 1} {target[1] + 0.5}"
    return f"chat /tp @e[name={get_scripted_mob_name(index)}] {position} {yaw} 0"


def get_scripted_mob_name(index: int) -> str:
    return f"zombie{index + 1}"


def _create_conditions(time_of_day: int) -> ServerInitialConditions:
    time = Time(start_time=time_of_day, allow_passage_of_time=False)
    return ServerInitialConditions(time=time, weather="clear")


def _create_local_grid(name: str, y_offset: int) -> observations.Grid:
    return observations.Grid(name=name, min=Pos(x=-1, y=y_offset, z=-1), max=Pos(x=1, y=y_offset, z=1))


def _draw_floor(floor: NDArray[np.uint8], tiles: Sequence[Tile]) -> Iterator[DrawObject]:
    depth, width = floor.shape[0] - 2, floor.shape[1] - 2  # without the outer wall
    wall_top = FLOOR_Y + WALL_HEIGHT
    # Draw air first, to clear the blocks of an earlier mission from a reused world.
    yield _create_cuboid("air", -1, -1, width, depth, FLOOR_Y + 1, wall_top + 1)
    yield _create_cuboid(tiles[floor[0, 0]].block, -1, -1, width, depth, FLOOR_Y, wall_top)
    yield _create_cuboid("air", 0, 0, width - 1, depth - 1, FLOOR_Y + 1, wall_top)
    yield _create_cuboid(tiles[0].block, 0, 0, width - 1, depth - 1, FLOOR_Y, FLOOR_Y)
    for z, row in enumerate(floor[1:-1, 1:-1].tolist()):
        x = 0
        for tile_index, run in groupby(row):
            run_length = len(list(run))
            if tile_index:
                tile = tiles[tile_index]
                top = wall_top if tile.is_solid else FLOOR_Y
                yield _create_cuboid(tile.block, x, z, x + run_length - 1, z, FLOOR_Y, top)
            x += run_length


def _draw_villagers(cells: Sequence[tuple[int, int]]) -> Iterator[DrawObject]:
    """Yield villagers on raised blocks, each confined by a ring of barriers above the agent's head."""
    for x, z in cells:
        yield _create_cuboid("barrier", x - 1, z - 1, x + 1, z + 1, FLOOR_Y + 3, FLOOR_Y + 3)
    for x, z in cells:
        yield DrawBlock(type="red_sandstone", x=x, y=FLOOR_Y + 1, z=z)
        yield DrawBlock(type="air", x=x, y=FLOOR_Y + 3, z=z)
    for x, z in dict.fromkeys(cells):
        yield DrawEntity(type="Villager", x=x + 0.5, y=FLOOR_Y + 2, z=z + 0.5, yaw=180)


def _create_cuboid(block: str, x1: int, z1: int, x2: int, z2: int, y1: int, y2: int) -> DrawCuboid:
    return DrawCuboid(type=block, x1=x1, y1=y1, z1=z1, x2=x2, y2=y2, z2=z2)


def _create_handlers(
    tiles: Sequence[Tile], verbs: tuple[str, ...], move_reward: float, max_moves: int
) -> tuple[AgentHandler, ...]:
    reward_blocks = tuple(
        rewards.RewardBlock(type=(tile.block,), reward=tile.reward) for tile in tiles if tile.reward
    )
    quit_blocks = tuple(
        quits.QuitBlock(type=(tile.block,), description=tile.block)
        for tile in tiles
        if tile.is_lethal or tile.is_goal
    )
    return (
        observations.ObservationFromFullStats(),
        observations.ObservationFromGrid(grids=(_create_local_grid(FLOOR_GRID, -1),)),
        commands.DiscreteMovementCommands(
            modifier_list=commands.ModifierList(type="allow-list", commands=verbs)
        ),
        rewards.RewardForSendingCommand(reward=move_reward),
        rewards.RewardForTouchingBlockType(blocks=reward_blocks),
        quits.AgentQuitFromTouchingBlockType(blocks=quit_blocks),
        quits.AgentQuitFromReachingCommandQuota(total=max_moves, description=OUT_OF_MOVES),
    )
