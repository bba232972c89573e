"""The Malmo driver against the embedded client."""

from contextlib import closing

import pytest
from support.embedded_servers import get_server_port
from support.paths import ORCHARD_PATH

from blockstep.bridge.drivers.handlers import merge_handlers, replace_start
from blockstep.bridge.drivers.malmo.driver import MalmoClient
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.commands import (
    ChatCommands,
    ContinuousMovementCommands,
    DiscreteMovementCommands,
    MissionQuitCommands,
    ModifierList,
)
from blockstep.mission_xml.elements.observations import (
    ObservationFromChat,
    ObservationFromFullStats,
    ObservationFromNearbyEntities,
    ObservationFromRecentCommands,
    Range,
    VideoProducer,
)
from blockstep.mission_xml.elements.rewards import RewardForSendingCommand, RewardForTimeTaken
from blockstep.mission_xml.model import Placement
from blockstep.mission_xml.reader import read_mission

ORCHARD = read_mission(ORCHARD_PATH)
MOVES = DiscreteMovementCommands()
STATS = ObservationFromFullStats()


def create_orchard(*handlers):
    return ORCHARD.with_handlers(handlers)


def open_client(name):
    return closing(MalmoClient("127.0.0.1", get_server_port(name)))


@pytest.fixture
def client():
    with open_client("faulty-malmo") as client:
        yield client


@pytest.mark.parametrize(("server", "version"), [("malmo", "0.37.0"), ("malmo-0.36", "0.36.0")])
def test_each_version_runs_a_mission_to_its_end(server, version):
    with open_client(server) as client:
        assert client.version == version
        client.start(ORCHARD, 0)
        client.step([], 30)
        steps = [client.step([move]) for move in ["moveeast 1"] + ["movesouth 1"] * 3]
    assert [step.rewards[0] for step in steps] == [-1, -1 + 3 + 30, -1, -1 + 100]
    assert steps[-1].ending.description == "goal"
    assert steps[-1].observation["ZPos"] == 6.5


def test_driver_hides_injected_handlers(client):
    steps = [client.start(create_orchard(MOVES), 0), client.step(["move 1"])]
    assert [(step.observation, step.rewards, step.frame) for step in steps] == [({}, {}, None)] * 2


def test_mission_handlers_of_injected_types_keep_their_output(client):
    mission = create_orchard(
        MOVES,
        ChatCommands(),
        ObservationFromChat(),
        ObservationFromRecentCommands(),
        ObservationFromNearbyEntities(ranges=(Range(name="near", xrange=1, yrange=1, zrange=1),)),
        RewardForSendingCommand(dimension=1, reward=-0.25),
    )
    client.start(mission, 0)
    step = client.step(["chat héllo <there>", "TURN 1"])
    assert step.rewards == {1: -0.5}
    assert [entity["name"] for entity in step.observation.pop("near")] == ["Picker"]
    assert step.observation == {
        "CommandsSinceLastObservation": ["chat héllo <there>", "turn 1"],
        "Chat": ["<Picker> héllo <there>"],
    }
    assert client.step([]).observation.keys() == {"near"}


@pytest.mark.parametrize("density", ["PER_TICK", "MISSION_END"])
@pytest.mark.parametrize("distribution", ["", "Picker:0.25 Other:0.75"])
def test_time_reward_counts_every_tick_once(density, distribution):
    time_reward = RewardForTimeTaken(
        initial_reward=1000, delta=-2, density=density, reward_distribution=distribution
    )
    mission = create_orchard(MissionQuitCommands(), STATS, time_reward)
    with open_client("malmo") as client:
        steps = [client.start(mission, 0), client.step([], 10), client.step(["quit"])]
    engine = EmbeddedClient()
    first = engine.start(mission, 0)
    ticks = steps[-1].observation["TotalTime"] - first.observation["TotalTime"]
    expected = [first, engine.step([], ticks - 1), engine.step(["quit"])]
    assert sum(step.rewards.get(0, 0) for step in steps) == sum(step.rewards.get(0, 0) for step in expected)
    assert [step.rewards.keys() for step in steps] == [step.rewards.keys() for step in expected]
    assert steps[-1].ending == expected[-1].ending


@pytest.mark.parametrize("command", ["dance 1", "quit", "move 0", "moveeast 1", "", "tp 1 2"])
def test_unhandled_command_has_no_effect_or_reward(command):
    denied = DiscreteMovementCommands(modifier_list=ModifierList(commands=("moveeast",)))
    with open_client("malmo") as client:
        client.start(merge_handlers(ORCHARD, denied), 0)
        steps = client.step([command]), client.step(["movenorth 1"])
    assert [(step.rewards, step.observation["ZPos"]) for step in steps] == [({}, 3.5), ({0: -1}, 2.5)]


def test_command_with_line_break_is_rejected(client):
    client.start(ORCHARD, 0)
    with pytest.raises(UsageError, match="line break"):
        client.step(["chat hello\nmovenorth 1"])
    assert client.step([]).observation["ZPos"] == 3.5


def test_commands_run_in_order_and_stop_at_mission_end(client):
    client.start(ORCHARD, 0)
    client.step([], 30)
    step = client.step(["tp 4.5 4 3.5", *["movesouth 1"] * 4])
    assert step.rewards[0] == -4 + 3 + 30 + 100
    assert step.ending.description == "goal"


def test_delayed_statistics_and_frames_are_matched_by_pose():
    engine = EmbeddedClient()
    with open_client("lagging-malmo") as client:
        for driver in (client, engine):
            driver.start(ORCHARD, 0)
            driver.step([], 100)
        for command in ["movenorth 1", "turn 1", "movesouth 1", "turn -1"] * 2:
            step = client.step([command])
            expected = engine.step([command])
            assert [step.observation[key] for key in ("ZPos", "Yaw")] == [
                expected.observation[key] for key in ("ZPos", "Yaw")
            ]
            assert step.frame.tobytes() == expected.frame.tobytes()


def test_repeated_jump_skips_the_block_in_between(client):
    client.start(ORCHARD, 0)
    step = client.step(["jumpsouth 1"] * 2)
    assert (step.observation["ZPos"], step.rewards) == (5.5, {0: -2})  # no gold touched


def test_step_waits_until_the_player_lands(client):
    client.start(replace_start(ORCHARD, placement=Placement(x=8.5, y=6, z=3.5)), 0)
    assert client.step(["movewest 1"]).observation["YPos"] == 4


def test_continuous_movement_is_observed_in_its_first_step(client):
    handlers = ContinuousMovementCommands(), STATS, VideoProducer(width=8, height=6, want_depth=True)
    client.start(create_orchard(*handlers), 0)
    step = client.step(["move 1", "pitch 0.1"])
    assert step.observation["ZPos"] > 3.5 and step.observation["Pitch"] > 30
    assert step.frame.shape == (6, 8, 4)


@pytest.mark.parametrize("cell", ["3 3 2", "9 4 3"], ids=["redrawn", "rebuilt"])
def test_abandoned_mission_does_not_affect_the_next(client, cell):
    first = client.start(ORCHARD, 0).observation | {"TimeAlive": 0, "TotalTime": 0}
    client.step([], 30)
    assert client.step([f"chat /setblock {cell} wool", "movewest 1", "movenorth 1"]).rewards[0] == -3 + 7 + 30
    assert client.start(ORCHARD, 0).observation | {"TimeAlive": 0, "TotalTime": 0} == first
    assert "wool" not in client.step(["tp 9.5 5 3.5"]).observation["floor"]
