import tarfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.missions import create_mission_xml

from blockstep.mission_xml import messages
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.messages import ClientAgentConnection, MessageError
from blockstep.mission_xml.reader import parse_mission

REWARDS = st.dictionaries(st.integers(0, 99), st.floats(allow_nan=False, allow_infinity=False))


@pytest.mark.parametrize(("dialect", "version"), [("malmo-0.36", "0.36.0"), ("minerl", "0.37.0")])
def test_mission_init_round_trips_on_one_line(dialect, version):
    mission = parse_mission(create_mission_xml().replace("Café", "two\nlines"))
    connection = ClientAgentConnection(agent_ip_address="::1", agent_colour_map_port=7)
    init = messages.create_mission_init(mission, dialect, experiment_uid="<a&b>", connection=connection)
    request = messages.write_mission_init(replace(init, role=1, server=("host", 25565)))
    echo = messages.write_mission_init(messages.parse_mission_init(request))
    for text in (request, echo):
        assert text.startswith("<MissionInit ") and "\n" not in text
        parsed = messages.parse_mission_init(text)
        assert (parsed.experiment_uid, parsed.platform_version, parsed.connection) == (
            "<a&b>",
            version,
            connection,
        )
        assert (parsed.role, parsed.server, parsed.summary) == (1, ("host", 25565), "two\nlines")
        assert parse_mission(parsed.mission_xml) == mission


def test_legacy_mission_init_gets_defaults():
    init = messages.parse_mission_init("<MissionInit>\n<Mission><Retired/></Mission></MissionInit>")
    assert (init.platform_version, init.connection, init.summary) == ("", ClientAgentConnection(), "")


@given(REWARDS, st.text("a;<&\n "))
def test_mission_ended_round_trips(rewards, description):
    ended = MissionEnded(status="PLAYER_DIED", description=description, rewards=rewards)
    assert messages.parse_mission_ended(messages.write_mission_ended(ended)) == ended


def test_parses_mission_ended_written_by_official_binding():
    text = (
        "<MissionEnded><Status>ENDED</Status><HumanReadableStatus/>"
        '<Rewards><Value dimension="1" value="1.5e+06"/></Rewards><MissionDiagnostics framesSent="3"/>'
        "</MissionEnded>"
    )
    assert messages.parse_mission_ended(text) == MissionEnded(rewards={1: 1.5e6})


@given(REWARDS.filter(bool))
def test_rewards_round_trip(rewards):
    assert messages.parse_rewards(messages.format_rewards(rewards)) == rewards


@pytest.mark.parametrize(
    ("text", "rewards"),
    [("0:-101", {0: -101}), ("0:1,2:1.0E-4,0:3\r", {0: 3, 2: 1e-4}), ('{"Reward":-0.5}', {0: -0.5})],
)
def test_parses_client_reward_formats(text, rewards):
    assert messages.parse_rewards(text) == rewards


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *((messages.parse_rewards, text) for text in ("", "1.5", "0:1,5", "0:nan")),
        *((messages.parse_mission_ended, text) for text in ("<MissionEnded", "<MissionEnded/>", "<ping/>")),
        (messages.parse_mission_init, "<MissionInit/>"),
        (messages.parse_mission_init, "<MissionInit><Mission/><ClientRole>x</ClientRole></MissionInit>"),
    ],
)
def test_malformed_message_raises(parse, text):
    with pytest.raises(MessageError):
        parse(text)


def test_parses_mission_init_of_every_malmo_version(shared):
    versions = set()
    for path in sorted(shared.glob("recordings/*/*.tgz")):
        try:
            with tarfile.open(path) as archive:
                init_members = [
                    member for member in archive if member.name.endswith("missionInit.xml") and member.size
                ]
                texts = [archive.extractfile(member).read() for member in init_members]
        except (tarfile.TarError, EOFError):  # the empty and the truncated archives
            continue
        for init in map(messages.parse_mission_init, texts):
            assert parse_mission(init.mission_xml).about.summary == init.summary
            versions.add(init.platform_version)
    assert versions >= {"", "0.21.0", "0.31.0", "0.36.0", "0.37.0"}
