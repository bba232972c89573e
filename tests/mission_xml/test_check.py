import json
import re

import fidelity_tables
import pytest
from support.missions import (
    HANDLERS_LINE,
    SERVER_LINE,
    START_LINE,
    create_drawing,
    create_mission_xml,
    draw_cuboid,
)

from blockstep.errors import UsageError
from blockstep.mission_xml.check import check_file, check_source, require_supported
from blockstep.mission_xml.diagnostics import fidelity
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.model import AgentSection, ServerHandlers
from blockstep.mission_xml.problems import MissionError
from blockstep.mission_xml.reader import parse_mission
from blockstep.mission_xml.syntax.layout import get_element_layout

PLACEMENT = '<Placement x="5.5" y="4" z="5.5"/>'
VIDEO = "<VideoProducer><Width>{}</Width><Height>64</Height></VideoProducer>"
ANIMATION = "<AnimationDecorator><Parametric><x>{}</x><y>4</y><z>0</z></Parametric>{}</AnimationDecorator>"
PIG = '<DrawEntity type="Pig" x="0" y="4" z="0"/>'
CHAT_REWARD = (
    '<RewardForSendingMatchingChatMessage><ChatMatch description="" reward="1" regex="{}"/>'
    "</RewardForSendingMatchingChatMessage>"
)
STONE = draw_cuboid("stone", 0, 4, 0, 1, 4, 1)

# The severity and line of the first problem, for the files in ../shared/missions that the engine cannot run.
REJECTED_FILES = {
    "inventory_handlers": ("invalid", 52),
    "course_template_1a": ("invalid", 2),
    "empty_drawing": ("invalid", 9),
    "marlo_cliff_template": ("invalid", 8),
    "maze_bad_child": ("invalid", 15),
    "env_buildbattle": ("unsupported", 67),
    "env_treasurehunt": ("unsupported", 143),
    "water_world": ("unsupported", 22),
}
EXACT_FILES = """
    basic_world bridging cliff_climbing cliff_project cliff_walking_1 collect_diamond env_cliffwalking
    env_mazerunner env_trickyarena jumping lava_avoid lava_maze maze_1 parkour_easy parkour_hard path_obstacle
    path_staircase roommaze tree_finder tricky_arena_1 tutorial_6 wall_avoid
"""


@pytest.fixture(autouse=True)
def unset_schema_path(monkeypatch):
    monkeypatch.delenv("MALMO_XSD_PATH", raising=False)


def create_flat_generator(text):
    return f'<FlatWorldGenerator generatorString="{text}"/>'


def test_engine_support_for_real_mission_files(shared):
    reports = {path.stem: check_file(path) for path in shared.glob("missions/*/*.xml")}
    rejected = {
        name: (report.problems[0].severity, report.problems[0].line)
        for name, report in reports.items()
        if report.engine_support == "unsupported"
    }
    assert rejected == REJECTED_FILES
    assert {name for name, report in reports.items() if report.engine_support == "exact"} == set(
        EXACT_FILES.split()
    )


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"handlers": VIDEO.format(64)},
        {"handlers": '<RewardForSendingCommand distribution="Ada:0.5 Bob:.5"/>'},
        {"conditions": "<Weather>clear</Weather><AllowSpawning>false</AllowSpawning>"},
        {"generator": create_flat_generator("3;7,2*3,2;1;village,lava_lake")},
        {"generator": create_flat_generator("3;7,3*9;1;")},
        {"server": create_drawing(draw_cuboid("lava", 0, 3, 0, 2, 3, 2))},
        {"server": create_drawing(draw_cuboid("sand", 0, 4, 0, 2, 6, 2))},
        {"server": create_drawing(draw_cuboid("water", 0, 4, 0, 1, 4, 1), STONE)},
        {
            "server": create_drawing(
                draw_cuboid("air", 0, 1, 0, 2, 2, 2), draw_cuboid("lava", 0, 3, 0, 2, 3, 2)
            ),
            "start": PLACEMENT,
        },
        {"server": create_drawing(draw_cuboid("stone", -999, 3, -999, 999, 3, 999))},
        {"server": create_drawing(draw_cuboid("stone", 0, -(10**9), 0, 1, 10**9, 1))},
        {"server": create_drawing(draw_cuboid("stone", -9999, 0, -9999, 9999, 99, 9999, "DrawLine"))},
        {"server": ANIMATION.format("sin(t)", create_drawing(STONE))},
    ],
)
def test_exact_mission_has_no_problems(parts):
    report = check_source(create_mission_xml(**parts))
    assert (report.is_valid, report.engine_support, report.problems) == (True, "exact", ())


@pytest.mark.parametrize(
    ("parts", "line", "expected_text"),
    [
        ({"generator": "<DefaultWorldGenerator/>"}, 6, "its own seeded hills"),
        ({"generator": create_flat_generator("3;7,2*rock;1;")}, 6, "'2*rock' is invalid"),
        ({"generator": create_flat_generator("{{ layers }}")}, 6, "placeholder"),
        ({"generator": create_flat_generator("3;7,9*3,2;1;lava_lake")}, 6, "lakes"),
        ({"generator": create_flat_generator("3;7,46;1;")}, 6, "tnt"),
        (
            {
                "generator": create_flat_generator("3;7,3*9;1;"),
                "server": create_drawing(draw_cuboid("air", 0, 2, 0, 0, 3, 0)),
            },
            6,
            "flow",
        ),
        ({"generator": '<FlatWorldGenerator seed="{{ seed }}"/>'}, 6, "placeholder"),
        ({"conditions": "\n<AllowSpawning>true</AllowSpawning>"}, 5, "AllowSpawning"),
        ({"server": create_drawing(draw_cuboid("tnt", 0, 4, 0, 0, 4, 0) * 3)}, SERVER_LINE, "tnt"),
        ({"server": create_drawing(PIG)}, SERVER_LINE, "Pig"),
        (
            {"server": create_drawing(draw_cuboid("water", 0, 4, 0, 0, 4, 0)), "start": PLACEMENT},
            SERVER_LINE,
            "flow",
        ),
        ({"server": create_drawing(draw_cuboid("sand", 0, 6, 0, 0, 6, 0))}, SERVER_LINE, "Sand"),
        ({"start": '<Inventory><InventoryItem slot="0" type="bow"/></Inventory>'}, START_LINE, "bow"),
        ({"handlers": VIDEO.format(64).replace(">", ' viewpoint="1">', 1)}, HANDLERS_LINE, "viewpoint"),
    ],
)
def test_approximation_is_reported_at_its_line(parts, line, expected_text):
    text = create_mission_xml(**parts)
    report = check_source(text)
    (problem,) = report.problems
    assert (report.engine_support, problem.line) == ("approximate", line)
    assert expected_text in problem.text
    assert [approximation.text for approximation in require_supported(parse_mission(text))] == [problem.text]


def test_handler_and_its_setting_are_reported_separately():
    handler, setting = check_source(
        create_mission_xml(handlers='<ObservationFromRay includeNBT="true"/>')
    ).problems
    assert "prop_" in handler.text and "includeNBT" in setting.text
    assert [(problem.severity, problem.line) for problem in (handler, setting)] == [
        ("approximate", HANDLERS_LINE)
    ] * 2


@pytest.mark.parametrize(
    ("parts", "line", "expected_text"),
    [
        ({"generator": '<FileWorldGenerator src="world"/>', "server": create_drawing(PIG)}, 6, "saved world"),
        ({"handlers": "<TurnBasedCommands/>"}, HANDLERS_LINE, "--client"),
        ({"server": ANIMATION.format("t +", create_drawing(STONE))}, SERVER_LINE, "formula"),
        (
            {"server": create_drawing(draw_cuboid("air", -(10**6), 0, 0, 10**6, 255, 10**6))},
            SERVER_LINE,
            "50,000,000",
        ),
        (
            {"server": create_drawing(draw_cuboid("air", 0, 0, 0, 199, 249, 199) * 6)},
            SERVER_LINE,
            "50,000,000",
        ),
        (
            {"server": create_drawing('<DrawSphere type="air" x="0" y="9" z="0" radius="999999"/>')},
            SERVER_LINE,
            "limit",
        ),
        (
            {"server": create_drawing(draw_cuboid("air", 0, 0, 0, 10**7, 0, 0))},
            SERVER_LINE,
            "sections of 16x16x16",
        ),
        (
            {"server": create_drawing(draw_cuboid("air", 0, 0, 0, 10**7, 0, 10**7, "DrawLine"))},
            SERVER_LINE,
            "sections of 16x16x16",
        ),
        ({"server": create_drawing(PIG * 10_001)}, SERVER_LINE, "mobs and items"),
        ({"start": '<Placement x="40000000" y="4" z="0"/>'}, START_LINE, "outside the world"),
        ({"handlers": '<RewardForSendingCommand distribution="Ada=1"/>'}, HANDLERS_LINE, "name:fraction"),
        ({"handlers": CHAT_REWARD.format("(")}, HANDLERS_LINE, "regular expression"),
        ({"handlers": VIDEO.format(0)}, HANDLERS_LINE, "0x64"),
    ],
)
def test_unsupported_mission_is_rejected(parts, line, expected_text):
    text = create_mission_xml(**parts)
    report = check_source(text)
    assert (report.is_valid, report.engine_support, report.problems[0].line) == (True, "unsupported", line)
    with pytest.raises(MissionError, match=expected_text):
        require_supported(report.mission)


def test_several_agents_are_unsupported():
    second_agent = "<AgentSection><Name>B</Name><AgentStart/><AgentHandlers/></AgentSection>"
    (problem,) = check_source(
        create_mission_xml().replace("</Mission>", second_agent + "</Mission>")
    ).problems
    assert (problem.severity, problem.element, problem.line) == ("unsupported", "AgentSection", 19)


def test_fidelity_tables_match_element_classes():
    handlers = {
        *get_element_layout(ServerHandlers).children,
        *get_element_layout(AgentSection).children["AgentHandlers"].element_types,
    }
    assert set(fidelity.HANDLERS) == handlers
    element_types = [Element]
    for element_type in element_types:
        element_types += element_type.__subclasses__()
    fields = {
        f"{element_type.__name__}.{field.field_name}"
        for element_type in element_types[1:]
        for field in get_element_layout(element_type).fields
    }
    assert set(fidelity.SETTINGS) <= fields


def test_docs_match_code():
    prose, _, tables = fidelity_tables.PAGE_PATH.read_text().partition(fidelity_tables.MARKER)
    assert tables == fidelity_tables.format_tables(), "Run: python tests/fidelity_tables.py"
    exec(re.search(r"```python\n(.*?)```", prose, re.DOTALL)[1], {})


def test_schema_in_malmo_xsd_path_is_applied(tmp_path, monkeypatch):
    monkeypatch.setenv("MALMO_XSD_PATH", str(tmp_path))
    with pytest.raises(UsageError, match=r"no usable Mission\.xsd"):
        check_source(create_mission_xml())
    (tmp_path / "Mission.xsd").write_text(
        '<schema xmlns="http://www.w3.org/2001/XMLSchema" '
        'targetNamespace="http://ProjectMalmo.microsoft.com">'
        '<element name="Mission"><complexType>'
        '<sequence><any processContents="skip" maxOccurs="2"/></sequence>'
        "</complexType></element></schema>"
    )
    (problem,) = check_source(create_mission_xml()).problems
    assert (problem.severity, problem.line) == ("invalid", 10)
    assert "'AgentSection': This element is not expected" in problem.message


def test_check_command_output(cli, tmp_path):
    path = tmp_path / "farm.xml"
    path.write_text(
        create_mission_xml(create_drawing(PIG), "", VIDEO.format(64) + "<RewardForSendingCommand/>"), "utf-8"
    )
    result = json.loads(cli("check", path, "--json").stdout)
    assert (result["valid"], result["engine"]) == (True, "approximate")
    assert [problem["line"] for problem in result["problems"] + result["notes"]] == [
        SERVER_LINE,
        HANDLERS_LINE,
    ]

    path.write_text(create_mission_xml(create_drawing(draw_cuboid("sandstne", *[0] * 6))), encoding="utf-8")
    output = cli("check", "farm.xml", status=1, cwd=tmp_path).stdout
    assert f"$ blockstep check farm.xml\n{output}```" in fidelity_tables.PAGE_PATH.read_text()
    assert "Cannot read" in cli("check", tmp_path, status=2).stderr
