"""The step kernel: per-agent state, action repeat, script control flow and block entities."""

from dataclasses import replace

import numpy as np
import pytest
from support.games import CHAT, CONTINUOUS, DISCRETE, create_flat_xml, create_game, draw_block, run_commands

from blockstep.engine.voxel import simulation
from blockstep.engine.voxel.observations.observer import ObservationBuilder
from blockstep.engine.voxel.player.commands import CommandParser
from blockstep.engine.voxel.player.scripts import (
    branch_on_pitch,
    create_script_table,
    skip_unchanged_controls,
)
from blockstep.engine.voxel.tick import step_batch
from blockstep.errors import UsageError
from blockstep.mission_xml.reader import parse_mission

COMMAND_COST = '<RewardForSendingCommand reward="-1"/>'
INVENTORY = '<InventoryCommands/><ObservationFromFullInventory flat="false"/>'


def create_batch(mission, env_count=1):
    """Return a batch after its reset, before its first tick."""
    batch = simulation.SimulationBatch(mission, env_count)
    batch.request_reset(np.arange(env_count), np.arange(env_count))
    run_step(batch, [[]], [0] * batch.agents.size, action_repeat=0)
    return batch


def run_step(batch, scripts, actions, action_repeat=1):
    assert step_batch(batch.worlds, create_script_table(scripts), np.array(actions), action_repeat, False)


def parse_script(mission, *commands):
    return [CommandParser(mission).parse_command(command) for command in commands]


def get_container_items(game):
    return [(stack["type"], stack["inventory"]) for stack in game.observe()["inventory"]]


@pytest.fixture
def two_agent_mission():
    """Return a mission in which Ada quits after one command. Bob, 3 blocks ahead, has no quit handler."""
    quota = '<AgentQuitFromReachingCommandQuota total="1" description="quota"/>'
    mission = parse_mission(create_flat_xml(DISCRETE + COMMAND_COST + quota + "<ObservationFromRay/>"))
    shared_reward = '<RewardForSendingCommand reward="8" distribution="Ada:0.25 Bob:0.75"/>'
    bob = parse_mission(create_flat_xml(DISCRETE + shared_reward, position=(0.5, 4, 3.5))).agent
    return replace(mission, agents=(mission.agent, replace(bob, name="Bob")))


def test_mission_with_several_agents_is_rejected(two_agent_mission):
    with pytest.raises(UsageError, match="AgentSection"):
        simulation.SimulationBatch(two_agent_mission, 1)


def test_agents_have_separate_players_rewards_and_endings(two_agent_mission, monkeypatch):
    monkeypatch.setattr(simulation, "_require_supported", lambda mission: None)
    batch = create_batch(two_agent_mission, env_count=2)
    assert ObservationBuilder(batch, 0, agent_index=0).observe()["LineOfSight"]["type"] == "Bob"

    scripts = [[], parse_script(two_agent_mission, "movesouth 1")]
    run_step(batch, scripts, [1, 1, 0, 1])
    assert batch.agents["rewards"][..., 0].tolist() == [[-1, 6], [0, 6]]
    assert (batch.agents["ending"] != 0).tolist() == [[True, False], [False, False]]
    run_step(batch, scripts, [1, 1, 1, 0])
    assert batch.agents["entity"]["z"].tolist() == [[1.5, 5.5], [1.5, 4.5]]
    assert batch.worlds["active_agent_count"].tolist() == [1, 1]


def test_action_repeat_sums_rewards_and_stops_at_the_end_of_the_episode():
    quota = '<AgentQuitFromReachingCommandQuota total="5"/>'
    mission = parse_mission(create_flat_xml(DISCRETE + COMMAND_COST + quota))
    batch = create_batch(mission)
    for expected_reward, expected_tick_count in ((-3, 3), (-2, 5)):
        run_step(batch, [parse_script(mission, "move 1")], [0], action_repeat=3)
        assert batch.agents["rewards"][0, 0, 0] == expected_reward
        assert batch.worlds["tick_count"][0] == expected_tick_count


def test_branch_on_pitch_is_evaluated_on_each_repeat():
    mission = parse_mission(create_flat_xml("<CameraCommands/>"))
    batch = create_batch(mission)
    look_down, turn = parse_script(mission, "camera 10 0"), parse_script(mission, "camera 0 1")
    run_step(batch, [branch_on_pitch((-90, 25), look_down, turn)], [0], action_repeat=5)
    assert ObservationBuilder(batch, 0).pose[3:] == (2, 30)


def test_unchanged_controls_are_skipped():
    mission = parse_mission(create_flat_xml(CONTINUOUS + COMMAND_COST))
    batch = create_batch(mission)
    run_step(
        batch, [skip_unchanged_controls(parse_script(mission, "move 1", "jump 0"))], [0], action_repeat=4
    )
    assert batch.agents["rewards"][0, 0, 0] == -1


def test_placed_chests_keep_separate_contents_in_a_reused_world():
    handlers = CHAT + DISCRETE + INVENTORY
    first = create_game(handlers, inventory=["apple", "bread"])
    run_commands(first, "chat /setblock 0 5 2 chest", "chat /setblock -2 5 0 chest")
    run_commands(first, "swapInventoryItems 0 chest:0", "turn 1", "swapInventoryItems 1 chest:0")
    second = create_game(handlers, previous=first)
    assert get_container_items(second) == [("apple", "chest")]
    run_commands(second, "turn 1")
    assert get_container_items(second) == [("bread", "chest")]


def test_drawn_container_replaces_inherited_contents():
    def draw_chest(item):
        return f'<DrawContainer type="chest" x="0" y="5" z="2"><Object type="{item}"/></DrawContainer>'

    first = create_game(INVENTORY, draw_chest("apple"))
    second = create_game(INVENTORY, draw_chest("bread"), previous=first)
    assert get_container_items(second) == [("bread", "chest")]


def test_ender_chests_share_their_contents():
    chests = draw_block("ender_chest", 0, 5, 2), draw_block("ender_chest", -2, 5, 0)
    contents = '<EnderBoxInventory><InventoryItem slot="3" type="apple"/></EnderBoxInventory>'
    game = create_game(DISCRETE + INVENTORY, *chests, start=contents)
    assert get_container_items(game) == [("apple", "enderchest")]
    run_commands(game, "turn 1")
    assert get_container_items(game) == [("apple", "enderchest")]
