"""World generators, drawing and the choice of a start position."""

from itertools import groupby, product

import pytest
from support.missions import create_drawing, draw_cuboid
from support.worlds import FOREST, VOID, BuiltWorld

from blockstep.engine.voxel.content.blocks import get_block_state
from blockstep.engine.voxel.world.storage import MAX_GENERATED_SECTIONS, get_block, set_block
from blockstep.engine.voxel.world.terrain import get_surface_height
from blockstep.engine.voxel.world.top_view import compute_top_view
from blockstep.errors import UsageError

XZ_RANGE = range(-8, 9)


def test_flat_world_repeats_its_layers_everywhere():
    built_world = BuiltWorld(generator='<FlatWorldGenerator generatorString="3;7,2*minecraft:wool:14,2;1;"/>')
    column = [get_block(built_world.world, -29_000_000, y, 12_345_678) for y in range(5)]
    red = get_block_state("wool", colour="RED")
    assert column == [get_block_state("bedrock"), red, red, get_block_state("grass"), 0]
    assert built_world.scene.start == (0.5, 4, 0.5)
    assert not built_world.worlds.depends_on_seed


def test_sphere_fills_every_block_within_its_radius():
    built_world = BuiltWorld(
        create_drawing('<DrawSphere type="ice" x="1" y="2" z="-1" radius="5"/>'), generator=VOID
    )
    expected_cells = {
        (x, y, z)
        for x, y, z in product(XZ_RANGE, range(9), XZ_RANGE)
        if (x - 1) ** 2 + (y - 2) ** 2 + (z + 1) ** 2 <= 25
    }
    assert built_world.get_blocks(XZ_RANGE, range(9), XZ_RANGE).keys() == expected_cells


def test_line_connects_diagonals_and_uses_steptype_where_it_rises():
    line = '<DrawLine type="stone" steptype="sand" x1="0" y1="1" z1="0" x2="-4" y2="2" z2="2"/>'
    assert BuiltWorld(create_drawing(line), generator=VOID).get_blocks(XZ_RANGE, range(4), XZ_RANGE) == {
        **dict.fromkeys([(0, 1, 0), (-1, 1, 1), (-1, 1, 0), (-3, 2, 2), (-3, 2, 1), (-4, 2, 2)], "stone"),
        (-2, 2, 1): "sand",
    }


def test_later_shape_removes_overlapping_entities_and_containers():
    scene = BuiltWorld(
        create_drawing(
            '<DrawItem type="apple" x="-3" y="4" z="0"/><DrawItem type="egg" x="2" y="4" z="0"/>',
            '<DrawEntity type="Pig" x="1.6" y="4" z="0.5"/>',
            '<DrawEntity type="Chicken" x="1.6" y="4" z="0.5"/>',
            *(
                f'<DrawContainer type="chest" x="{x}" y="4" z="1"><Object type="bow"/></DrawContainer>'
                for x in (2, 7)
            ),
            draw_cuboid("air", 3, 9, 1, 2, 4, 0),
            '<DrawItem type="coal" x="2" y="4" z="0"/>',
        )
    ).scene
    spawns = [(spawn.element.type, spawn.position) for spawn in scene.spawns]
    assert spawns == [("apple", (-2.5, 4.5, 0.5)), ("Chicken", (1.6, 4, 0.5)), ("coal", (2.5, 4.5, 0.5))]
    assert [container.x for container in scene.containers] == [7]


def test_drawing_is_independent_of_terrain_and_computed_once():
    shapes = create_drawing(
        '<DrawItem type="apple" x="0" y="-50" z="0"/>',
        draw_cuboid("ice", 0, 125, 0, 0, -100_000, 0, "DrawLine"),
        '<DrawSphere type="sand" x="4" y="121" z="0" radius="3"/>',
        '<DrawSphere type="sand" x="0" y="-20000000" z="0" radius="10000000"/>',
        '<DrawItem type="egg" x="4" y="121" z="0"/>',
    )
    fixed_world = BuiltWorld(shapes)
    seed_dependent_world = BuiltWorld(shapes, generator=FOREST)
    scene = seed_dependent_world.worlds.build_world(0, 1)
    region = (XZ_RANGE, range(117, 127), XZ_RANGE)
    assert seed_dependent_world.get_blocks(*region) == fixed_world.get_blocks(*region) != {}
    assert [spawn.element.type for spawn in scene.spawns] == ["egg"]
    assert scene.cleared_boxes[0] is seed_dependent_world.scene.cleared_boxes[0]


def test_envs_share_drawn_sections():
    built_world = BuiltWorld(create_drawing(draw_cuboid("gold_block", -50, 4, -50, 49, 13, 49)), count=3)
    assert get_block(built_world.worlds.array[2], 49, 13, -50) == get_block_state("gold_block")
    assert not built_world.worlds.array["edited"]["capacity"].any()


def test_builder_inherits_the_previous_world():
    previous_world = BuiltWorld(create_drawing(draw_cuboid("ice", 0, 4, 0, 1, 4, 0)))
    set_block(previous_world.world, 40, 4, 0, get_block_state("dirt"))
    next_world = BuiltWorld(
        create_drawing(draw_cuboid("sand", 1, 4, 0, 1, 4, 0)), previous=previous_world.worlds
    )
    del previous_world
    assert [next_world.get_block_name(x, 4, 0) for x in (0, 1, 40)] == ["ice", "sand", "dirt"]


def test_saved_world_is_rejected():
    with pytest.raises(UsageError, match="saved world"):
        BuiltWorld(generator='<FileWorldGenerator src="home"/>')


@pytest.mark.parametrize(("seed", "min_x", "min_z"), [(0, 0, 0), (1, -16, -1_000_000)])
def test_forest_has_uneven_ground_and_eight_trees_per_chunk(seed, min_x, min_z):
    built_world = BuiltWorld(generator=FOREST, seed=seed)
    trunk_heights = []
    ground_levels = set()
    for x, z in product(range(min_x, min_x + 16), range(min_z, min_z + 16)):
        column = [built_world.get_block_name(x, y, z) for y in range(60, 84)]
        ground_levels.add(column.index("grass"))
        trunk_heights += [len([*run]) for name, run in groupby(column) if name == "log"]
    assert len(trunk_heights) == 8
    assert set(trunk_heights) <= {4, 5, 6}
    assert len(ground_levels) > 1


def get_height_profile(built_world):
    return [get_surface_height(built_world.world, x, 3) for x in range(-60, 60, 3)]


def test_terrain_depends_on_episode_seed_unless_generator_has_one():
    unseeded_generator = "<DefaultWorldGenerator/>"
    seeded_generator = '<DefaultWorldGenerator seed="pears"/>'
    assert get_height_profile(BuiltWorld(generator=unseeded_generator, seed=1)) == get_height_profile(
        BuiltWorld(generator=unseeded_generator, seed=1)
    )
    assert get_height_profile(BuiltWorld(generator=unseeded_generator, seed=1)) != get_height_profile(
        BuiltWorld(generator=unseeded_generator, seed=2)
    )
    assert get_height_profile(BuiltWorld(generator=seeded_generator, seed=1)) == get_height_profile(
        BuiltWorld(generator=seeded_generator, seed=2)
    )
    assert BuiltWorld(generator=unseeded_generator).worlds.depends_on_seed
    assert not BuiltWorld(generator=seeded_generator).worlds.depends_on_seed


@pytest.mark.parametrize("options", ["hills", "[]", "{}", "[" * 5000], ids=["text", "list", "empty", "deep"])
def test_invalid_generator_options_select_the_default_biome(options):
    built_world = BuiltWorld(generator=f'<DefaultWorldGenerator generatorOptions="{options}"/>')
    assert get_height_profile(built_world) == get_height_profile(
        BuiltWorld(generator="<DefaultWorldGenerator/>")
    )


def test_terrain_cache_eviction_preserves_edits():
    built_world = BuiltWorld(generator=FOREST)
    set_block(built_world.world, 0, 79, 0, get_block_state("tnt"))
    expected_profile = get_height_profile(built_world)
    for chunk in range(3 * MAX_GENERATED_SECTIONS):
        get_block(built_world.world, 0, 70, 16 * chunk)
    assert built_world.world["generated"]["capacity"] <= MAX_GENERATED_SECTIONS
    assert (get_height_profile(built_world), built_world.get_block_name(0, 79, 0)) == (
        expected_profile,
        "tnt",
    )


@pytest.mark.parametrize(
    "start", ["", '<Placement x="40" y="5" z="-9"/>', '<Placement x="40" y="140" z="-9"/>']
)
@pytest.mark.parametrize("generator", [FOREST, "<DefaultWorldGenerator/>", '<BiomeGenerator biome="0"/>'])
def test_agent_starts_on_dry_ground_with_clearance(generator, start):
    built_world = BuiltWorld(generator=generator, start=start)
    for seed in range(15):
        x, y, z = (int(value // 1) for value in built_world.worlds.build_world(0, seed).start)
        assert built_world.get_block_name(x, y - 1, z) in ("grass", "sand")
        assert {built_world.get_block_name(x, y, z), built_world.get_block_name(x, y + 1, z)}.isdisjoint(
            {"log", "leaves", "water", "grass"}
        )


@pytest.mark.parametrize("platform_y", [139, 130])
def test_placement_above_a_drawn_platform_is_kept(platform_y):
    platform = create_drawing(draw_cuboid("stone", -1, platform_y, -1, 1, platform_y, 1))
    assert (
        BuiltWorld(platform, generator=FOREST, start='<Placement x="0" y="140" z="0"/>').scene.start is None
    )


def test_top_view_ignores_plants_and_blocks_above_max_y():
    shapes = draw_cuboid("ice", 2, 4, -1, 2, 4, -1), draw_cuboid("tallgrass", 0, 4, 0, 0, 4, 0)
    built_world = BuiltWorld(create_drawing(*shapes, draw_cuboid("glass", -9, 8, -9, 9, 8, 9)))
    blocks, heights = compute_top_view(built_world.world, 0, -1, 3, 2, max_y=6)
    grass = get_block_state("grass")
    ice = get_block_state("ice")
    assert blocks.tolist() == [[grass, grass, ice], [grass, grass, grass]]
    assert heights.tolist() == [[3, 3, 4], [3, 3, 3]]
    assert compute_top_view(built_world.world, 0, 0, 1, 1)[1] == 8
