"""Task options: their conversion, validation, stored form and inheritance from an agent."""

import pickle

import gymnasium
import numpy as np
import pytest
from support.games import DISCRETE, create_flat_xml

from blockstep.errors import UsageError
from blockstep.tasks.catalog import BUILT_IN_TASKS, MISSION_FILE_ENTRY
from blockstep.tasks.options import AnyTaskOptions, DungeonOptions, MissionOptions
from blockstep.tasks.registry import build_task, find_task
from blockstep.tasks.spec import TaskSpec

STORED_KEYS = (
    "size layout_seed enemies bonuses lava walls maps flip_maps zombies all_chase balanced setting form view "
    "observe frame view_distance success rebuild_every instant_breaking held_attack frozen_time"
)


def test_python_values_are_converted_to_their_command_line_form():
    values = AnyTaskOptions(size=(12, 8), frame=64, enemies=np.int64(2), all_chase=np.True_).to_dict()
    assert repr(values) == repr({"size": "12x8", "enemies": 2, "all_chase": True, "frame": "64"})


def test_command_line_options_are_the_stored_keys_of_all_tasks():
    entries = (*BUILT_IN_TASKS.values(), MISSION_FILE_ENTRY)
    assert AnyTaskOptions.list_keys() == STORED_KEYS.split()
    assert {key for entry in entries for key in entry.options_class.list_keys()} == set(STORED_KEYS.split())


def test_spec_converts_options_to_the_tasks_own_class():
    spec = TaskSpec("dungeon", AnyTaskOptions(lava=2, size=9))
    assert spec.options == DungeonOptions(size="9", lava=2)
    assert str(spec) == "dungeon --size 9 --lava 2"
    assert spec.to_json() == {
        "name": "dungeon",
        "options": {"size": "9", "lava": 2},
        "xml": None,
        "maps": None,
    }


def test_spec_of_an_unknown_task_can_be_read_but_not_built():
    spec = TaskSpec.from_json({"name": "future", "options": {"layout_seed": 3}, "xml": None, "maps": None})
    assert pickle.loads(pickle.dumps(spec)).layout_seed == 3
    with pytest.raises(UsageError, match="There is no task 'future'"):
        build_task(spec)


@pytest.mark.parametrize(
    "options",
    [
        {"observe": "pixel"},
        {"form": "Head"},
        {"view": "centered"},
        {"all_chase": "false"},
        {"enemies": 2.5},
        {"enemies": "3"},
        {"enemies": np.int64(-2)},
    ],
    ids=str,
)
def test_value_of_the_wrong_type_is_rejected(options):
    with pytest.raises(UsageError, match=r"must be .+, got "):
        AnyTaskOptions(**options)


def test_unsupported_gymnasium_keywords_are_rejected():
    with pytest.raises(UsageError, match="sync"):
        gymnasium.make_vec("blockstep/Dungeon-v0", 2, max_episode_steps=5)
    with pytest.raises(UsageError, match="reset_mask"):
        gymnasium.make_vec("blockstep/Dungeon-v0", 2).reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(UsageError, match="not its text"):
        gymnasium.make("blockstep/Mission-v0", xml=create_flat_xml(DISCRETE))
    with pytest.raises(TypeError, match="unexpected keyword argument 'colour'"):
        gymnasium.make("blockstep/Dungeon-v0", colour="red")


def test_another_task_inherits_the_agents_observation_options_but_not_its_layout(tmp_path):
    path = tmp_path / "other.xml"
    path.write_text(create_flat_xml(DISCRETE), "utf-8")
    trained_on = TaskSpec("training.xml", MissionOptions(observe="pixels", frame="16", layout_seed=3), "")

    def resolve_options(name, **options):
        return find_task(str(name), options, trained_on).spec.options.to_dict()

    assert resolve_options(path) == {"observe": "pixels", "frame": "16"}
    assert resolve_options(path, frame="8") == {"observe": "pixels", "frame": "8"}
    assert resolve_options(path, observe="state") == {"observe": "state"}
    assert resolve_options("dungeon") == {}


@pytest.mark.parametrize("name", ["dungeon", "short.xml"])
def test_episode_seeds_advance_by_the_stride_and_wrap_around(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quota = '<AgentQuitFromReachingCommandQuota total="1"/>'
    (tmp_path / "short.xml").write_text(create_flat_xml(DISCRETE + quota))
    envs = find_task(name).vector_env(2)
    assert envs.reset(seed=2**63 - 1)[1]["seed"].tolist() == [2**63 - 1, 0]
    while not any(flags.all() for flags in envs.step([0, 0])[2:4]):
        pass
    assert envs.step([0, 0])[4]["seed"].tolist() == [2**32 - 1, 2**32]
