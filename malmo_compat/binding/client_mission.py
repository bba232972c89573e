"""A script's mission on a Malmo client, which runs in real time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from blockstep.bridge.drivers.malmo import control
from blockstep.bridge.drivers.malmo.session import AgentHostSession
from blockstep.malmo_compat.binding.enums import MissionErrorCode, MissionException
from blockstep.malmo_compat.binding.message_buffer import MessageBuffer
from blockstep.malmo_compat.binding.mission_spec import MissionSpec, get_frame_producers
from blockstep.malmo_compat.binding.values import ClientInfo
from blockstep.mission_xml.messages import ClientAgentConnection, MissionInit
from blockstep.tasks.client import ClientError

BUSY_TIMEOUT_SECONDS = 2  # the mod stays busy for a few ticks after a mission
REPLY_TIMEOUT_SECONDS = 60


class ClientMission:
    """A `RunningMission` on a client.

    Role 0 reserves a client for every agent. Each later role joins the game that role 0 starts.
    """

    next_event_ns = None  # a client's messages arrive at unpredictable times

    def __init__(
        self, init: MissionInit, spec: MissionSpec, clients: Sequence[ClientInfo], buffer: MessageBuffer
    ) -> None:
        if init.role:
            init = replace(init, server=_find_server(clients, init.experiment_uid))
        else:
            clients = _reserve_clients(clients, spec.getNumberOfAgents(), init.experiment_uid)
        producers = get_frame_producers(spec, init.role)
        first_index = init.role % len(clients)
        errors = []
        for client in (*clients[first_index:], *clients[:first_index]):
            try:
                connection = ClientAgentConnection(client_commands_port=client.command_port)
                request = replace(init, platform_version=_probe_version(client), connection=connection)
                address = client.ip_address, client.control_port
                self._session = AgentHostSession(*address, request, producers, buffer, REPLY_TIMEOUT_SECONDS)
            except ClientError as error:
                errors.append(str(error))
            else:
                self.init = self._session.init
                return
        raise MissionException(" ".join(errors))

    def catch_up(self) -> None:
        """Do nothing: the session's thread delivers messages as they arrive."""

    def send_command(self, line: str) -> None:
        self._session.send_commands([line])

    def close(self) -> None:
        self._session.close()


def kill_client(client: ClientInfo) -> bool:
    """Ask `client` to exit, and return whether it agreed."""
    try:
        reply = _send_request(client, control.KILL_CLIENT)
    except ClientError:
        return False
    if reply == control.BUSY:
        raise MissionException(
            "The client is running a mission. Kill it after the mission ends.",
            MissionErrorCode.MISSION_CAN_NOT_KILL_BUSY_CLIENT,
        )
    if reply == control.NOT_KILLABLE:
        raise MissionException(
            "The client cannot be killed. Launch it with -replaceable.",
            MissionErrorCode.MISSION_CAN_NOT_KILL_IRREPLACEABLE_CLIENT,
        )
    return reply == control.OK


def _reserve_clients(clients: Sequence[ClientInfo], agent_count: int, experiment_id: str) -> list[ClientInfo]:
    """Reserve `agent_count` of `clients`. Busy clients are waited for only if too few are idle."""
    reserved: list[ClientInfo] = []
    errors: dict[ClientInfo, str] = {}
    for timeout in (0, BUSY_TIMEOUT_SECONDS):
        for client in [candidate for candidate in clients if candidate not in reserved]:
            try:
                control.reserve_client(
                    client.ip_address, client.control_port, _probe_version(client), experiment_id, timeout
                )
            except ClientError as error:
                errors[client] = str(error)
                continue
            reserved.append(client)
            errors.pop(client, None)
            if len(reserved) == agent_count:
                return reserved
    for client in reserved:
        with suppress(ClientError):
            _send_request(client, control.CANCEL_REQUEST)
    if len(clients) < agent_count:
        raise MissionException(f"The mission has {agent_count} agents. Pass one --client for each.")
    raise MissionException(" ".join(errors.values()))


def _find_server(clients: Sequence[ClientInfo], experiment_id: str) -> tuple[str, int]:
    """Return the address of the Minecraft server that role 0 started for `experiment_id`."""
    replies = []
    for client in clients:
        with suppress(ClientError):
            replies.append(_send_request(client, control.FIND_SERVER + experiment_id))
    for reply in replies:
        host, _, port = reply.removeprefix(control.SERVER_FOUND).rpartition(":")
        if reply.startswith(control.SERVER_FOUND) and port.isdecimal():
            return host, int(port)
    if control.SERVER_STARTING in replies:
        raise MissionException(
            "The game of role 0 is still starting. Wait, and try again.",
            MissionErrorCode.MISSION_SERVER_WARMING_UP,
        )
    raise MissionException(
        "No client is running this experiment's game. Start role 0 first.",
        MissionErrorCode.MISSION_SERVER_NOT_FOUND,
    )


def _probe_version(client: ClientInfo) -> str:
    return control.probe_supported_version(
        client.ip_address, client.control_port, control.PROBE_TIMEOUT_SECONDS
    )


def _send_request(client: ClientInfo, line: str) -> str:
    return control.send_request(
        control.open_control_channel(client.ip_address, client.control_port, control.PROBE_TIMEOUT_SECONDS),
        line,
    )
