"""Malmo's protocol messages: MissionInit, MissionEnded and rewards. Parsing them needs no typed model."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lxml import etree

from blockstep.errors import BlockstepError
from blockstep.mission_xml.dialects import NAMESPACE, Dialect
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.problems import MissionError, quote_text
from blockstep.mission_xml.syntax.document import (
    Node,
    escape_xml,
    format_decimal,
    get_local_name,
    parse_document,
)

if TYPE_CHECKING:
    from blockstep.mission_xml.model import Mission

_ROOT_ATTRIBUTES = f'xmlns="{NAMESPACE}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
_LEGACY_REWARD = re.compile(r'\s*\{\s*"Reward"\s*:(.*)\}\s*')  # builds before Malmo 0.17


class MessageError(BlockstepError, ValueError):
    """A message from a peer or in a recording is malformed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ClientAgentConnection:
    """The addresses in a MissionInit. A port of 0 is unassigned or unused."""

    client_ip_address: str = "127.0.0.1"
    client_mission_control_port: int = 0
    client_commands_port: int = 0
    agent_ip_address: str = "127.0.0.1"
    agent_mission_control_port: int = 0
    agent_video_port: int = 0
    agent_depth_port: int = 0
    agent_luminance_port: int = 0
    agent_observations_port: int = 0
    agent_rewards_port: int = 0
    agent_colour_map_port: int = 0


# The XML tag of each field, in the order that the schema requires.
_CONNECTION_TAGS = {
    "client_ip_address": "ClientIPAddress",
    "client_mission_control_port": "ClientMissionControlPort",
    "client_commands_port": "ClientCommandsPort",
    "agent_ip_address": "AgentIPAddress",
    "agent_mission_control_port": "AgentMissionControlPort",
    "agent_video_port": "AgentVideoPort",
    "agent_depth_port": "AgentDepthPort",
    "agent_luminance_port": "AgentLuminancePort",
    "agent_observations_port": "AgentObservationsPort",
    "agent_rewards_port": "AgentRewardsPort",
    "agent_colour_map_port": "AgentColourMapPort",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class MissionInit:
    """The content of Malmo's MissionInit message."""

    mission_xml: str  # the Mission element on one line, for `reader.parse_mission`
    experiment_uid: str = ""
    role: int = 0
    platform_version: str = "0.37.0"  # empty in the oldest recordings
    server: tuple[str, int] | None = None  # the Minecraft server that roles above 0 connect to
    connection: ClientAgentConnection = ClientAgentConnection()

    @property
    def summary(self) -> str:
        return _find_text(parse_document(self.mission_xml), "About/Summary")


def create_mission_init(
    mission: "Mission",
    dialect: Dialect = "malmo",
    *,
    experiment_uid: str = "",
    connection: ClientAgentConnection | None = None,
) -> MissionInit:
    """Return the request that starts `mission`. Raise `MissionError` if `dialect` cannot express it."""
    from blockstep.mission_xml.writer import write_mission

    return MissionInit(
        mission_xml=write_mission(mission, dialect, one_line=True),
        experiment_uid=experiment_uid,
        platform_version="0.36.0" if dialect == "malmo-0.36" else "0.37.0",
        connection=connection or ClientAgentConnection(),
    )


def write_mission_init(init: MissionInit) -> str:
    """Serialize `init` as one line that starts with `<MissionInit`, as MalmoEnv and MineRL require."""
    server = ""
    if init.server:
        server = (
            f'<MinecraftServerConnection address="{escape_xml(init.server[0])}" port="{init.server[1]}"/>'
        )
    connection = "".join(
        f"<{tag}>{escape_xml(str(getattr(init.connection, name)))}</{tag}>"
        for name, tag in _CONNECTION_TAGS.items()
    )
    return (
        f'<MissionInit {_ROOT_ATTRIBUTES} SchemaVersion="" '
        f'PlatformVersion="{escape_xml(init.platform_version)}">'
        f"{init.mission_xml}<ExperimentUID>{escape_xml(init.experiment_uid)}</ExperimentUID>{server}"
        f"<ClientRole>{init.role}</ClientRole><ClientAgentConnection>{connection}</ClientAgentConnection>"
        "</MissionInit>"
    )


def parse_mission_init(source: bytes | str) -> MissionInit:
    """Parse a MissionInit of any Malmo version. Missing fields get defaults; the mission is not validated."""
    root = _parse_root(source, "MissionInit")
    mission = root.find("{*}Mission")
    if mission is None:
        raise MessageError("The MissionInit contains no Mission element.")
    connection: dict[str, Any] = {
        name: _parse_integer(text) if name.endswith("_port") else text
        for name, tag in _CONNECTION_TAGS.items()
        if (text := _find_text(root, f"ClientAgentConnection/{tag}").strip())
    }
    server = None
    if (server_node := root.find("{*}MinecraftServerConnection")) is not None:
        server = server_node.get("address", ""), _parse_integer(server_node.get("port", "0"))
    return MissionInit(
        mission_xml=etree.tostring(mission, encoding="unicode", with_tail=False).replace("\n", "&#10;"),
        experiment_uid=_find_text(root, "ExperimentUID"),
        role=_parse_integer(_find_text(root, "ClientRole") or "0"),
        platform_version=root.get("PlatformVersion", ""),
        server=server,
        connection=ClientAgentConnection(**connection),
    )


def write_mission_ended(ended: MissionEnded, frames_sent: Mapping[str, int] | None = None) -> str:
    """Serialize `ended`. `frames_sent` maps a frame type, such as VIDEO, to a frame count."""
    values = "".join(
        f'<Value dimension="{dimension}" value="{format_decimal(value)}"/>'
        for dimension, value in sorted(ended.rewards.items())
    )
    videos = "".join(
        f'<VideoData frameType="{escape_xml(frame_type)}" framesSent="{count}" averageFpsSent="0"/>'
        for frame_type, count in (frames_sent or {}).items()
    )
    return (
        f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?><MissionEnded xmlns="{NAMESPACE}">'
        f"<Status>{escape_xml(ended.status)}</Status>"
        f"<HumanReadableStatus>{escape_xml(ended.description)}</HumanReadableStatus>"
        f"{values and f'<Reward>{values}</Reward>'}<MissionDiagnostics>{videos}</MissionDiagnostics>"
        "</MissionEnded>"
    )


def parse_mission_ended(source: bytes | str) -> MissionEnded:
    """Parse the mod's message, or the variant with `Rewards` that the official binding records."""
    root = _parse_root(source, "MissionEnded")
    if not (status := _find_text(root, "Status").strip()):
        raise MessageError("The MissionEnded has no Status.")
    return MissionEnded(
        status=status,
        description=_find_text(root, "HumanReadableStatus"),
        rewards=dict(
            _parse_reward(value.get("dimension", ""), value.get("value", ""))
            for value in root.iterfind("*/{*}Value")
        ),
    )


def format_rewards(rewards: Mapping[int, float]) -> str:
    """Format `rewards` at full precision, as in `0:-1.0,2:0.5`."""
    return ",".join(f"{dimension}:{float(value)!r}" for dimension, value in sorted(rewards.items()))


def parse_rewards(text: str) -> dict[int, float]:
    """Parse `0:-1.0,2:0.5` or the legacy `{"Reward":-1.0}`. A repeated dimension keeps its last value."""
    if legacy := _LEGACY_REWARD.fullmatch(text):
        return dict([_parse_reward("0", legacy[1])])
    return dict(_parse_reward(*pair.partition(":")[::2]) for pair in text.split(","))


def _parse_reward(dimension: str, value: str) -> tuple[int, float]:
    try:
        if math.isfinite(number := float(value)):
            return int(dimension), number
    except ValueError:
        pass
    raise MessageError(f"{quote_text(f'{dimension}:{value}')} is not a reward of the form dimension:value.")


def _parse_root(source: bytes | str, tag: str) -> Node:
    try:
        root = parse_document(source)
    except MissionError as error:
        raise MessageError(f"The {tag} cannot be parsed: {error}") from None
    if get_local_name(root) != tag:
        raise MessageError(f"Expected a {tag}, but found {quote_text(get_local_name(root))}.")
    return root


def _find_text(root: Node, path: str) -> str:
    return root.findtext("/".join("{*}" + tag for tag in path.split("/")), "")


def _parse_integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise MessageError(f"Expected an integer in the MissionInit, got {quote_text(text)}.") from None
