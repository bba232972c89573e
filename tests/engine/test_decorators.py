"""World decorators. The expected layouts and random numbers are the output of Malmo's classes and Java."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.missions import create_drawing, draw_cuboid
from support.worlds import VOID, BuiltWorld

from blockstep.engine.voxel.rng import JavaRandom
from blockstep.engine.voxel.world.animation import update_animations
from blockstep.engine.voxel.world.formula import compile_formula, evaluate_formula
from blockstep.engine.voxel.world.storage import reset_world
from blockstep.errors import UsageError
from blockstep.mission_xml.syntax.formula import MAX_FORMULA_TOKENS, parse_formula


def test_java_random_matches_java():
    rng = JavaRandom(42)
    assert (rng.next_int(10), rng.next_int(16)) == (0, 0)
    assert rng.next_float() == pytest.approx(0.6832234)
    assert rng.next_double() == 0.047939305137387644
    assert rng.next_gaussian_pair() == pytest.approx((0.27686040089698144, 0.13008432156952723))


def create_maze_xml(seed, width=9, length=6, gap_probability=0.5):
    return f"""<MazeDecorator><Seed>{seed}</Seed><GapProbability>{gap_probability}</GapProbability>
        <AllowDiagonalMovement>false</AllowDiagonalMovement>
        <SizeAndPosition width="{width}" length="{length}" height="3" yOrigin="3"/>
        <StartBlock type="emerald_block" fixedToEdge="true"/>
        <EndBlock type="redstone_block" fixedToEdge="true"/>
        <PathBlock type="planks"/><FloorBlock type="stone"/><GapBlock type="lava"/>
        <OptimalPathBlock type="wool"/><SubgoalBlock type="gold_block"/>
        <Waypoints quantity="3"><WaypointItem type="apple"/></Waypoints>
        <AddQuitProducer description="out"/><AddNavigationObservations/></MazeDecorator>"""


@pytest.mark.parametrize(
    ("decorator", "message"),
    [
        (create_drawing('<DrawSphere type="stone" x="0" y="9" z="0" radius="40000"/>'), "Draw fewer"),
        (create_maze_xml(1, width=40000), "Change its size"),
        (create_maze_xml(1, width=1, length=1), "Change its size"),
        (create_maze_xml(1).replace('"lava"', '"lava" heightVariance="2000000000"'), "Reduce heightVariance"),
    ],
    ids=["sphere", "wide maze", "one cell", "variance"],
)
def test_decorator_over_the_limits_is_rejected_before_building(decorator, message):
    with pytest.raises(UsageError, match=message):
        BuiltWorld(decorator)


def get_floor_plan(built_world, width=9, length=6):
    return ["".join(built_world.get_block_name(x, 4, z)[0] for x in range(width)) for z in range(length)]


def test_seeded_maze_matches_malmo():
    built_world = BuiltWorld(create_maze_xml(7))
    scene = built_world.scene
    assert get_floor_plan(built_world) == [
        "ppelpllll",
        "plwwlplll",
        "lllwgwlll",
        "lppplwwgl",
        "pllllllwp",
        "ppplrwwgl",
    ]
    assert scene.start == (2.5, 5, 0.5)
    assert [spawn.position for spawn in scene.spawns] == [(1.5, 5.5, 3.5), (6.5, 5.5, 3.5), (6.5, 5.5, 5.5)]
    corners = [(point.x, point.z) for point in scene.subgoals.points]
    assert corners == [(2.5, 0.5), (4.5, 2.5), (7.5, 3.5), (7.5, 5.5), (4.5, 5.5)]
    (goal,) = scene.goal.markers
    assert (goal.x, goal.y, goal.z, goal.tolerance, goal.description) == (4.5, 5, 5.5, 1, "out")
    assert not built_world.worlds.depends_on_seed


def test_random_maze_depends_on_episode_seed():
    built_world = BuiltWorld(create_maze_xml("random"), seed=1)
    first = get_floor_plan(built_world)
    built_world.worlds.build_world(0, 2)
    assert get_floor_plan(built_world) != first
    built_world.worlds.build_world(0, 1)
    assert get_floor_plan(built_world) == first


def test_drawing_removes_overlapping_waypoints_of_an_earlier_random_maze():
    built_world = BuiltWorld(create_maze_xml("random") + create_drawing(draw_cuboid("air", 0, 5, 0, 4, 6, 5)))
    for seed in range(5):
        maze_only = BuiltWorld(create_maze_xml("random"), seed).scene
        scene = built_world.worlds.build_world(0, seed)
        assert scene.spawns == tuple(spawn for spawn in maze_only.spawns if spawn.position[0] > 5)
        assert (scene.start, scene.goal) == (maze_only.start, maze_only.goal)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(2, 9), st.sampled_from((0, 0.3, 0.7, 1)))
def test_every_maze_is_solvable(seed, width, length, gap_probability):
    plan = get_floor_plan(BuiltWorld(create_maze_xml(seed, width, length, gap_probability)), width, length)
    passable = {
        complex(x, z): symbol for z, row in enumerate(plan) for x, symbol in enumerate(row) if symbol != "l"
    }
    reached = {cell for cell, symbol in passable.items() if symbol == "e"}
    for _ in passable:
        reached |= {cell + step for cell in reached for step in (1, -1, 1j, -1j)} & passable.keys()
    assert "r" in {passable[cell] for cell in reached}


def create_classroom_xml(seed):
    return f"""<ClassroomDecorator seed="{seed}" palette="random"><complexity><building>0.6</building>
        <path>0.3</path><division>1</division><obstacle>1</obstacle><hint>0.5</hint></complexity>
        </ClassroomDecorator>"""


def test_seeded_classroom_matches_malmo():
    built_world = BuiltWorld(create_classroom_xml(59), generator=VOID)
    blocks = built_world.get_blocks(range(-2, 28), range(52, 70), range(-2, 28))
    assert Counter(blocks.values()) == {
        "cobblestone": 2980,
        "torch": 184,
        "planks": 736,
        "bookshelf": 5,
        "gold_ore": 2,
        "iron_door": 2,
        "lava": 10,
        "lever": 1,
        "gold_block": 1,
        "wooden_door": 2,
    }
    assert (blocks[(14, 61, 6)], built_world.scene.start) == ("gold_block", (0.5, 56.0, 0.5))


def test_random_classrooms_vary_and_start_outside_walls():
    built_world = BuiltWorld(create_classroom_xml("random"), generator=VOID)
    starts = set()
    for seed in range(40):
        starts.add(start := built_world.worlds.build_world(0, seed).start)
        assert built_world.get_block_name(*map(math.floor, start)) in ("air", "lever")
    assert len(starts) > 10


def iter_positions(built_world, tick_count):
    """Yield the x and y of the only block after each tick."""
    for tick in range(tick_count):
        update_animations(built_world.world, tick)
        (cell,) = built_world.get_blocks(range(-9, 10), range(9, 13), [0])
        yield cell[:2]


def create_animation_xml(motion, period=1):
    block = create_drawing(draw_cuboid("gold_block", 0, 0, 0, 0, 0, 0))
    return f'<AnimationDecorator ticksPerUpdate="{period}">{motion}{block}</AnimationDecorator>'


def test_linear_animation_bounces_and_restarts_on_reset():
    bounds = '<CanvasBounds><min x="-1" y="0" z="-5"/><max x="2" y="50" z="5"/></CanvasBounds>'
    motion = f'<Linear>{bounds}<InitialPos x="0" y="10" z="0"/><InitialVelocity x="1" y="0" z="0"/></Linear>'
    built_world = BuiltWorld(create_animation_xml(motion))
    for _ in range(2):
        assert [x for x, _ in iter_positions(built_world, 7)] == [1, 2, 1, 0, 1, 2, 1]
        reset_world(built_world.world)


def test_parametric_animation_follows_its_formulas():
    built_world = BuiltWorld(
        create_animation_xml("<Parametric><x>-t^2+2*t%3</x><y>10.5+sin(t)</y><z>0</z></Parametric>", period=3)
    )
    assert [*iter_positions(built_world, 6)] == [(0, 10), (3, 11), (3, 11), (8, 11), (8, 11), (9, 10)]
    assert not built_world.worlds.depends_on_seed


def test_random_animation_depends_on_episode_seed():
    decorator = create_animation_xml("<Parametric><x>rand*9</x><y>10</y><z>0</z></Parametric>")
    first, repeated, other = ([*iter_positions(BuiltWorld(decorator, seed), 6)] for seed in (1, 1, 2))
    assert first == repeated != other


def test_formula_undefined_at_frame_zero_does_not_reuse_the_previous_origin():
    decorator = create_animation_xml("<Parametric><x>t*t/t+rand</x><y>10</y><z>0</z></Parametric>")
    built_world = BuiltWorld(decorator)
    assert [*iter_positions(built_world, 5)][-1] == (5, 10)
    built_world.worlds.build_world(0, 0)
    assert built_world.get_block_name(0, 10, 0) == "gold_block"


@pytest.mark.parametrize("text", ["", "t+", "2 t", "sqrt(t)", "1+" * 200 + "1", "x"])
def test_invalid_formula_is_rejected(text):
    with pytest.raises(ValueError, match="cannot be parsed"):
        parse_formula(text)


EXPRESSIONS = st.recursive(
    st.sampled_from(("t", "2", "0.5")),
    lambda operands: (
        st.builds("{}{}{}".format, operands, st.sampled_from("+-*"), operands)
        | operands.map("abs(-{})".format)
    ),
    max_leaves=8,
)


@given(EXPRESSIONS)
def test_formula_matches_python_arithmetic(text):
    scratch = np.zeros(1, [("stack", "f4", MAX_FORMULA_TOKENS), ("rng_state", "i8", 1)])[0]
    assert evaluate_formula(compile_formula(text), 3, scratch) == pytest.approx(eval(text, {"t": 3}))


def test_navigation_target_is_on_the_surface_at_its_radius():
    built_world = BuiltWorld(
        """<NavigationDecorator><randomPlacementProperties><placement>surface</placement>
        <minRandomizedRadius>20</minRandomizedRadius><maxRandomizedRadius>20</maxRandomizedRadius>
        <minRadius>0</minRadius><maxRadius>8</maxRadius><block>diamond_block</block></randomPlacementProperties>
        <randomizeCompassLocation>false</randomizeCompassLocation></NavigationDecorator>"""
    )
    targets = set()
    for seed in range(5):
        x, y, z = built_world.worlds.build_world(0, seed).compass_target
        assert (built_world.get_block_name(x, y, z), y) == ("diamond_block", 3)
        assert math.hypot(x, z) == pytest.approx(20, abs=1.5)
        targets.add((x, z))
    assert len(targets) == 5
