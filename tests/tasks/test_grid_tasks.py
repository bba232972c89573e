"""Conformance tests for every grid task. For the full run, set MISSION_SEEDS=1000."""

import copy
import os

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from lxml import etree

from blockstep.errors import UsageError
from blockstep.mission_xml.check import require_supported
from blockstep.mission_xml.writer import write_mission

SEED_COUNT = int(os.environ.get("MISSION_SEEDS", 5))
CASES = [
    ("Dungeon", {}),
    ("Dungeon", {"size": "12x9", "lava": 4, "walls": 2}),
    ("Simple", {}),
    ("Complex", {}),
    ("Complex", {"size": "16x7", "zombies": 3, "all_chase": True, "layout_seed": 5}),
    ("DojoDiamond", {"setting": "simple"}),
    ("DojoZombie", {}),
    ("DojoExplore", {}),
    ("Snake", {}),
    ("Snake", {"form": "head"}),
]
pytestmark = pytest.mark.parametrize(("name", "options"), CASES, ids=str)


def make_env(name, options):
    return gymnasium.make(f"blockstep/{name}-v0", **options).unwrapped


def test_gymnasium_env_checker_passes(name, options):
    check_env(make_env(name, options), skip_render_check=True)


def test_native_vector_env_matches_sync_vector_env(name, options):
    native_envs, sync_envs = (
        gymnasium.make_vec(f"blockstep/{name}-v0", 3, vectorization_mode=mode, **options)
        for mode in ("vector_entry_point", "sync")
    )
    assert data_equivalence(native_envs.reset(seed=7), sync_envs.reset(seed=7), exact=True)
    ending_count = 0
    for actions in np.random.default_rng(0).integers(native_envs.single_action_space.n, size=(510, 3)):
        result = native_envs.step(actions)
        assert data_equivalence(result, sync_envs.step(actions), exact=True)
        assert result[0] in native_envs.observation_space
        ending_count += np.count_nonzero(result[2] | result[3])
    assert ending_count > 2


def test_invalid_action_is_rejected_without_side_effects(name, options):
    envs, reference_envs = (gymnasium.make_vec(f"blockstep/{name}-v0", 2, **options) for _ in range(2))
    first_observations, _ = envs.reset(seed=0)
    expected_observations, _ = reference_envs.reset(seed=0)
    for action in (-1, envs.single_action_space.n):
        with pytest.raises(UsageError, match="An action must be an integer"):
            envs.step(np.array([1, action]))
    assert data_equivalence(envs.step(np.array([1, 1])), reference_envs.step(np.array([1, 1])), exact=True)
    envs.step(np.array([3, 3]))
    # Later steps must not overwrite the array that `reset` returned.
    np.testing.assert_array_equal(first_observations, expected_observations)


@pytest.mark.parametrize(("dialect", "schema_directory"), [("malmo", "0.37"), ("minerl", "minerl-0.4")])
def test_missions_validate_against_the_schema(shared, name, options, dialect, schema_directory):
    schema = etree.XMLSchema(file=str(shared / "malmo-schemas" / schema_directory / "Mission.xsd"))
    task = make_env(name, options).task
    for seed in range(SEED_COUNT):
        schema.assertValid(etree.fromstring(write_mission(task.mission(seed), dialect).encode()))


def test_engine_supports_the_mission(name, options):
    require_supported(make_env(name, options).task.mission(0))


def test_deep_copy_continues_like_the_original(name, options):
    env = make_env(name, options)
    env.reset(seed=3)
    env.step(0)
    duplicate = copy.deepcopy(env)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=510):
        assert data_equivalence(env.step(action), duplicate.step(action), exact=True)
