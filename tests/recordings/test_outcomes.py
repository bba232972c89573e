"""Tests that tasks, scripts, `csv`, `plot` and `replay` agree on rewards, success and engine versions."""

import csv
import io
import json
from pathlib import Path

import pytest
from support.archives import (
    copy_with_line_replaced,
    format_log,
    format_observation,
    pack_archive,
    unpack_archive,
)
from support.embedded_servers import get_server_port
from support.recorded_missions import TICK_REWARD, WALK_SCRIPT, create_mission, record_walk

from blockstep.engine.version import ENGINE_VERSION
from blockstep.launch.commands.csv import main as write_csv
from blockstep.launch.commands.replay import main as replay
from blockstep.recordings.finding import find_recordings
from blockstep.recordings.outcome import get_success
from blockstep.recordings.plots.curves import CurveCollection
from blockstep.recordings.plots.replay_frames import RecordingTimeline
from blockstep.recordings.reader import Recording
from blockstep.recordings.table import EPISODE_COLUMNS, tabulate_recordings

# Written by the release with engine version 1. Never regenerate them.
VERSION_1_DIRECTORY = Path(__file__).with_name("engine_version_1")
COMMAND_COST = '<RewardForSendingCommand reward="-1"/>'
QUOTA = '<AgentQuitFromReachingCommandQuota total="4"/>'
TIME_BONUS = '<RewardForTimeTaken initialReward="100" delta="0" density="MISSION_END"/>'
MISSIONS = {  # the XML and the expected success
    "first_tick": (create_mission(0, 100), True),
    "goal": (create_mission(2, 55, handlers=TICK_REWARD), True),
    "costly_goal": (create_mission(2, handlers=COMMAND_COST), True),
    "hazard": (create_mission(2, -1, "sandstone", TICK_REWARD.replace('delta="1"', 'delta="5"')), False),
    "timeout": (create_mission(-2, 1, handlers=TICK_REWARD), False),
    "timeout_with_bonus": (create_mission(-2, 100, handlers=TIME_BONUS), False),
    "quota": (create_mission(-2, handlers=QUOTA), False),
    "goal_within_quota": (create_mission(2, handlers=QUOTA), True),
}


def read_row(path):
    (row,) = csv.DictReader(io.StringIO(tabulate_recordings([path]).text), EPISODE_COLUMNS)
    return row


def verify_recordings(capsys, *paths):
    status = replay(*paths, verify=True, json=True)
    return status, json.loads(capsys.readouterr().out)


def count_successes(path):
    curves = CurveCollection()
    curves.add_path(path)
    summary = curves.curves[0].get_summary()
    return summary["successes"], summary["episodes"]


def pack_malmo_archive(path, xml, description="", version="0.37.0", **logs):
    """Return a recording in Malmo's format. If `description` is None, it has no MissionEnded."""
    namespace = 'xmlns="http://ProjectMalmo.microsoft.com"'
    mission = xml.partition("?>")[2]
    members = {f"{name}.txt": text for name, text in logs.items()}
    members["missionInit.xml"] = (
        f'<MissionInit {namespace} PlatformVersion="{version}">{mission}</MissionInit>'
    )
    if description is not None:
        status = f"<Status>ENDED</Status><HumanReadableStatus>{description}</HumanReadableStatus>"
        members["missionEnded.xml"] = f"<MissionEnded {namespace}>{status}</MissionEnded>"
    return Recording(pack_archive(path, members))


def create_observations(count):
    return format_log(*((tick / 20, format_observation(0.5, 0.5)) for tick in range(count)))


@pytest.fixture(scope="module")
def script_directory(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("script")
    for name, (xml, _) in MISSIONS.items():
        (directory / f"{name}.xml").write_text(xml, encoding="utf-8")
    (directory / "walk.py").write_text(WALK_SCRIPT)
    cli("script", "walk.py", "--fast", cwd=directory)
    return directory


@pytest.mark.parametrize("name", MISSIONS)
def test_task_and_script_recordings_agree_with_info(name, script_directory, tmp_path, capsys):
    xml, expected = MISSIONS[name]
    task_path, reward, success = record_walk(tmp_path / "mission.xml", xml)
    assert (success, float(read_row(task_path)["reward"])) == (expected, reward)
    for path in (task_path, script_directory / f"{name}.tgz"):
        row = read_row(path)
        assert (row["status"], row["success"]) == ("ENDED", str(int(expected)))
        status, result = verify_recordings(capsys, path)
        assert (status, result["recorded_engine_version"]) == (0, ENGINE_VERSION), result["summary"]


@pytest.mark.parametrize("route", ["background", "malmo", "minerl"])
def test_first_tick_ending_gives_valid_archive_on_every_route(route, tmp_path, capsys):
    client = "embedded" if route == "background" else f"{route}://127.0.0.1:{get_server_port(route)}"
    xml = MISSIONS["first_tick"][0]
    path, *outcome = record_walk(tmp_path / "a.xml", xml, client=client, background=route == "background")
    row = read_row(path)
    assert (outcome, row["status"], row["reward"], row["success"]) == ([100, True], "ENDED", "100", "1")
    assert unpack_archive(path)["missionEnded.xml"].count(b"<MissionEnded") == 1
    status, result = verify_recordings(capsys, path)
    assert (status, result["recorded_engine_version"]) == (
        0,
        ENGINE_VERSION if client == "embedded" else None,
    )


def test_wrong_reward_without_commands_is_a_difference(script_directory, tmp_path, capsys):
    path = copy_with_line_replaced(
        script_directory / "first_tick.tgz", tmp_path / "a.tgz", "rewards.txt", 1, "1:99"
    )
    assert verify_recordings(capsys, path)[1]["first_difference"]["recorded"] == 99


def test_rewards_are_summed_and_split_by_dimension(script_directory, tmp_path, capsys):
    task_path, reward, _ = record_walk(tmp_path / "a.xml", MISSIONS["goal"][0])
    for path in (task_path, script_directory / "goal.tgz"):
        row = read_row(path)
        recording = Recording(path)
        by_dimension = json.loads(row["reward_by_dimension"])
        assert by_dimension == {"1": 55, "2": recording.count_observations()}
        assert (
            float(row["reward"])
            == RecordingTimeline(recording).cumulative_rewards[-1]
            == sum(by_dimension.values())
        )
        assert float(row["last_reward"]) == recording.final_reward == 56
    assert reward == Recording(task_path).reward
    modified_path = copy_with_line_replaced(task_path, tmp_path / "a.tgz", "rewards.txt", 2, "1:1,2:55")
    assert verify_recordings(capsys, modified_path)[1]["first_difference"]["what"] == "reward 1"


def test_success_is_derived_per_recording_in_archives_and_csv(script_directory, tmp_path):
    stopped_path, *_ = record_walk(tmp_path / "mixed.xml", MISSIONS["timeout"][0], max_steps=3)
    directory = stopped_path.parent
    assert count_successes(directory) == (0, 1)
    for path in find_recordings(script_directory):
        (directory / path.name).write_bytes(path.read_bytes())
    pack_archive(directory / "no_mission.tgz", {"rewards.txt": format_log((1, "0:9"))})
    write_csv(directory, out=tmp_path / "all.csv")
    assert count_successes(directory) == count_successes(tmp_path / "all.csv") == (4, len(MISSIONS) + 2)


def test_last_reward_in_csv_is_not_success(tmp_path):
    (tmp_path / "a.csv").write_text("steps,reward,last_reward\n3,3,1\n")
    assert count_successes(tmp_path / "a.csv") == (None, 1)


@pytest.mark.parametrize(
    ("xml", "options", "expected"),
    [
        (create_mission(2), {"observations": create_observations(5)}, True),
        (create_mission(2), {"observations": create_observations(20)}, False),
        (create_mission(2), {"commands": format_log((1, "movesouth 1"))}, None),
        (create_mission(2, 100), {"description": None, "rewards": format_log((1, "1:100"))}, False),
        (
            create_mission(2, 100),
            {"description": None, "version": "0.31.0", "rewards": format_log((1, "1:99"))},
            True,
        ),
        (
            create_mission(2, 100),
            {"description": None, "version": "0.31.0", "rewards": format_log((1, "0:1"))},
            False,
        ),
        (
            create_mission(2),
            {"description": None, "version": "0.31.0", "rewards": format_log((1, "0:1"))},
            None,
        ),
        (
            create_mission(2, handlers="<MissionQuitCommands/>"),
            {"observations": create_observations(5), "commands": format_log((0.1, "quit"))},
            False,
        ),
        (create_mission(2, handlers="<!-- <Summary> -->"), {"observations": create_observations(5)}, True),
        (create_mission(2, handlers="<Unknown/>"), {"observations": create_observations(5)}, None),
    ],
    ids=lambda value: "mission" if isinstance(value, str) else None,
)
def test_success_of_malmo_archive(tmp_path, xml, options, expected):
    recording = pack_malmo_archive(tmp_path / "a.tgz", xml, **options)
    assert (get_success(recording), recording.problems, recording.engine_version) == (expected, [], None)


def test_success_of_real_archives(shared):
    recordings = map(Recording, find_recordings(shared / "recordings"))
    assert {recording.path.stem for recording in recordings if get_success(recording)} == {
        *("goal_text_only", "cliff_goal_031", "dungeon_goal_036"),
        *("maze_rewards_2016", "room_json_rewards_2016"),
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [("first_tick-", True), ("hazard-", False), ("costly_goal-", True), ("script_goal", True)],
)
def test_version_1_archive_opens_and_verifies(name, expected, capsys):
    (path,) = VERSION_1_DIRECTORY.glob(f"{name}*")
    recording = Recording(path)
    assert (recording.problems, recording.engine_version, get_success(recording)) == ([], 1, expected)
    assert not recording.provenance or recording.provenance.success != expected
    status, result = verify_recordings(capsys, path)
    assert (status, result["rules_differ"]) == (0, False)


def test_version_1_archive_replays_with_its_own_actions(tmp_path, capsys):
    """Version 1 derived a `use` action from an unreachable door. The current version does not."""
    old_path = VERSION_1_DIRECTORY / "buried_door-map0-rep0.tgz"
    new_path, *_ = record_walk(tmp_path / "buried_door.xml", Recording(old_path).provenance.task.xml)
    assert "use 1" in {command for _, command in Recording(old_path).commands()}
    assert "use 1" not in Recording(new_path).provenance.task.encoding
    assert [verify_recordings(capsys, path)[0] for path in (new_path, old_path)] == [0, 0]


@pytest.mark.parametrize("name", ["costly_goal-map0-rep0.tgz", "script_goal.tgz"])
def test_replay_distinguishes_other_engine_version_from_wrong_recording(
    name, script_directory, tmp_path, capsys
):
    old_path = copy_with_line_replaced(
        VERSION_1_DIRECTORY / name, tmp_path / "a.tgz", "rewards.txt", 1, "0:7"
    )
    status, result = verify_recordings(capsys, old_path)
    assert (status, result["matches"], result["rules_differ"]) == (1, False, True)
    assert (result["recorded_engine_version"], result["engine_version"]) == (1, ENGINE_VERSION)
    wrong_path = copy_with_line_replaced(
        script_directory / "goal.tgz", tmp_path / "b.tgz", "rewards.txt", 1, "0:7"
    )
    _, result = verify_recordings(capsys, tmp_path)
    assert (result["file"], result["rules_differ"], result["other_rules"]) == (str(wrong_path), False, 1)
    replay(tmp_path)
    assert ["other rules" in line for line in capsys.readouterr().out.splitlines()[:2]] == [True, False]
