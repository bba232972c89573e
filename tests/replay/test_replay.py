import json
from collections import deque
from contextlib import closing

import av
import pytest
from PIL import Image
from support.archives import (
    copy_with_line_replaced,
    format_log,
    format_observation,
    pack_archive,
    unpack_archive,
)
from support.embedded_servers import get_server_port
from support.missions import create_drawing, create_mission_xml, draw_cuboid

from blockstep.bridge.recorder import Recorder
from blockstep.errors import UsageError
from blockstep.launch.commands.replay import main as replay_command
from blockstep.recordings.finding import find_recordings
from blockstep.recordings.reader import Recording
from blockstep.replay.player import open_replay
from blockstep.tasks.registry import find_task

START = '<Placement x="0.5" y="4" z="0.5"/>'
GOAL = create_drawing(draw_cuboid("lapis_block", 3, 3, 1, 3, 3, 1))
HANDLERS = """<ObservationFromFullStats/><RewardForSendingCommand reward="-1"/>
<RewardForTouchingBlockType><Block type="lapis_block" reward="100"/></RewardForTouchingBlockType>
<AgentQuitFromTouchingBlockType><Block type="lapis_block"/></AgentQuitFromTouchingBlockType>"""
MOVES = ["moveeast 1", "moveeast 1", "movesouth 1", "moveeast 1"]
POSITIONS = [(0.5, 0.5), (1.5, 0.5), (2.5, 0.5), (2.5, 1.5)]  # Malmo sends no observation for the last move
OPPOSITE_MOVES = {"moveeast 1": "movewest 1", "movesouth 1": "movenorth 1"}


def create_mission_init(movement="Discrete", server=GOAL, start=START, **options):
    document = create_mission_xml(server, start, f"{HANDLERS}<{movement}MovementCommands/>", **options)
    mission = document.partition("?>")[2]
    return f'<MissionInit xmlns="http://ProjectMalmo.microsoft.com">{mission}</MissionInit>'


def create_discrete_members(lag=0.0, rewards=((1, -1), (2, -1), (3, -1), (4, 99)), **options):
    """Return a recording's members, with one command per 0.1 s and replies that are `lag` seconds late."""
    tick_times = [tick / 20 + 0.01 for tick in range(9)]
    return {
        "missionInit.xml": create_mission_init(**options),
        "commands.txt": format_log(*((step / 10, move) for step, move in enumerate(MOVES, 1))),
        "observations.txt": format_log(
            *(
                (time, format_observation(*POSITIONS[min(max(int((time - lag) * 10), 0), 3)]))
                for time in tick_times
            )
        ),
        "rewards.txt": format_log(*((step / 10 + 0.01 + lag, f"0:{value}") for step, value in rewards)),
    }


def find_difference(path, client="embedded"):
    replay = open_replay(Recording(path), client)
    deque(replay.play_frames(), maxlen=0)
    return replay.difference and (replay.difference.step, replay.difference.quantity)


def find_difference_after_edit(path, directory, log_name, line_number, message):
    return find_difference(
        copy_with_line_replaced(path, directory / "edited.tgz", log_name, line_number, message)
    )


def run_replay(capsys, *paths, **options):
    status = replay_command(*paths, json=True, **options)
    return status, json.loads(capsys.readouterr().out)


def record_episodes(task, directory, episodes, steps):
    with closing(Recorder(task.vector_env(episodes), directory, episodes=episodes)) as envs:
        envs.reset(seed=0)
        envs.action_space.seed(0)
        for _ in range(steps):
            envs.step(envs.action_space.sample())
    return list(find_recordings(directory))


@pytest.fixture(scope="module")
def dungeon_paths(tmp_path_factory):
    return record_episodes(find_task("dungeon", {"size": "7"}), tmp_path_factory.mktemp("dungeon"), 1000, 25)


def test_thousand_task_recordings_match(dungeon_paths, capsys):
    status, result = run_replay(capsys, dungeon_paths[0].parent, verify=True)
    assert (status, result["matches"], result["first_difference"]) == (0, True, None)
    assert result["matching"] == 1000


def test_modified_task_recording_differs_at_modified_step(dungeon_paths, tmp_path):
    for path in dungeon_paths[:4]:
        for step, (_, command) in enumerate(Recording(path).commands(), 1):
            other = "movewest 1" if command != "movewest 1" else "movenorth 1"
            assert find_difference_after_edit(path, tmp_path, "commands.txt", step, other)[0] == step
            assert find_difference_after_edit(path, tmp_path, "rewards.txt", step, "0:0") == (step, "reward")
    assert find_difference_after_edit(dungeon_paths[0], tmp_path, "commands.txt", 1, "fly") == (1, "command")
    assert find_difference_after_edit(
        dungeon_paths[0], tmp_path, "observations.txt", 2, format_observation(9, 9)
    ) == (1, "position")


@pytest.mark.parametrize("observe", ["state", "pixels"])
def test_mission_file_recording_is_self_contained(tmp_path, observe):
    file = tmp_path / "walk.xml"
    file.write_text(create_mission_xml(GOAL, START, f"{HANDLERS}<ContinuousMovementCommands/>"))
    paths = record_episodes(find_task(str(file), {"observe": observe}), tmp_path / "out", 2, 20)
    file.unlink()
    assert [find_difference(path) for path in paths] == [None, None]
    assert Recording(paths[0]).command_count > Recording(paths[0]).steps == 20
    assert find_difference_after_edit(paths[0], tmp_path, "rewards.txt", 7, "0:1") == (7, "reward")


@pytest.mark.parametrize("lag", [0, 0.05, 0.15])
def test_discrete_malmo_recording_matches_despite_lag(tmp_path, lag):
    path = pack_archive(tmp_path / "a.tgz", create_discrete_members(lag))
    assert find_difference(path) is None
    for step in range(1, 5):
        assert find_difference_after_edit(path, tmp_path, "rewards.txt", step, "0:0") == (step, "reward")
        if not lag:
            wrong = copy_with_line_replaced(
                path, tmp_path / "b.tgz", "commands.txt", step, OPPOSITE_MOVES[MOVES[step - 1]]
            )
            assert find_difference(wrong)[0] == step


def test_merged_reward_lines_are_compared_by_total(tmp_path):
    path = pack_archive(tmp_path / "a.tgz", create_discrete_members(rewards=((1, -1), (3, -2), (4, 99))))
    assert find_difference(path) is None
    assert find_difference_after_edit(path, tmp_path, "rewards.txt", 3, "0:98") == (4, "total reward")


def test_stationary_recording_differs(tmp_path):
    members = create_discrete_members() | {
        "observations.txt": format_log(*((tick / 20, format_observation(0.5, 0.5)) for tick in range(40)))
    }
    assert find_difference(pack_archive(tmp_path / "a.tgz", members)) == (1, "position")


def test_continuous_recording_without_placement_matches_within_tolerance(tmp_path):
    def pack_walk(speed):
        entries = (
            (tick / 20, format_observation(40.5, 7.5 + speed * max(tick - 3, 0))) for tick in range(100)
        )
        members = {"commands.txt": format_log((0.01, "move 1")), "observations.txt": format_log(*entries)}
        return pack_archive(
            tmp_path / "a.tgz", members | {"missionInit.xml": create_mission_init("Continuous", start="")}
        )

    assert find_difference(pack_walk(0.2159)) is None
    assert find_difference(pack_walk(0.15)) == (1, "position")


@pytest.mark.parametrize(
    "name", ["cliff_goal_031", "cliff_lava_031", "cliff_interrupted_031", "dungeon_goal_036"]
)
def test_real_discrete_recordings_match_unless_modified(shared, tmp_path, name):
    path = shared / f"recordings/wild/{name}.tgz"
    commands = [text for _, text in Recording(path).commands()]
    assert find_difference(path) is None
    # The result of an interrupted mission's last move is not recorded.
    for step in (1, len(commands) // 2, len(commands) - ("interrupted" in name)):
        other = "movewest 1" if commands[step - 1] != "movewest 1" else "movenorth 1"
        assert find_difference_after_edit(path, tmp_path, "commands.txt", step, other)[0] == step
        assert find_difference_after_edit(path, tmp_path, "rewards.txt", step, "0:-2") == (step, "reward")


@pytest.mark.parametrize(
    "name", ["walk_turn_036.tgz", "overclocked_037.tgz", "unpacked_dungeon_034", "turn_inventory_ray_037.tgz"]
)
def test_real_continuous_recordings_match(shared, name):
    assert find_difference(shared / "recordings/wild" / name) is None


@pytest.mark.parametrize("scheme", ["malmo", "minerl"])
def test_replay_on_client_matches(dungeon_paths, tmp_path, scheme):
    url = f"{scheme}://127.0.0.1:{get_server_port(scheme)}"
    assert find_difference(dungeon_paths[0], url) is None
    assert find_difference(pack_archive(tmp_path / "a.tgz", create_discrete_members()), url) is None


def test_difference_fails_command_only_with_verify(cli, tmp_path, capsys):
    path = copy_with_line_replaced(
        pack_archive(tmp_path / "a.tgz", create_discrete_members()),
        tmp_path / "b.tgz",
        "rewards.txt",
        2,
        "0:-5",
    )
    assert (
        "differs at step 2: reward: recorded -5.0, replayed -1.0"
        in cli("replay", path, "--verify", status=1).stdout
    )
    status, result = run_replay(capsys, path)
    assert (status, result["matches"], result["reward"]) == (0, False, 96)
    assert result["first_difference"] == {"step": 2, "what": "reward", "recorded": -5, "replayed": -1}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"missionInit.xml": create_mission_init(generator="<DefaultWorldGenerator/>")}, "only Minecraft"),
        ({"missionInit.xml": "<MissionInit"}, "cannot be parsed"),
        ({"missionInit.xml": ""}, "no missionInit.xml"),
        ({"commands.txt": ""}, "no commands"),
    ],
)
def test_irreproducible_recording_shows_recorded_path(tmp_path, capsys, changes, reason):
    path = pack_archive(tmp_path / "a.tgz", create_discrete_members() | changes)
    status, result = run_replay(capsys, path, video=tmp_path / "a.gif")
    assert (status, result["matches"], result["path"]) == (0, None, [[x, 4, z] for x, z in POSITIONS])
    assert reason in result["reason"]
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames == 5
    assert run_replay(capsys, path, verify=True)[0] == 1


def test_damaged_recording_never_matches(tmp_path, capsys):
    path = pack_archive(tmp_path / "a.tgz", create_discrete_members())
    path.write_bytes(path.read_bytes()[:-3])
    status, result = run_replay(capsys, path)
    assert (status, result["matches"], result["damaged"]) == (1, None, True)


def test_video_shows_view_beside_minimap(dungeon_paths, tmp_path, capsys):
    path = min(dungeon_paths[:50], key=lambda path: len(unpack_archive(path)["commands.txt"]))
    assert run_replay(capsys, path, video=tmp_path / "a.mp4", verify=True)[0] == 0
    with av.open(tmp_path / "a.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(frames) == Recording(path).steps + 1
    assert frames[0][:, :-720].mean() > 2 * frames[0][:, -720:].mean()  # the view is brighter than the map
    with pytest.raises(UsageError, match=r"\.mp4 or \.gif"):
        replay_command(path, video=path)


def test_malformed_commands_are_not_replayed(tmp_path, capsys):
    path = pack_archive(
        tmp_path / "a.tgz", create_discrete_members() | {"commands.txt": "20201399T000000 move 1\n"}
    )
    status, result = run_replay(capsys, path)
    assert (status, result["damaged"], result["replayed"]) == (1, True, False)
