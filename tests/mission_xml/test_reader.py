import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.missions import (
    HANDLERS_LINE,
    SERVER_LINE,
    START_LINE,
    create_drawing,
    create_mission_xml,
    draw_cuboid,
)

from blockstep.errors import UsageError
from blockstep.mission_xml.elements.commands import (
    AbsoluteMovementCommands,
    ChatCommands,
    DiscreteMovementCommands,
    ModifierList,
)
from blockstep.mission_xml.elements.rewards import RewardBlock, RewardForTouchingBlockType, RewardHandler
from blockstep.mission_xml.elements.world import DrawCuboid, DrawingDecorator
from blockstep.mission_xml.messages import create_mission_init, write_mission_init
from blockstep.mission_xml.model import Placement
from blockstep.mission_xml.problems import MissionError
from blockstep.mission_xml.reader import (
    MAX_PROBLEMS,
    parse_mission,
    parse_mission_node,
    read_mission,
    read_tree,
)
from blockstep.mission_xml.syntax.document import MAX_XML_BYTES

MISSION_XML = create_mission_xml(
    create_drawing(draw_cuboid("lava", 0, 3, 0, 2, 3, -2)),
    '<Placement x="0.5" y=" 4 " z="-.5" yaw="+90"/>',
    '<DiscreteMovementCommands><ModifierList type="allow-list"><command>turn</command><command>move</command>'
    "</ModifierList></DiscreteMovementCommands>"
    '<RewardForTouchingBlockType><Block type="lava  water" reward="-1.5"/></RewardForTouchingBlockType>',
)
ENCODERS = {
    "plain": lambda text: text.encode(),
    "blank lines first": lambda text: f"\n \n{text}".encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
    "UTF-16 declared as UTF-8, after a blank line": lambda text: f"\ufeff\n{text}".encode("utf-16-be"),
    "Latin-1": lambda text: text.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "comments": lambda text: text.replace("<Name>A", "<!-- <!DOCTYPE {{ x }} --><Name>A<!-- -->").encode(),
    "a prefix": lambda text: (
        text.replace("xmlns", "xmlns:m")
        .replace("<", "<m:")
        .replace("<m:/", "</m:")
        .replace("<m:?", "<?")
        .encode()
    ),
}


def get_first_problem(source):
    with pytest.raises(MissionError) as error_info:
        parse_mission(source)
    assert "\n" not in str(error_info.value)
    return error_info.value.problems[0]


def test_reads_values_defaults_and_handlers():
    mission = parse_mission(MISSION_XML)
    assert (mission.about.summary, mission.agent.name, mission.ms_per_tick) == ("Café", "Ada", 50)
    assert mission.agent.start.placement == Placement(x=0.5, y=4, z=-0.5, yaw=90)
    lava = DrawCuboid(type="lava", x1=0, y1=3, z1=0, x2=2, y2=3, z2=-2)
    assert mission.decorators == (DrawingDecorator(objects=(lava,)),)
    assert mission.find(DiscreteMovementCommands).allowed_verbs == ("move", "turn")
    assert mission.find(ChatCommands) is None
    block = RewardBlock(type=("lava", "water"), reward=-1.5, behaviour="oncePerBlock")
    assert mission.find_all(RewardHandler) == (RewardForTouchingBlockType(blocks=(block,)),)
    assert {mission} == {parse_mission(MISSION_XML)}


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_result_is_independent_of_file_encoding(encode, tmp_path):
    path = tmp_path / "mission.xml"
    path.write_bytes(encode(MISSION_XML))
    assert read_mission(path) == parse_mission(MISSION_XML)


def test_modifier_list_entry_with_upper_case_matches_nothing():
    modifier_list = ModifierList(type="allow-list", commands=("tp", "setYaw"))
    assert AbsoluteMovementCommands(modifier_list=modifier_list).allowed_verbs == ("tp",)


def test_parses_mission_inside_mission_init():
    mission = parse_mission(MISSION_XML)
    assert parse_mission(write_mission_init(create_mission_init(mission))) == mission


@pytest.mark.parametrize("blank_line_count", [2, 70_000])
@pytest.mark.parametrize("invalid_xml", ["<Nonsense/>", "<Nonsense>\n\n</Nonsense>"])
def test_line_numbers_include_blank_lines_before_declaration(blank_line_count, invalid_xml):
    assert (
        get_first_problem("\n" * blank_line_count + create_mission_xml(handlers=invalid_xml)).line
        == HANDLERS_LINE + blank_line_count
    )


@pytest.mark.parametrize(
    ("part", "text", "element", "expected_text"),
    [
        ("server", create_drawing(draw_cuboid("lapis", *[0] * 6)), "DrawCuboid", "Did you mean 'lapis_ore'?"),
        (
            "server",
            create_drawing(draw_cuboid("Sandstne", *[0] * 6)),
            "DrawCuboid",
            "Did you mean 'sandstone'?",
        ),
        (
            "server",
            create_drawing(draw_cuboid("minecraft:stone", *[0] * 6)),
            "DrawCuboid",
            "Did you mean 'stone'?",
        ),
        (
            "server",
            create_drawing(draw_cuboid("air", 0.5, *[0] * 5)),
            "DrawCuboid",
            "x1: '0.5' is not an integer",
        ),
        (
            "server",
            create_drawing(draw_cuboid("air", "{{ size }}", *[0] * 5)),
            "DrawCuboid",
            "'{{ size }}' is a template",
        ),
        ("server", create_drawing("{{ blocks }}"), "DrawingDecorator", "'{{ blocks }}' is a template"),
        ("server", create_drawing("<DrawBlock x={{x}}/>"), "", "'{{x}}' is a template"),
        ("server", create_drawing(), "DrawingDecorator", "Add DrawBlock"),
        ("server", "<DefaultWorldGenerator/>", "DefaultWorldGenerator", "already has one"),
        (
            "server",
            "<ServerQuitWhenAnyAgentFinishes/>" + create_drawing(),
            "DrawingDecorator",
            "Move it before Server",
        ),
        ("server", "<ServerQuitFromTimeUp/>", "ServerQuitFromTimeUp", "Add timeLimitMs"),
        ("server", '<ServerQuitFromTimeUp timeLimit="1"/>', "ServerQuitFromTimeUp", "mean 'timeLimitMs'?"),
        ("server", '<ServerQuitFromTimeUp timeLimitMs="1e3"/>', "ServerQuitFromTimeUp", "plain decimal"),
        ("start", '<Placement x="0,5" y="4" z="0"/>', "Placement", "x: '0,5'"),
        ("start", '<Placement x="0" y="4" z="0" pitch="91"/>', "Placement", "Use -90 to 90"),
        (
            "handlers",
            "<ObservationFromFullStat/>",
            "ObservationFromFullStat",
            "mean 'ObservationFromFullStats'?",
        ),
        ("handlers", "<ChatCommands/><ChatCommands/>", "ChatCommands", "Merge the two"),
        ("handlers", '<ChatCommands xmlns=""/>', "ChatCommands", "namespace"),
        ("handlers", '<DiscreteMovementCommands autoFall="True"/>', "DiscreteMovementCommands", "lower case"),
        (
            "handlers",
            "<ChatCommands><ModifierList><command>move</command></ModifierList></ChatCommands>",
            "command",
            "chat",
        ),
        (
            "handlers",
            '<CameraCommands/><RewardForPossessingItem Sparse="1"><Item type="log" reward="1"/>'
            "</RewardForPossessingItem>",
            "CameraCommands",
            "is for MineRL",
        ),
        ("handlers", "<ChatCommands></Chat>", "", "not well-formed"),
    ],
)
def test_error_reports_line_element_and_fix(part, text, element, expected_text):
    problem = get_first_problem(create_mission_xml(**{part: text}))
    line = {"server": SERVER_LINE, "start": START_LINE, "handlers": HANDLERS_LINE}[part]
    assert (problem.line, problem.element) == (line, element)
    assert expected_text in problem.message


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        (b" \n", "empty"),
        (b"\x1f\x8b\x08\x00", "XML"),
        ("<html/>", "not a mission"),
        (MISSION_XML.replace("ProjectMalmo", "Malmo"), 'Write xmlns="http://ProjectMalmo.microsoft.com"'),
        (MISSION_XML.encode("latin-1"), "Save the file as UTF-8"),
        (
            MISSION_XML.replace("<Mission", '<!DOCTYPE m [<!ENTITY e "x">]><Mission').replace("Ada", "&e;"),
            "DOCTYPE",
        ),
        ("<a>" * 300, "Nesting exceeds the limit"),
        (b" " * (MAX_XML_BYTES + 1), "limit of 8 MiB"),
        (MISSION_XML.replace("Ada", "a" * 100_001), "100,000 characters"),
    ],
    ids=range(9),
)
def test_invalid_document_is_rejected(source, expected_text):
    assert expected_text in get_first_problem(source).message


def test_all_problems_are_reported_up_to_limit():
    for count, expected in ((3, 3), (500, MAX_PROBLEMS)):
        with pytest.raises(MissionError) as error_info:
            parse_mission(create_mission_xml(create_drawing(draw_cuboid("rock", *[0] * 6) * count)))
        assert len(error_info.value.problems) == expected
    assert str(pickle.loads(pickle.dumps(error_info.value))) == str(error_info.value)


def test_errors_name_the_file(tmp_path):
    path = tmp_path / "mission.xml"
    with pytest.raises(UsageError, match=r"Cannot read .*mission\.xml"):
        read_mission(path)
    path.write_text(create_mission_xml(handlers="<Nonsense/>"), encoding="utf-8")
    with pytest.raises(UsageError, match=rf"mission\.xml:{HANDLERS_LINE}: Nonsense: "):
        read_mission(path)


@pytest.mark.parametrize(
    ("parts", "dialects"),
    [
        ({}, ("malmo", "malmo-0.36", "minerl", "minerl-1.0")),
        ({"handlers": "<ObservationFromCompass/>"}, ("malmo", "minerl", "minerl-1.0")),
        ({"start": '<Inventory><InventoryItem slot="0" type="log" metadata="1"/></Inventory>'}, ("minerl",)),
        ({"start": "<FOVSetting>70</FOVSetting>"}, ("minerl-1.0",)),
    ],
)
def test_dialects_are_detected_from_content(parts, dialects):
    assert read_tree(parse_mission_node(create_mission_xml(**parts))).dialects == dialects


@given(st.integers(0, len(MISSION_XML)), st.integers(0, 30), st.binary(max_size=8))
def test_corrupted_xml_parses_or_raises_mission_error(offset, deleted_count, inserted):
    data = MISSION_XML.encode()
    try:
        assert parse_mission(data[:offset] + inserted + data[offset + deleted_count :]).agents
    except MissionError as error:
        assert error.problems[0].line >= 1
