"""When WorldReusePolicy reuses a world, and when it forces a rebuild."""

from dataclasses import replace

import pytest
from support.paths import ORCHARD_PATH

from blockstep.bridge.drivers.world_reuse import WorldReusePolicy
from blockstep.mission_xml.arena import create_summon_commands, create_teleport_command
from blockstep.mission_xml.elements.world import (
    DrawBlock,
    DrawCuboid,
    DrawEntity,
    DrawingDecorator,
    DrawSphere,
)
from blockstep.mission_xml.reader import read_mission
from blockstep.tasks.registry import find_task

ORCHARD = read_mission(ORCHARD_PATH)
SHAPES = ORCHARD.decorators[0].objects
LARGER_CUBOID = DrawCuboid(x1=20, y1=9, z1=20, x2=-5, y2=1, z2=-5, type="air")


def create_drawing_mission(*shapes):
    return ORCHARD.with_server_handlers(decorators=(DrawingDecorator(objects=shapes),))


def create_mission_with_conditions(**conditions):
    conditions = replace(ORCHARD.server.initial_conditions, **conditions)
    return replace(ORCHARD, server=replace(ORCHARD.server, initial_conditions=conditions))


def is_rebuilt(first, commands, second):
    policy = WorldReusePolicy()
    assert policy.prepare_mission(first).generator.force_reset
    policy.record_commands(commands)
    return policy.prepare_mission(second).generator.force_reset


@pytest.mark.parametrize(
    ("commands", "rebuilt"),
    [
        (["movenorth 1", "Turn -1", "jumpstrafe 1", "chat /setblock 8 5 0 wool 3", "quit"], False),
        (["chat /setblock 9 5 0 wool"], True),
        (["chat /setblock ~ ~ ~9 wool"], True),
        (["chat /summon zombie"], True),
        ([*create_summon_commands([(2, 2)]), create_teleport_command(0, (2, 2), (2, 3))], False),
        (create_summon_commands([(9, 2)]), True),
        ([create_teleport_command(0, (8, 2), (9, 2))], True),
        (["chat /summon zombie 2.5 4 2.5 {Silent:1b}"], True),
        (["attack 1"], True),
        (["jumpuse"], True),
        (["discardCurrentItem"], True),
    ],
)
def test_world_is_reused_only_after_commands_that_redrawing_undoes(commands, rebuilt):
    assert is_rebuilt(ORCHARD, commands, ORCHARD) == rebuilt


def test_consecutive_dungeons_reuse_the_world():
    task = find_task("dungeon")
    assert not is_rebuilt(task.mission(0), task.commands(0), task.mission(1))


def test_world_is_reused_only_if_the_new_arena_covers_the_old():
    assert not is_rebuilt(ORCHARD, [], create_drawing_mission(LARGER_CUBOID, *SHAPES))
    assert is_rebuilt(create_drawing_mission(LARGER_CUBOID, *SHAPES), [], ORCHARD)


@pytest.mark.parametrize(
    "mission",
    [
        create_drawing_mission(*SHAPES, DrawBlock(x=9, y=4, z=0, type="stone")),
        create_drawing_mission(*SHAPES, DrawSphere(x=4, y=4, z=4, radius=2, type="stone")),
        create_drawing_mission(*SHAPES, DrawEntity(x=2.5, y=4, z=2.5, type="Pig")),
        create_drawing_mission(LARGER_CUBOID, DrawEntity(x=2.5, y=4, z=2.5, type="Villager")),
        create_mission_with_conditions(time=None),
        create_mission_with_conditions(weather="normal"),
        create_mission_with_conditions(allow_spawning=True),
    ],
)
def test_mission_that_redrawing_cannot_reset_forces_a_rebuild(mission):
    assert is_rebuilt(mission, [], mission)
