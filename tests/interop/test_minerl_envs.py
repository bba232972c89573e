"""`gym:MineRL...`: the official package's envs, bridged under its Python, on the embedded client."""

import json
import socket

import pytest
from support.embedded_servers import get_server_port
from support.recording_proxy import start_recording_proxy

TREECHOP = "gym:MineRLTreechop-v0"


@pytest.fixture
def create_options(official_python):
    return lambda port: (
        "--python",
        official_python("minerl"),
        "--client",
        f"minerl://127.0.0.1:{port}",
        "--json",
    )


def parse_ticks(conversations):
    messages = [message for conversation in conversations for message in conversation]
    steps = (
        message.removesuffix("</StepClient0 >") for message in messages if message.startswith("<StepClient0>")
    )
    return [
        dict(line.split(" ", 1) for line in step.removeprefix("<StepClient0>").split("\n")) for step in steps
    ]


def test_step_is_five_ticks_of_one_of_the_eight_actions(cli, create_options):
    with start_recording_proxy(get_server_port("minerl")) as (port, conversations):
        result = cli("run", TREECHOP, "--max-steps", 600, "--seed", 1, *create_options(port))
    [episode] = json.loads(result.stdout)["episodes"]
    ticks = parse_ticks(conversations)
    assert len(ticks) == 5 * episode["steps"] == 3000
    assert episode["reward"] == episode["score"]

    pitch, pitches, distinct_actions = 0, set(), set()
    for tick in ticks:
        pitch_delta, yaw_delta = map(float, tick.pop("camera").split())
        pitches.add(pitch := pitch + pitch_delta)
        distinct_actions.add(
            (" ".join(sorted(key for key, value in tick.items() if value == "1")), pitch_delta, yaw_delta)
        )
    assert (min(pitches), max(pitches)) == (-90, 50)
    assert distinct_actions == {
        ("", 0, 0),
        ("attack", 0, 0),
        ("attack forward", 0, 0),
        ("attack forward jump", 0, 0),
        *(
            ("attack", pitch_delta, yaw_delta)
            for pitch_delta, yaw_delta in [(-10, 0), (10, 0), (0, -10), (0, 10)]
        ),
    }


def test_a3c_trains_on_one_env_and_evaluates_on_another(cli, create_options, tmp_path):
    options = create_options(get_server_port("minerl"))
    train_result = cli("train", TREECHOP, "--agent", "a3c", "--steps", 40, "--out", tmp_path, *options)
    assert json.loads(train_result.stdout)["steps"] >= 40
    navigate_options = ("--task", "gym:MineRLNavigateDense-v0", "--episodes", 2, "--max-steps", 10)
    assert json.loads(cli("eval", tmp_path, *navigate_options, *options).stdout)["moves"] == 10


@pytest.mark.parametrize(
    ("name", "cause"),
    [("MineRLTreechopVectorObf-v0", "the eight actions need"), ("MineRLNo-v0", "Check the id")],
)
def test_unsupported_env_is_rejected(cli, create_options, name, cause):
    assert cause in cli("run", f"gym:{name}", *create_options(get_server_port("minerl")), status=2).stderr


def test_error_names_an_unreachable_client(cli, create_options):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        assert (
            "No client responds"
            in cli("run", TREECHOP, *create_options(bound_socket.getsockname()[1]), status=1).stderr
        )
