"""The official MineRL 0.4.4 client against the embedded client, and compared with the driver."""

import json
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.embedded_servers import get_server_port
from support.recording_proxy import normalize_messages, start_recording_proxy

from blockstep.bridge.drivers.minerl.clock import remove_clock_handlers
from blockstep.bridge.drivers.minerl.driver import MineRLClient
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.mission_xml.elements.rewards import RewardForMissionEnd
from blockstep.mission_xml.messages import parse_mission_init
from blockstep.mission_xml.reader import parse_mission

TREECHOP, NAVIGATE = "MineRLTreechop-v0", "MineRLNavigateDense-v0"
SEED = 1


@pytest.fixture
def play_episodes(official_python, tmp_path):
    """Return a function that plays episodes and returns their results and first frames."""

    def run_client(port, name, episodes=1, max_steps=10_000):
        script, frames = Path(__file__).with_name("official_minerl.py"), tmp_path / "frames.npy"
        command = [
            official_python("minerl"),
            script,
            *map(str, (port, name, SEED, episodes, max_steps, frames)),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout), np.load(frames)

    return run_client


def parse_step_commands(messages):
    steps = (message for message in messages if message.startswith("<StepClient0>"))
    return [step.removeprefix("<StepClient0>").removesuffix("</StepClient0 >").split("\n") for step in steps]


@pytest.mark.parametrize(("name", "min_reward"), [(TREECHOP, 5), (NAVIGATE, 40)])
def test_official_client_completes_episodes_with_frames_and_rewards(play_episodes, name, min_reward):
    episodes, frames = play_episodes(get_server_port("minerl"), name, episodes=2)
    print(name, [(len(episode["rewards"]), sum(episode["rewards"])) for episode in episodes])
    assert [episode["done"] for episode in episodes] == [True, True]
    assert min(sum(episode["rewards"]) for episode in episodes) >= min_reward
    assert frames.shape == (100, 64, 64, 3)
    assert len(np.unique(frames, axis=0)) > 20


@pytest.mark.parametrize("name", ["MineRLNavigateExtreme-v0", "MineRLBasaltFindCave-v0"])
def test_official_client_tolerates_every_injected_fault(play_episodes, name):
    episodes, _ = play_episodes(get_server_port("faulty-minerl"), name, episodes=2, max_steps=60)
    assert [len(episode["rewards"]) for episode in episodes] == [60, 60]


@pytest.mark.parametrize("name", [TREECHOP, NAVIGATE])
def test_official_client_receives_the_engines_rewards_and_frames(play_episodes, name):
    with start_recording_proxy(get_server_port("minerl")) as (port, conversations):
        (episode,), frames = play_episodes(port, name, max_steps=1000)
    (messages,) = conversations
    engine = EmbeddedClient()
    steps = [
        engine.start(parse_mission(messages[2]), SEED)
    ]  # the start tick corresponds to the idle first step
    steps += map(engine.step, parse_step_commands(messages)[1:])
    assert episode["rewards"] == [sum(step.rewards.values()) for step in steps]
    assert any(episode["rewards"])
    np.testing.assert_array_equal(frames[1:], [step.frame for step in steps[: len(frames) - 1]])


@pytest.mark.parametrize("name", [TREECHOP, NAVIGATE])
def test_driver_sends_the_same_messages_as_the_official_client(play_episodes, name):
    with start_recording_proxy(get_server_port("minerl")) as (port, conversations):
        play_episodes(port, name, max_steps=100)
    (official_messages,) = conversations
    mission = parse_mission(official_messages[2])
    with start_recording_proxy(get_server_port("minerl")) as (port, conversations):  # noqa: SIM117
        with closing(MineRLClient("127.0.0.1", port)) as client:
            client.start(mission, SEED)
            for commands in parse_step_commands(official_messages):
                client.step(commands)
    _probe, driver_messages = conversations

    # The driver adds an idle first step, a final Quit and a handler that encodes the ending. It also
    # removes the time limits, which it applies itself.
    assert driver_messages[5:7] == ["<StepClient0></StepClient0 >", "<StepServer></StepServer>"]
    assert normalize_messages(driver_messages[:5] + driver_messages[7:]) == [
        *normalize_messages(official_messages[:-1]),
        "<Quit/>",
        "<Disconnect/>",
    ]
    sent_mission = parse_mission(driver_messages[2])
    assert isinstance(sent_mission.agent.handlers[-1], RewardForMissionEnd)
    assert replace(
        sent_mission, agents=(replace(sent_mission.agent, handlers=sent_mission.agent.handlers[:-1]),)
    ) == remove_clock_handlers(mission)
    mission_inits = [
        replace(parse_mission_init(messages[2]), mission_xml="", experiment_uid="")
        for messages in (driver_messages, official_messages)
    ]
    assert mission_inits[0] == mission_inits[1]
