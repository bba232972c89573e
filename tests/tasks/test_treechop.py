"""Treechop's rules, on the engine."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from lxml import etree

from blockstep.engine.voxel.content.blocks import AIR, get_block_state
from blockstep.engine.voxel.world.storage import fill_blocks, get_block
from blockstep.errors import UsageError
from blockstep.launch.ui.keyboard import KeyBindings
from blockstep.mission_xml.check import require_supported
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.writer import write_mission
from blockstep.tasks import frames
from blockstep.tasks.registry import find_task

ATTACK, FORWARD, JUMP, UP, DOWN, RIGHT, LEFT, WAIT = range(8)
ENV_ID = "blockstep/Treechop-v0"


def create_treechop(**options):
    return find_task("treechop", options)


class FlatTreechop:
    """An episode whose start area is flattened. Offsets are from the agent's feet; it faces positive z."""

    def __init__(self, **options):
        self.env = create_treechop(**options).single_env()
        self.env.reset(seed=0)
        self._world = self.env._vector_env._simulation.world_builder.array[0]
        self._origin = np.floor([self.get_observed(key) for key in ("XPos", "YPos", "ZPos")]).astype(int)
        self.fill_blocks("air", (-9, 0, -9), (9, 12, 9))
        self.fill_blocks("bedrock", (-9, -1, -9), (9, -1, 9))

    def fill_blocks(self, name, low, high=None):
        fill_blocks(
            self._world, *(self._origin + low), *(self._origin + (high or low)), get_block_state(name)
        )

    def has_block(self, offset):
        return get_block(self._world, *(self._origin + offset)) != AIR

    def get_observed(self, key):
        return self.env.get_client_step().observation[key]

    def run_actions(self, *actions):
        """Take one step per action, and return the total reward."""
        steps = [self.env.step(action) for action in actions]
        *_, self.terminated, self.truncated, self.info = steps[-1]
        return sum(step[1] for step in steps)


def test_gymnasium_env_checker_passes():
    check_env(gymnasium.make(ENV_ID).unwrapped, skip_render_check=True)


def test_native_vector_env_matches_sync_vector_env():
    native_envs, sync_envs = (
        gymnasium.make_vec(ENV_ID, 3, vectorization_mode=mode, rebuild_every=20)
        for mode in ("vector_entry_point", "sync")
    )
    assert data_equivalence(native_envs.reset(seed=7), sync_envs.reset(seed=7), exact=True)
    truncation_steps = []
    for step_number, actions in enumerate(np.random.default_rng(0).integers(8, size=(45, 3)), 1):
        with pytest.raises(UsageError, match="from 0 to 7"):
            native_envs.step(np.array([0, 8, 0]))
        _, _, terminated, truncated, _ = step = native_envs.step(actions)
        assert data_equivalence(step, sync_envs.step(actions), exact=True)
        if truncated.all() and not terminated.any():
            truncation_steps.append(step_number)
    assert truncation_steps == [20, 41]


def test_camera_turns_50_degrees_per_step_within_the_pitch_limits():
    episode = FlatTreechop()
    pitches = []
    for action in (DOWN, DOWN, UP, UP, UP, UP, DOWN, DOWN, DOWN):
        episode.run_actions(action)
        pitches.append(episode.get_observed("Pitch"))
    assert pitches == [50, 50, 0, -50, -90, -90, -40, 10, 50]
    episode.run_actions(RIGHT, RIGHT, LEFT)
    assert episode.get_observed("Yaw") == 50


@pytest.mark.parametrize(
    ("options", "attacking_actions"), [({}, set(range(7))), ({"held_attack": False}, {ATTACK})]
)
def test_held_attack_selects_the_actions_that_attack(options, attacking_actions):
    def breaks_block(action):
        episode = FlatTreechop(**options)
        episode.fill_blocks("log", (0, 1, 1))
        episode.run_actions(action)
        return not episode.has_block((0, 1, 1))

    assert set(filter(breaks_block, range(8))) == attacking_actions


def test_log_must_be_in_reach_and_is_rewarded_on_pickup():
    episode = FlatTreechop()
    episode.fill_blocks("log", (0, 1, 4))
    episode.fill_blocks("log", (0, 1, 6))
    assert episode.run_actions(*[ATTACK] * 8) == 0
    assert (episode.has_block((0, 1, 4)), episode.has_block((0, 1, 6))) == (False, True)
    assert (episode.run_actions(*[FORWARD] * 8), episode.info["score"]) == (20, 2)


@pytest.mark.parametrize(
    ("options", "expected_counts"), [({}, [0, 0]), ({"instant_breaking": False}, [4, 3])]
)
def test_instant_breaking_breaks_one_block_per_tick(options, expected_counts):
    episode = FlatTreechop(**options)
    counts = []
    episode.fill_blocks("log", (0, 1, 1), (0, 1, 4))
    for _ in range(2):
        episode.run_actions(ATTACK)
        counts.append(sum(episode.has_block((0, 1, z)) for z in range(1, 5)))
    assert counts == expected_counts


def test_rewards_of_all_ticks_are_summed():
    envs = gymnasium.make_vec(ENV_ID, 8)
    envs.reset(seed=0)
    steps = [envs.step(actions) for actions in np.random.default_rng(0).integers(8, size=(100, 8))]
    inventories = [envs.get_client_step(index).observation["inventory"] for index in range(8)]
    log_counts, stick_counts = (
        np.array(
            [sum(stack["quantity"] for stack in stacks if stack["type"] == name) for stacks in inventories]
        )
        for name in ("log", "stick")
    )
    assert min(log_counts.sum(), stick_counts.sum()) > 0
    np.testing.assert_array_equal(sum(step[1] for step in steps), 10 * log_counts + 2 * stick_counts)
    np.testing.assert_array_equal(steps[-1][4]["score"], log_counts)
    assert [step[3].all() for step in steps] == [False] * 99 + [True]
    assert envs.task.reward_unit() == 10


def test_death_terminates_the_episode():
    episode = FlatTreechop()
    episode.fill_blocks("air", (0, -50, 0), (0, -1, 0))
    for _ in range(20):
        episode.run_actions(WAIT)
        if episode.terminated:
            break
    assert (episode.terminated, episode.truncated, episode.info["success"]) == (True, False, False)


def test_observation_is_the_frames_of_the_last_four_ticks():
    env = create_treechop().single_env()
    first_observation, _ = env.reset(seed=3)
    assert (first_observation == frames.preprocess_frame(env.get_client_step().frame)).all()
    turned_observation, *_ = env.step(RIGHT)  # at 20, 30, 40 and 50 degrees
    assert (turned_observation[3] == frames.preprocess_frame(env.get_client_step().frame)).all()
    assert len({frame.tobytes() for frame in turned_observation}) == 4


def test_time_is_frozen_by_default():
    for options, expected_time in (({}, 0), ({"frozen_time": False}, 11)):
        episode = FlatTreechop(**options)
        episode.run_actions(WAIT, WAIT)
        assert episode.get_observed("WorldTime") == expected_time


def test_world_depends_on_the_seed_unless_layout_seed_is_set():
    varying_env = create_treechop().single_env()
    fixed_env = create_treechop(layout_seed=42).single_env()
    assert (varying_env.reset(seed=1)[0] != varying_env.reset(seed=2)[0]).any()
    first_observation, _ = fixed_env.reset(seed=1)
    for action in (DOWN, FORWARD, FORWARD):
        fixed_env.step(action)
    assert (fixed_env.reset(seed=2)[0] == first_observation).all()
    assert (varying_env.reset(seed=42)[0] == first_observation).all()


def test_every_start_position_is_on_the_ground_and_safe():
    envs = gymnasium.make_vec(ENV_ID, 40)
    envs.reset(seed=0)
    before = [envs.get_client_step(index).observation for index in range(40)]
    for _ in range(3):
        envs.step(np.full(40, WAIT))
    after = [envs.get_client_step(index).observation for index in range(40)]
    assert [(observation["YPos"], 20) for observation in before] == [
        (observation["YPos"], observation["Life"]) for observation in after
    ]


def test_evaluation_spec_drops_the_training_options():
    task = create_treechop(layout_seed=42, rebuild_every=2500, held_attack=False)
    assert task.get_evaluation_spec() == create_treechop(held_attack=False).spec


def test_zero_rebuild_period_is_rejected():
    with pytest.raises(UsageError, match=r"--rebuild-every must be from 1 .* got 0"):
        create_treechop(rebuild_every=0)


@pytest.mark.parametrize("dialect", ["malmo", "malmo-0.36", "minerl", "minerl-1.0"])
def test_mission_can_be_written_in_every_dialect(dialect):
    require_supported(
        parse_mission(write_mission(create_treechop().get_dialect_mission(dialect, 1), dialect))
    )


@pytest.mark.parametrize(("dialect", "schema_directory"), [("malmo", "0.37"), ("minerl", "minerl-0.4")])
def test_missions_validate_against_the_schema(shared, dialect, schema_directory):
    schema = etree.XMLSchema(file=str(shared / "malmo-schemas" / schema_directory / "Mission.xsd"))
    schema.assertValid(
        etree.fromstring(write_mission(create_treechop().get_dialect_mission(dialect, 1), dialect).encode())
    )


def test_keyboard_selects_actions_without_the_attack_key():
    bindings = KeyBindings(create_treechop())
    key_combinations = [[], ["w"], ["w", "space"], ["r"], ["f"], ["right"], ["left"]]
    assert [*map(bindings.select_action, key_combinations)] == [ATTACK, FORWARD, JUMP, UP, DOWN, RIGHT, LEFT]


def test_frames_are_converted_to_84x84_greyscale_and_stacked():
    frame = np.zeros((240, 256, 3), np.uint8)
    frame[:120, :, 0] = 255
    frame[120:, :, 1] = 255
    assert frames.preprocess_frame(frame).tolist() == [[76] * 84] * 42 + [[150] * 84] * 42
    uniform_frames = [np.full((5, 7), intensity, np.uint8) for intensity in range(6)]
    assert frames.stack_frames(uniform_frames)[:, 0, 0].tolist() == [2, 3, 4, 5]
    assert frames.stack_frames(uniform_frames[:2])[:, 0, 0].tolist() == [0, 1, 1, 1]
