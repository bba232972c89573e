"""Block states, traits and drops."""

import pytest

from blockstep.engine.voxel.content.blocks import (
    AIR,
    BLOCK_IDS,
    BLOCK_TRAITS,
    LAVA,
    PICKAXE,
    describe_block,
    get_block_state,
    get_drop,
)
from blockstep.mission_xml import names


def test_block_ids_match_the_schema():
    assert BLOCK_IDS == names.BLOCK_IDS


@pytest.mark.parametrize(
    ("name", "attributes", "block_id", "meta"),
    [
        ("wool", {"colour": "RED"}, 35, 14),
        ("stone", {"variant": "smooth_diorite"}, 1, 4),
        ("log2", {"variant": "dark_oak"}, 162, 1),
        ("oak_stairs", {"face": "SOUTH", "variant": "top"}, 53, 6),
        ("oak_stairs", {}, 53, 3),
        ("stone_slab", {"variant": "top"}, 44, 8),
        ("torch", {}, 50, 5),
        ("rail", {"variant": "north_east"}, 66, 9),
        ("dirt", {"colour": "RED", "variant": "oak", "face": "UP"}, 3, 0),
    ],
)
def test_block_state_matches_minecraft(name, attributes, block_id, meta):
    assert get_block_state(name, **attributes) == block_id << 4 | meta


def test_describe_block_returns_colour_and_facing():
    assert describe_block(get_block_state("carpet", colour="LIME")) == {"type": "carpet", "colour": "LIME"}
    assert describe_block(get_block_state("ladder", face="WEST")) == {"type": "ladder", "facing": "WEST"}


@pytest.mark.parametrize(
    ("name", "top"),
    [
        ("stone", 1),
        ("stone_slab", 0.5),
        ("fence", 1.5),
        ("carpet", 1 / 16),
        ("soul_sand", 7 / 8),
        ("torch", 0),
    ],
)
def test_collision_heights(name, top):
    assert BLOCK_TRAITS[get_block_state(name)]["top"] == top
    assert BLOCK_TRAITS[get_block_state(name)]["solid"] == (top > 0)


def test_upper_step_of_stairs_is_on_the_facing_side():
    stairs = BLOCK_TRAITS[get_block_state("oak_stairs", face="EAST")]
    assert stairs["boxes"][1].tolist() == [0.5, 0.5, 0, 1, 1, 1]


def test_mining_traits_and_drops():
    ore = BLOCK_TRAITS[get_block_state("diamond_ore")]
    assert (ore["hardness"], ore["tool"], ore["tier"]) == (3, PICKAXE, 2)
    assert BLOCK_TRAITS[get_block_state("lava")]["liquid"] == LAVA
    assert BLOCK_TRAITS[get_block_state("ice")]["slipperiness"] == 0.98
    assert get_drop(get_block_state("stone")) == ("cobblestone", 1)
    assert get_drop(get_block_state("clay")) == ("clay_ball", 4)
    assert get_drop(get_block_state("glass")) is get_drop(AIR) is None


def test_every_drop_is_a_known_item():
    drops = {drop[0] for block_id in BLOCK_IDS.values() if (drop := get_drop(block_id << 4))}
    assert drops <= set(names.BLOCKS_AND_ITEMS)
