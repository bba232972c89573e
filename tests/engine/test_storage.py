"""Copy-on-write block storage."""

import copy
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.games import CHAT, DISCRETE, create_game, run_commands

from blockstep.engine.voxel.content.blocks import AIR, get_block_state
from blockstep.engine.voxel.world import storage
from blockstep.engine.voxel.world.storage import (
    BlockStorageBatch,
    fill_blocks,
    get_block,
    get_block_box,
    reset_world,
    set_block,
)
from blockstep.errors import UsageError

STONE, GOLD, FENCE = map(get_block_state, ("stone", "gold_block", "fence"))
HORIZONTAL_COORDINATES = st.integers(-20, 20) | st.integers(-30_000_000, 30_000_000)
EDITS = st.lists(
    st.tuples(
        st.tuples(HORIZONTAL_COORDINATES, st.integers(0, 255), HORIZONTAL_COORDINATES),
        st.sampled_from((AIR, STONE, GOLD)),
    )
)


@given(drawn=EDITS, edited=EDITS)
def test_edits_are_private_to_a_world_and_discarded_on_reset(drawn, edited):
    worlds = BlockStorageBatch(2, [STONE] * 40)
    first, second = worlds.array
    for cell, block in drawn:
        set_block(first, *cell, block)
    worlds.share_first_world()
    for cell, block in edited:
        set_block(first, *cell, block)
    initial_blocks = {cell: STONE if cell[1] < 40 else AIR for cell, _ in edited} | dict(drawn)
    assert {cell: get_block(first, *cell) for cell in initial_blocks} == initial_blocks | dict(edited)
    assert {cell: get_block(second, *cell) for cell in initial_blocks} == initial_blocks
    reset_world(first)
    assert {cell: get_block(first, *cell) for cell in initial_blocks} == initial_blocks


def test_edits_survive_growth_of_the_section_map():
    worlds = BlockStorageBatch(1)
    cells = [(index * 37 - 9000, index % 256, index * -19) for index in range(1500)]
    for cell in cells:
        set_block(worlds.array[0], *cell, GOLD)
    assert {get_block(worlds.array[0], *cell) for cell in cells} == {GOLD}


@pytest.mark.parametrize("edit_command", ["attack 1", "chat /setblock ~ ~-1 ~ air"])
def test_editing_too_many_sections_is_rejected(monkeypatch, edit_command):
    monkeypatch.setattr(storage, "MAX_SECTIONS", 2)
    game = create_game(DISCRETE + CHAT, pitch=45)
    run_commands(game, edit_command, "chat /tp 16 4 0", edit_command, "chat /tp 32 4 0")
    with pytest.raises(UsageError, match="sections of 16x16x16"):
        run_commands(game, edit_command)


def test_fill_accepts_corners_in_any_order_and_clips_to_world_height():
    worlds = BlockStorageBatch(1)
    world = worlds.array[0]
    fill_blocks(world, 17, 300, -1, -2, 254, 1, GOLD)
    assert [x for x in range(-9, 30) if get_block(world, x, 255, 0)] == [*range(-2, 18)]
    assert [y for y in range(-5, 310) if get_block(world, 0, y, -1)] == [254, 255]
    fill_blocks(world, -99, 0, -99, 99, 255, 99, AIR)
    assert get_block(world, 17, 254, 1) == AIR


def test_fence_box_extends_to_its_neighbour():
    worlds = BlockStorageBatch(1)
    world = worlds.array[0]
    fill_blocks(world, 0, 5, 0, 1, 5, 0, FENCE)
    assert get_block_box(world, FENCE, 0, 5, 0, 0) == (0.375, 5, 0.375, 1, 6.5, 0.625)
    assert get_block_box(world, FENCE, 0, 5, 0, 1) == (0.375, 5, 0.375, 0.625, 6.5, 0.625)


def test_storage_cannot_be_copied():
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(BlockStorageBatch(1))


def test_world_record_outlives_its_batch():
    worlds = BlockStorageBatch(1, [STONE])
    world = worlds.array[0]
    set_block(world, 0, 20, 0, GOLD)
    allocator = weakref.ref(worlds.allocator)
    del worlds
    assert allocator() is not None
    assert (get_block(world, 0, 0, 0), get_block(world, 0, 20, 0)) == (STONE, GOLD)
    del world
    assert allocator() is None
