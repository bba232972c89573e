"""The software renderer: depth, colour, mesh caching and argument validation."""

import numpy as np
import pytest
from support.missions import create_drawing, draw_cuboid
from support.worlds import FOREST, VOID, BuiltWorld

from blockstep.engine.voxel.content.blocks import AIR, BLOCK_TYPES, get_block_state
from blockstep.engine.voxel.render.camera import Camera
from blockstep.engine.voxel.render.entity_models import get_model_index
from blockstep.engine.voxel.world.storage import fill_blocks, reset_world, set_block
from blockstep.errors import UsageError
from blockstep.mission_xml import names
from blockstep.mission_xml.elements.observations import DepthScaling

NOON, MIDNIGHT = 6000, 18000
RED, GREEN, BLUE = range(3)
STONE = get_block_state("stone")


def render_view(camera, built_world, eye=(0.5, 5.5, 0.5), yaw=0, pitch=0, time=NOON, sprites=(), channels=3):
    return camera.render(built_world.world, (*eye, yaw, pitch, time), sprites, channels)


def trace_depth(camera, boxes, eye, yaw, pitch):
    """Return the depth map computed by intersecting one ray per pixel with every box."""
    yaw, pitch = np.radians([yaw, pitch])
    forward = np.array([-np.sin(yaw) * np.cos(pitch), -np.sin(pitch), np.cos(yaw) * np.cos(pitch)])
    right = np.array([-np.cos(yaw), 0, -np.sin(yaw)])
    rows, columns = np.mgrid[: camera.height, : camera.width][..., None] + 0.5
    offsets = (columns - camera.width / 2) * right + (rows - camera.height / 2) * np.cross(forward, right)
    rays = forward + offsets * np.tan(np.radians(camera.fov / 2)) / (camera.height / 2)
    slab_depths = (boxes - eye) / rays[:, :, None, None]
    entry_depth = slab_depths.min(axis=3).max(axis=3)
    exit_depth = slab_depths.max(axis=3).min(axis=3)
    return np.where((entry_depth < exit_depth) & (entry_depth > 0), entry_depth, camera.view_distance).min(
        axis=2
    )


@pytest.mark.parametrize(
    ("width", "height", "fov", "origin"), [(64, 64, 70, 0), (61, 23, 130, -20_000_007), (7, 90, 30, 999)]
)
def test_depth_matches_a_ray_tracer(width, height, fov, origin):
    rng = np.random.default_rng(width)
    built_world = BuiltWorld(generator=VOID)
    camera = Camera(width, height, fov)
    min_corners = rng.integers(-14, 10, (90, 3)) + np.array([origin, 96, origin])
    boxes = np.stack([min_corners, min_corners + rng.integers(1, 6, (90, 3))], axis=1)
    eye = np.array([origin + 0.31, 96.08, origin + 0.93])
    boxes = boxes[~((boxes[:, 0] < eye) & (eye < boxes[:, 1])).all(axis=1)]
    for index, (low, high) in enumerate(boxes):
        fill_blocks(built_world.world, *low, *high - 1, STONE + index % 2)
    for yaw, pitch in [(0, 0), (90, 90), *rng.uniform((-360, -90), (360, 90), (8, 2))]:
        render_view(camera, built_world, eye, yaw, pitch)
        with np.errstate(divide="ignore"):
            expected = trace_depth(camera, boxes, eye, yaw, pitch)
        assert np.isclose(camera.get_depth(), expected, rtol=2e-3).mean() > 0.99


def test_closed_room_has_no_gaps_between_faces():
    built_world = BuiltWorld(
        create_drawing(
            draw_cuboid("bedrock", -20, 2, -20, 20, 20, 20), draw_cuboid("air", -19, 4, -19, 19, 18, 19)
        )
    )
    camera = Camera(160, 120, view_distance=60)
    for yaw in range(0, 360, 15):
        render_view(camera, built_world, (-18.7, 4.2, 0), yaw, yaw % 90 - 45)
        assert camera.get_depth().max() < 50


def test_frame_reflects_edits_at_a_section_boundary_and_resets():
    built_world = BuiltWorld(create_drawing(draw_cuboid("stone", 0, 5, 15, 0, 5, 20)))
    camera = Camera(9, 9, fov=10)
    first = render_view(camera, built_world)
    assert camera.get_depth()[4, 4] == pytest.approx(14.5)
    set_block(built_world.world, 0, 5, 15, AIR)
    render_view(camera, built_world)
    assert camera.get_depth()[4, 4] == pytest.approx(15.5)
    reset_world(built_world.world)
    assert np.array_equal(render_view(camera, built_world), first)


def test_translucent_layer_is_cleared_between_frames():
    built_world = BuiltWorld(create_drawing(draw_cuboid("water", -3, 4, 2, 3, 9, 2)))
    camera = Camera(32, 32)
    render_view(camera, built_world)
    assert np.array_equal(
        render_view(camera, built_world, yaw=180), render_view(Camera(32, 32), built_world, yaw=180)
    )


def test_mesh_cache_eviction_does_not_change_frames():
    built_world = BuiltWorld(generator=FOREST)
    camera = Camera(16, 16, view_distance=32)
    for seed in range(300):
        built_world.worlds.build_world(0, seed)
        frame = render_view(camera, built_world, (0, 80, 0), pitch=50)
    assert np.array_equal(
        frame, render_view(Camera(16, 16, view_distance=32), built_world, (0, 80, 0), pitch=50)
    )


def test_sky_and_grass_darken_at_night_but_lava_does_not():
    built_world = BuiltWorld(create_drawing(draw_cuboid("lava", 0, 3, 3, 0, 3, 3)))
    camera = Camera(33, 33)
    day = render_view(camera, built_world)
    night = render_view(camera, built_world, time=MIDNIGHT)
    assert (day[0, 0].argmax(), day[-1, 0].argmax(), day[28, 16].argmax()) == (BLUE, GREEN, RED)
    assert (night[[0, -1], 0] < day[[0, -1], 0] / 2).all()
    assert np.array_equal(night[28, 16], day[28, 16])


def test_east_is_on_the_left_when_facing_south():
    frame = render_view(
        Camera(32, 32), BuiltWorld(create_drawing(draw_cuboid("redstone_block", 1, 4, 3, 3, 8, 3)))
    )
    assert (frame[12, 4].argmax(), frame[12, 27].argmax()) == (RED, BLUE)


def test_glass_and_water_are_transparent():
    def render_centre_pixel(*blocks):
        built_world = BuiltWorld(
            create_drawing(*(draw_cuboid(name, -3, 4, z, 3, 9, z) for z, name in enumerate(blocks, 2)))
        )
        return render_view(Camera(33, 33), built_world)[15, 15].tolist()

    assert render_centre_pixel("glass", "gold_block") == render_centre_pixel("air", "gold_block")
    assert (
        render_centre_pixel("air", "gold_block")
        != render_centre_pixel("water", "gold_block")
        != render_centre_pixel("water", "coal_block")
    )


def test_fog_hides_blocks_beyond_the_view_distance():
    wall_world = BuiltWorld(create_drawing(draw_cuboid("stone", -40, 0, 21, 40, 40, 21)), generator=VOID)
    empty_world = BuiltWorld(generator=VOID)
    near_camera = Camera(16, 16, view_distance=20)
    far_camera = Camera(16, 16, view_distance=40)
    assert np.array_equal(render_view(near_camera, wall_world), render_view(near_camera, empty_world))
    assert not np.array_equal(render_view(far_camera, wall_world), render_view(far_camera, empty_world))


@pytest.mark.parametrize("yaw", [90, 270])
def test_maximum_view_distance_renders_distant_blocks(yaw):
    walls = (draw_cuboid("stone", x, 0, -20, x, 40, 20) for x in (-501, 501))
    camera = Camera(5, 5, fov=2, view_distance=512)
    render_view(camera, BuiltWorld(create_drawing(*walls), generator=VOID), (0.5, 20, 0.5), yaw)
    assert camera.get_depth() == pytest.approx(500.5, abs=0.01)


def test_only_invisible_blocks_are_not_rendered():
    built_world = BuiltWorld(generator=VOID)
    camera = Camera(48, 48)
    invisible_names = set()
    for block_type in BLOCK_TYPES.values():
        set_block(built_world.world, 0, 4, 2, get_block_state(block_type.name))
        render_view(camera, built_world, pitch=30)
        invisible_names |= {block_type.name} if camera.get_depth().min() > 4 else set()
    assert invisible_names == {"air", "barrier", "structure_void", "piston_extension"}


def test_every_mob_and_item_is_rendered_unless_occluded():
    built_world = BuiltWorld(generator=VOID)
    camera = Camera(32, 32)
    for name in (*names.MOBS, "MinecartRideable", "diamond", "iron_axe", "record_13", "log"):
        render_view(camera, built_world, sprites=[(0.5, 5.2, 3.5, 20, get_model_index(name))])
        assert camera.get_depth().min() < 3.5, name
    fill_blocks(built_world.world, -4, 0, 2, 4, 9, 2, STONE)
    zombie = (0.5, 4, 4.5, 0, get_model_index("Zombie"))
    assert np.array_equal(
        render_view(camera, built_world, sprites=[zombie]), render_view(camera, built_world)
    )


def test_mob_model_rotates_with_yaw():
    built_world = BuiltWorld(generator=VOID)
    camera = Camera(64, 64)
    for yaw, min_depth in ((180, 3 - 10 / 16), (0, 3 - 4 / 16)):
        render_view(camera, built_world, sprites=[(0.5, 4, 3.5, yaw, get_model_index("Zombie"))])
        assert camera.get_depth().min() == pytest.approx(min_depth, abs=1e-3)


@pytest.mark.parametrize("size", [(32, 24), (13, 7)])
def test_autoscaled_depth_channel_spans_the_range_of_the_frame(size):
    built_world = BuiltWorld(create_drawing(draw_cuboid("water", 1, 4, 2, 3, 9, 2)))
    camera = Camera(*size)
    frame = render_view(camera, built_world, yaw=20, pitch=40, channels=4)
    depth_values = -1 / camera.get_depth().astype(float)
    assert frame[..., 3] == pytest.approx(
        (depth_values - depth_values.min()) / np.ptp(depth_values) * 255, abs=1.01
    )


def test_depth_channel_applies_depth_scaling():
    built_world = BuiltWorld()
    autoscaled_frame = render_view(Camera(16, 16), built_world, channels=4)
    assert np.array_equal(autoscaled_frame[..., :3], render_view(Camera(16, 16), built_world))
    assert (autoscaled_frame[0, 0, 3], autoscaled_frame[-1, 0, 3]) == (255, 0)
    fixed_scale_camera = Camera(16, 16, depth_scaling=DepthScaling(min=0.9, max=1, autoscale=False))
    assert render_view(fixed_scale_camera, built_world, (0.5, 5, 0.5), pitch=90, channels=4)[
        8, 8, 3
    ] == pytest.approx(129, abs=1)


@pytest.mark.parametrize("arguments", [(0, 8), (8, 99_999), (8, 8, 180), (8, 8, 70, 0), (8, 8, np.nan)])
def test_invalid_camera_arguments_are_rejected(arguments):
    with pytest.raises(UsageError, match="must be"):
        Camera(*arguments)


def test_centre_of_a_wide_view_equals_a_narrow_view():
    built_world = BuiltWorld(generator=FOREST)
    wide_camera = Camera(260, 258, 130)
    narrow_camera = Camera(84, 84, 2 * np.degrees(np.arctan(np.tan(np.radians(65)) * 84 / 258)))
    for height, yaw, pitch in np.random.default_rng(0).uniform((68, 0, -60), (90, 360, 60), (12, 3)):
        view = built_world, (0.3, height, 0.6), yaw, pitch
        np.testing.assert_array_equal(
            render_view(wide_camera, *view)[87:171, 88:172], render_view(narrow_camera, *view)
        )


def test_edit_on_a_section_face_invalidates_the_adjacent_mesh():
    built_world = BuiltWorld(generator=VOID)
    camera = Camera(32, 32)
    fill_blocks(built_world.world, -16, 16, -16, 31, 63, 31, STONE)
    fill_blocks(built_world.world, 1, 33, 1, 14, 46, 14, AIR)
    orientations = [(90, 0), (270, 0), (0, 90), (0, -90), (180, 0), (0, 0)]
    cells = [(0, 40, 8), (15, 40, 8), (8, 32, 8), (8, 47, 8), (8, 40, 0), (8, 40, 15)]
    for orientation, cell in zip(orientations, cells, strict=True):
        render_view(camera, built_world, (8.5, 40.5, 8.5), *orientation)
        set_block(built_world.world, *cell, AIR)
        render_view(camera, built_world, (8.5, 40.5, 8.5), *orientation)
        assert camera.get_depth()[16, 16] == pytest.approx(8.5 if 0 in cell or 32 in cell else 7.5, abs=0.01)
