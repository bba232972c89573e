"""The official malmoenv client against the embedded client."""

import hashlib
import json
import subprocess
from pathlib import Path

import pytest
from support.embedded_servers import get_server_port
from support.recording_proxy import normalize_messages, start_recording_proxy

from blockstep.engine.voxel.game import Game
from blockstep.mission_xml.reader import parse_mission

# malmoenv fails on a VideoProducer that leaves want_depth out.
ORCHARD = (Path(__file__).parents[1] / "orchard.xml").read_text()
ORCHARD = ORCHARD.replace("<VideoProducer>", '<VideoProducer want_depth="false">')
COMMANDS_TO_GOAL = ["moveeast 1", "movesouth 1", "movesouth 1", "movesouth 1"]


@pytest.fixture
def play_episodes(official_python, tmp_path):
    """Return a function that plays episodes and returns their steps, starting with the reset's frame."""

    def run_client(port, xml, *episodes):
        script, mission = Path(__file__).with_name("official_malmoenv.py"), tmp_path / "mission.xml"
        mission.write_text(xml)
        command = [official_python("malmoenv"), script, str(port), mission, *map(",".join, episodes)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run_client


def iter_expected_steps(commands):
    game = Game(parse_mission(ORCHARD), 0)

    def hash_frame():
        return hashlib.sha256(game.render_frame()[::-1].tobytes()).hexdigest()

    yield {"frame": hash_frame()}
    for command in commands:
        game.run_command(command)
        game.tick()
        reward = sum((game.ending.rewards if game.ending else game.pop_rewards()).values())
        yield {"frame": hash_frame(), "reward": reward, "done": bool(game.ending), "info": game.observe()}


def test_official_client_receives_the_engines_steps(play_episodes):
    episodes = [COMMANDS_TO_GOAL, ["turn 1", "move 1"], ["turn 1"] * 30, COMMANDS_TO_GOAL]
    episode_steps = play_episodes(get_server_port("minerl"), ORCHARD, *episodes)
    for steps, commands in zip(episode_steps, episodes, strict=True):
        assert [
            step | {"info": json.loads(step["info"])} if "info" in step else step for step in steps
        ] == list(iter_expected_steps(commands))
    assert [steps[-1]["done"] for steps in episode_steps] == [True, False, True, True]
    assert episode_steps[0][-1]["reward"] == 99


def test_injected_delays_postpone_the_end_by_one_step_and_keep_the_reward(play_episodes):
    for steps in play_episodes(
        get_server_port("faulty-minerl"), ORCHARD, *[[*COMMANDS_TO_GOAL, "turn 0"]] * 2
    ):
        assert [step["done"] for step in steps[1:]] == [False] * 4 + [True]
        assert sum(step["reward"] for step in steps[1:]) == sum(
            step.get("reward", 0) for step in iter_expected_steps(COMMANDS_TO_GOAL)
        )


def test_official_client_messages_match_the_transcript(play_episodes, shared):
    transcript = [
        json.loads(line) for line in (shared / "transcripts/malmoenv-0.0.8.jsonl").read_text().splitlines()
    ]
    play_episodes(get_server_port("minerl"), ORCHARD, COMMANDS_TO_GOAL)  # leaves the client idle
    with start_recording_proxy(get_server_port("minerl")) as (port, conversations):
        play_episodes(
            port, ORCHARD.replace('total="30"', 'total="3"'), ["move 1", "move -1", "turn 1"], ["move 1"], []
        )
    assert list(map(normalize_messages, conversations)) == [
        [line["send"] for line in transcript if line["conn"] == number and "send" in line]
        for number in (1, 2)
    ]


@pytest.mark.parametrize("name", ["env_cliffwalking", "env_findthegoal", "env_mazerunner"])
def test_official_client_plays_its_own_sample_missions(play_episodes, shared, name):
    xml = (shared / f"missions/malmo/{name}.xml").read_text()
    for steps in play_episodes(get_server_port("minerl"), xml, *[["turn 1"] * 3] * 2):
        assert len({step["frame"] for step in steps}) > 1
