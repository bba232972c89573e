"""MissionSpec, ClientInfo and ArgumentParser behave as the official binding's source code does."""

from copy import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blockstep import MalmoPython as Malmo
from blockstep.malmo_compat.binding.mission_spec import parse_spec, serialize_spec
from blockstep.mission_xml.elements.world import DrawingDecorator
from blockstep.mission_xml.problems import MissionError
from blockstep.mission_xml.reader import parse_mission

XML = """<!-- header -->
<Mission xmlns="http://ProjectMalmo.microsoft.com" SchemaVersion="0.37" author="me">
  <About><Summary><!-- title -->Two<!-- gap --> words</Summary></About>
  <ServerSection><ServerHandlers>
    <FlatWorldGenerator/>
    <!-- drawing
goes here -->
  </ServerHandlers></ServerSection>
  <AgentSection><Name>Agent</Name><AgentStart/><AgentHandlers>
    <DiscreteMovementCommands><ModifierList type="allow-list">
      <!--look--><command>move</command><command>turn</command>
    </ModifierList></DiscreteMovementCommands>
  </AgentHandlers></AgentSection>
</Mission>
<!-- footer -->"""


@given(st.permutations(range(6)), st.floats(0, 1e5, allow_nan=False), st.text("ab<&>\"' é", min_size=1))
def test_edits_in_any_order_produce_a_valid_mission(order, x, summary):
    spec = Malmo.MissionSpec()
    edits = [
        spec.createDefaultTerrain,
        lambda: spec.drawBlock(np.int64(1), 2, 3, "lava"),
        lambda: spec.setTimeOfDay(100, False),
        lambda: spec.timeLimitInSeconds(7),
        lambda: spec.startAt(x, np.float32(4.5), 1e-7),
        lambda: spec.setSummary(summary),
    ]
    for index in order:
        edits[index]()
    for pretty in (False, True):
        mission = parse_mission(spec.getAsXML(pretty))
        assert mission.generator.tag == "DefaultWorldGenerator"
        assert mission.find(DrawingDecorator).objects[0].type == "lava"
        assert mission.server.handlers.quits[0].time_limit_ms == 7000
        assert (mission.agent.start.placement.x, mission.about.summary) == (x, summary)


def test_incomplete_template_is_accepted_and_can_be_completed():
    empty_handlers = (
        "<VideoProducer> </VideoProducer><ObservationFromChat>\n</ObservationFromChat></AgentHandlers>"
    )
    xml = Malmo.MissionSpec().getAsXML(True).replace("</AgentHandlers>", empty_handlers)
    spec = Malmo.MissionSpec("\ufeff\r\n  " + xml.replace("\n", "\r\n"), True)
    spec.requestVideoWithDepth(32, 24)
    assert (spec.getVideoWidth(0), spec.getVideoChannels(0)) == (32, 4)
    assert len(parse_mission(spec.getAsXML(False)).agent.handlers) == 4


def test_get_as_xml_keeps_comments_and_root_attributes_and_does_not_indent():
    spec = copy(Malmo.MissionSpec(XML, True))
    xml = spec.getAsXML(True)
    declaration, first_line, _ = xml.splitlines()
    assert declaration == '<?xml version="1.0" encoding="utf-8"?>'
    assert first_line.startswith("<!-- header -->" + XML.splitlines()[1] + "<About>")
    assert xml.endswith("</Mission><!-- footer -->")
    assert spec.getAsXML(False) == xml.replace("\n", "")
    assert Malmo.MissionSpec(xml, True).getAsXML(True) == xml
    drawing = '<DrawingDecorator><DrawBlock type="stone" x="1" y="2" z="3"/></DrawingDecorator>'
    edited = Malmo.MissionSpec(xml.replace("<!-- drawing\ngoes here -->", drawing), True)
    assert len(parse_spec(edited).decorators) == 1


def test_comments_and_root_attributes_do_not_affect_getters_and_are_not_sent():
    spec = Malmo.MissionSpec(XML, True)
    assert spec.getSummary() == parse_spec(spec).about.summary == "Two words"
    spec.setSummary("Other")
    spec.allowDiscreteMovementCommand("look")
    spec.createDefaultTerrain()
    spec.drawBlock(1, 2, 3, "stone")
    assert parse_spec(spec).about.summary == "Other"
    assert spec.getAllowedCommands(0, "DiscreteMovement") == ["move", "turn", "look"]
    assert not any(text in serialize_spec(spec) for text in ("<!--", "SchemaVersion", "author"))
    with pytest.raises(MissionError, match="line 9"):
        parse_spec(Malmo.MissionSpec(XML.replace("<AgentStart/>", "<AgentStart/><Unknown/>"), True))


def test_allowed_commands_of_an_absent_role_and_of_an_unknown_handler():
    spec = Malmo.MissionSpec(XML.replace("<AgentHandlers>", "<AgentHandlers><TurnBasedCommands/>"), True)
    assert spec.getAllowedCommands(1, "DiscreteMovement") == spec.getAllowedCommands(-1, "Chat") == []
    assert spec.getAllowedCommands(0, "Absent") == []
    with pytest.raises(RuntimeError, match="Unknown command handler 'TurnBased'"):
        spec.getAllowedCommands(0, "TurnBased")


@pytest.mark.parametrize(
    ("method", "arguments", "error_type", "parameter"),
    [
        ("drawBlock", (1.5, 2, 3, "stone"), TypeError, "x"),
        ("drawCuboid", (1, 2, 3, 4, 5.0, 6, "stone"), TypeError, "y2"),
        ("drawItem", (1, 2, 3, None), TypeError, "item"),
        ("drawSphere", (1, 2, 3, 2**31, "stone"), OverflowError, "radius"),
        ("observeGrid", (0, 0, "0", 1, 1, 1, "grid"), TypeError, "z1"),
        ("requestVideo", (320, np.float64(240)), TypeError, "height"),
        ("startAt", (0.5, "4", 0.5), TypeError, "y"),
    ],
)
def test_argument_of_the_wrong_type_raises_at_the_call(method, arguments, error_type, parameter):
    spec = Malmo.MissionSpec()
    with pytest.raises(error_type, match=f"{method}: {parameter} "):
        getattr(spec, method)(*arguments)
    assert spec.getAsXML() == Malmo.MissionSpec().getAsXML()


def test_client_info_has_the_default_port_whenever_it_has_an_address_argument():
    ports = [Malmo.ClientInfo(*arguments).control_port for arguments in ([], [""], ["host"], ["host", 0])]
    assert ports == [0, 10000, 10000, 0]


def test_arguments_have_defaults_short_names_and_abbreviations():
    host = Malmo.AgentHost()
    host.addOptionalIntArgument("count,c", "", 3)
    host.addOptionalFloatArgument("rate", "", 1)
    host.parse(["script.py", "--te", "word", "-c", "-5"])
    assert (host.getIntArgument("count"), host.getFloatArgument("rate")) == (-5, 1.0)
    assert host.receivedArgument("test")
    assert not host.receivedArgument("help")
    with pytest.raises(RuntimeError, match="--rate has an invalid value: 'x'"):
        host.parse(["script.py", "--rate=x"])


def parse_arguments(*arguments):
    parser = Malmo.ArgumentParser("parser")
    parser.addOptionalIntArgument("count", "", 0)
    parser.addOptionalFloatArgument("rate", "", 0)
    parser.addOptionalStringArgument("name", "", "default")
    parser.parse(["program", *arguments])
    return parser.getIntArgument("count"), parser.getFloatArgument("rate"), parser.getStringArgument("name")


@pytest.mark.parametrize(
    "argument", ["--count=1_0", "--count=2147483648", "--count= 1", "--rate=1_0.5", "--name="]
)
def test_value_that_boost_rejects_is_rejected(argument):
    with pytest.raises(RuntimeError, match=argument.partition("=")[0]):
        parse_arguments(argument)


def test_values_that_boost_accepts_are_accepted():
    arguments = "--count=-2147483648", "--rate=+1e-3", "--name", "", "--", "--name="
    assert parse_arguments(*arguments) == (-(2**31), 0.001, "")
