from dataclasses import replace

import pytest

from blockstep.mission_xml.elements.commands import ChatCommands
from blockstep.mission_xml.elements.quits import AgentQuitFromTimeUp, ServerQuitFromTimeUp
from blockstep.mission_xml.model import AgentSection, Mission
from blockstep.mission_xml.rewards import DENSITY_CODES, compute_time_reward


def test_with_handlers_replaces_only_first_agents_handlers():
    agent = AgentSection(name="Ada", handlers=(ChatCommands(),))
    mission = Mission(agents=(agent, agent)).with_handlers([])
    assert mission.agents == (AgentSection(name="Ada"), agent)


def test_map_handlers_transforms_server_and_agent_handlers():
    mission = Mission(agents=(AgentSection(handlers=(AgentQuitFromTimeUp(time_limit_ms=300),)),))
    mission = mission.with_server_handlers(quits=(ServerQuitFromTimeUp(time_limit_ms=200),))
    doubled = mission.map_handlers(lambda handler: replace(handler, time_limit_ms=2 * handler.time_limit_ms))
    assert (mission.time_limit_ms, doubled.time_limit_ms) == (200, 400)
    assert doubled.find(AgentQuitFromTimeUp).time_limit_ms == 600


@pytest.mark.parametrize(
    ("density", "expected"),
    [("PER_TICK", [2, 2, 2]), ("PER_TICK_ACCUMULATED", [12, 14, 16]), ("MISSION_END", [0, 0, 16])],
)
def test_time_reward_for_several_ticks_is_sum_of_single_ticks(density, expected):
    def compute_reward(tick_count, last_tick):
        return compute_time_reward(DENSITY_CODES[density], 10, 2, tick_count, 2 * last_tick, last_tick == 3)

    assert [compute_reward(1, tick) for tick in (1, 2, 3)] == expected
    assert compute_reward(3, 3) == sum(expected)
