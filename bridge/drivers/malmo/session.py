"""The agent's side of one mission's connections. It forwards messages, and has no notion of steps."""

import selectors
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Self

from blockstep.bridge.drivers.framing import Channel, PeerClosedError, WireError, create_listener
from blockstep.bridge.drivers.malmo import control
from blockstep.bridge.drivers.malmo.video import VIDEO_STREAMS, VideoFrame, decode_frame
from blockstep.bridge.drivers.mission_init import create_experiment_init
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.observations import FrameProducer
from blockstep.mission_xml.messages import (
    ClientAgentConnection,
    MissionInit,
    parse_mission_init,
    write_mission_init,
)
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.syntax.document import get_local_name, parse_document
from blockstep.tasks.client import ClientError
from blockstep.utils.access import UserFilter
from blockstep.utils.socket_owners import find_listener_uid

CONTROL_PORT_FIELD = "agent_mission_control_port"
NORMAL_END_STATUSES = ("ENDED", "PLAYER_DIED")  # any other status of MissionEnded reports a failure


class SessionListener(Protocol):
    """Callbacks that run on the session's thread.

    Unless the session is closed first, the last call is `on_end` or `on_failure`.
    """

    def on_begin(self, xml: str) -> None:
        """Receive the client's echo of the MissionInit. Commands can be sent from now on."""

    def on_observation(self, text: str) -> None: ...

    def on_reward(self, text: str) -> None: ...

    def on_frame(self, producer: FrameProducer, frame: VideoFrame) -> None: ...

    def on_end(self, xml: str) -> None:
        """Receive the MissionEnded message, after every other stream has been read to its end."""

    def on_failure(self, error: ClientError) -> None: ...


class AgentHostSession:
    """The listening sockets and the command connection of one mission.

    Each mission has its own sockets, so a late message cannot be attributed to the next mission. A thread
    reads them continuously, because the game stalls while one of its writes is blocked.
    """

    def __init__(
        self,
        host: str,
        port: int,
        init: MissionInit,
        producers: Sequence[FrameProducer],
        listener: SessionListener,
        timeout: float,
    ) -> None:
        """Send `init`, with the addresses filled in, and block until the client accepts the mission."""
        self.peer = f"{host}:{port}"
        self._listener = listener
        self._timeout = timeout
        self._command_channel: Channel | None = None
        self._ended_xml: str | None = None
        self._streams: set[Channel] = set()
        receivers = self._create_receivers(producers)

        with ExitStack() as resources:
            request = resources.enter_context(control.open_control_channel(host, port, timeout))
            own_address = request.socket.getsockname()[0]
            self._client_address = request.socket.getpeername()[0]
            self._trusted_addresses = {own_address, self._client_address}
            # The chosen client may run as another user.
            self._user_filter = UserFilter(trusted_uid=find_listener_uid((self._client_address, port)))
            self._selector = resources.enter_context(selectors.DefaultSelector())
            ports: dict[str, Any] = {}
            for port_field, receiver in receivers.items():
                server = resources.enter_context(create_listener(own_address))
                self._selector.register(
                    server, selectors.EVENT_READ, partial(self._accept_stream, server, receiver)
                )
                ports[port_field] = server.getsockname()[1]
            connection = ClientAgentConnection(
                client_ip_address=self._client_address,
                client_mission_control_port=port,
                client_commands_port=init.connection.client_commands_port,
                agent_ip_address=own_address,
                **ports,
            )
            self.init = replace(init, connection=connection)
            try:
                control.check_reply(control.send_request(request, write_mission_init(self.init)), self.peer)
            except control.ClientBusyError:
                raise
            except ClientError:
                with suppress(ClientError):  # otherwise the client would stay reserved
                    channel = control.open_control_channel(host, port, timeout)
                    control.send_request(channel, control.CANCEL_REQUEST)
                raise
            self._stop_socket, stop_receiver = map(resources.enter_context, socket.socketpair())
            self._selector.register(stop_receiver, selectors.EVENT_READ)
            self._resources = resources.pop_all()
        self._thread = threading.Thread(target=self._receive_messages, name=f"malmo {self.peer}", daemon=True)
        self._thread.start()

    @classmethod
    def reserve_and_start(
        cls,
        host: str,
        port: int,
        version: str,
        mission: Mission,
        experiment_id: str,
        listener: SessionListener,
        timeout: float,
    ) -> Self:
        """Reserve the client, waiting up to `timeout` seconds while it is busy, and start `mission`."""
        init = create_experiment_init(mission, control.DIALECTS[version], experiment_id)
        producers = mission.find_all(FrameProducer)
        for producer in producers:
            if producer.width % 4:
                raise UsageError(f"Malmo needs a frame width that is a multiple of 4, got {producer.width}.")
        control.reserve_client(host, port, version, experiment_id, timeout)
        return cls(host, port, init, producers, listener, timeout)

    def send_commands(self, commands: Sequence[str]) -> None:
        """Send `commands` in a single write, so that they are likely to run in the same tick."""
        if self._command_channel is None:
            raise ClientError(f"{self.peer} accepts no commands before the mission has begun.")
        self._command_channel.send_lines(*commands)

    def close(self) -> None:
        self._stop_socket.close()
        self._thread.join(self._timeout)
        for stream in self._streams:
            stream.close()
        self._resources.close()

    def _create_receivers(self, producers: Sequence[FrameProducer]) -> dict[str, Callable[[bytes], None]]:
        listener = self._listener
        receivers: dict[str, Callable[[bytes], None]] = {
            CONTROL_PORT_FIELD: self._on_control,
            "agent_observations_port": lambda message: listener.on_observation(
                message.decode(errors="replace")
            ),
            "agent_rewards_port": lambda message: listener.on_reward(message.decode()),
        }
        for producer in producers:
            receivers[VIDEO_STREAMS[type(producer)].port_field] = partial(self._on_frame, producer)
        return receivers

    def _receive_messages(self) -> None:
        try:
            while True:
                # After the ending, poll once more without blocking, in case a stream has yet to be accepted.
                ended_xml = None if self._streams else self._ended_xml
                ready = self._selector.select(None if ended_xml is None else 0)
                if ended_xml is not None and not ready:
                    return self._listener.on_end(ended_xml)
                for key, _ in ready:
                    if key.data is None:  # `close` was called
                        return None
                    key.data()
        except ClientError as error:
            self._listener.on_failure(error)
        except Exception as error:  # an exception on this thread would otherwise be lost
            self._listener.on_failure(ClientError(f"{self.peer} sent a malformed message: {error}"))

    def _accept_stream(self, server: socket.socket, receiver: Callable[[bytes], None]) -> None:
        connection, (address, *_) = server.accept()
        if address not in self._trusted_addresses or not self._user_filter.is_allowed(connection):
            connection.close()
            return
        stream = Channel(connection, self.peer, self._timeout)
        self._streams.add(stream)
        self._selector.register(stream, selectors.EVENT_READ, partial(self._read_stream, stream, receiver))

    def _read_stream(self, stream: Channel, receiver: Callable[[bytes], None]) -> None:
        try:
            stream.fill_buffer()
        except PeerClosedError:
            self._selector.unregister(stream)
            self._streams.remove(stream)
            stream.close()
            if receiver == self._on_control and self._ended_xml is None:
                raise WireError(f"{self.peer} disconnected during a mission. See its log.") from None
        while (message := stream.pop_message()) is not None:
            receiver(message)

    def _on_frame(self, producer: FrameProducer, message: bytes) -> None:
        self._listener.on_frame(producer, decode_frame(message, producer))

    def _on_control(self, message: bytes) -> None:
        tag = get_local_name(parse_document(message))
        if tag == "MissionEnded":
            self._ended_xml = message.decode(errors="replace")
        elif tag == "MissionInit" and self._command_channel is None:
            port = parse_mission_init(message).connection.client_commands_port
            try:
                channel = Channel.connect(self._client_address, port, self._timeout)
            except WireError as error:
                raise WireError(
                    f"{error} This is Malmo's command port, which must also be reachable."
                ) from error
            self._command_channel = self._resources.enter_context(channel)
            self._listener.on_begin(message.decode(errors="replace"))
