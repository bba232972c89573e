import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.random_missions import create_random_mission

from blockstep.mission_xml.dialects import DIALECT_TITLES
from blockstep.mission_xml.elements.commands import CameraCommands, ChatCommands, ModifierList
from blockstep.mission_xml.elements.quits import AgentQuitFromTouchingBlockType, QuitBlock
from blockstep.mission_xml.elements.rewards import RewardForPossessingItem, RewardForTimeTaken, RewardItem
from blockstep.mission_xml.model import About, AgentSection, AgentStart, InventoryItem, Mission, Placement
from blockstep.mission_xml.problems import MissionError
from blockstep.mission_xml.reader import parse_mission, parse_mission_node, read_tree
from blockstep.mission_xml.writer import write_mission


def create_mission(*handlers, **start):
    return Mission(agents=(AgentSection(handlers=handlers, start=AgentStart(**start)),))


@given(st.integers(), st.sampled_from(list(DIALECT_TITLES)), st.booleans())
def test_random_mission_round_trips(seed, dialect, one_line):
    mission = create_random_mission(random.Random(seed), dialect)
    text = write_mission(mission, dialect, one_line=one_line)
    parsed = read_tree(parse_mission_node(text))
    assert parsed.mission == mission
    assert dialect in parsed.dialects
    assert ("\n" not in text) == one_line


@given(st.text(st.characters(min_codepoint=32, max_codepoint=0xD7FF) | st.sampled_from("<>&\"'\r\n\t]")))
def test_special_characters_round_trip(text):
    quit_block = QuitBlock(type=("lava",), description=text)
    mission = create_mission(AgentQuitFromTouchingBlockType(blocks=(quit_block,)))
    mission = replace(mission, about=About(summary=text))
    assert parse_mission(write_mission(mission)) == mission


@given(st.floats(-1e300, 1e300))
def test_floats_round_trip_exactly(number):
    mission = create_mission(placement=Placement(x=number, y=np.float64(number), z=np.int16(3)))
    assert parse_mission(write_mission(mission)) == mission


def test_uses_dialect_specific_spelling():
    reward = RewardForPossessingItem(items=(RewardItem(type=("log",), reward=1),), sparse=False)
    mission = create_mission(reward, inventory=(InventoryItem(slot=0, type="iron_axe"),))
    malmo, minerl = write_mission(mission, "malmo"), write_mission(mission, "minerl")
    assert ' Sparse="false"' in malmo and "metadata" not in malmo
    assert ' sparse="false"' in minerl and 'metadata="0"' in minerl


@pytest.mark.parametrize(
    ("mission", "expected_text"),
    [
        (create_mission(CameraCommands()), "CameraCommands: Malmo 0.37 has no such element"),
        (create_mission(break_speed_multiplier=2), "BreakSpeedMultiplier: Malmo 0.37 does not accept"),
        (create_mission(inventory=(InventoryItem(slot=40, type="log"),)), "slot: Malmo 0.37 does not accept"),
        (create_mission(inventory=(InventoryItem(slot=0.5, type="log"),)), "not an integer"),
        (create_mission(inventory=(InventoryItem(slot=0, type="dimond"),)), "Did you mean 'diamond'"),
        (create_mission(placement=Placement(x=float("nan"), y=0, z=0)), "x: nan"),
        (create_mission(ChatCommands(), ChatCommands()), "twice"),
        (
            create_mission(ChatCommands(modifier_list=ModifierList(commands=("move",)))),
            "'move' is not a known",
        ),
        (create_mission(AgentQuitFromTouchingBlockType(blocks=())), "must not be empty"),
        (create_mission(AgentQuitFromTouchingBlockType(blocks=(QuitBlock(type="lava"),))), "not a list"),
        (create_mission(RewardForTimeTaken(initial_reward=0, delta=1, density="ALWAYS")), "PER_TICK"),
        (create_mission(About()), "is not allowed here"),
        (replace(create_mission(), about=About(summary="\x00")), "control character"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rejects_mission_that_client_would_reject(mission, expected_text):
    with pytest.raises(MissionError, match=expected_text):
        write_mission(mission)
