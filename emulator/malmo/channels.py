"""The game's side of a mission's sockets: the outgoing streams and the command port."""

import selectors
import socket
import time

from blockstep.bridge.drivers.framing import Channel, WireError, create_listener
from blockstep.emulator.faults import DelayQueue
from blockstep.errors import BlockstepError
from blockstep.utils.access import UserFilter

SEND_TIMEOUT_SECONDS = 30  # how long the mod waits for an agent that does not read
CLOSE_TIMEOUT_SECONDS = 0.5  # for the agent to read the remaining messages
MAX_COMMAND_BYTES = 2**16
MAX_COMMAND_CONNECTIONS = 16


class OutputStream:
    """A connection to the agent on which messages pass through `queue` before they are sent."""

    def __init__(self, channel: Channel, queue: DelayQueue[bytes]) -> None:
        self.queue = queue
        self._channel = channel

    @property
    def is_delayed(self) -> bool:
        return self.queue.max_delay_ticks > 0

    def send_due(self, tick: int) -> None:
        if messages := self.queue.pop_due(tick):
            self._channel.send_messages(*messages)

    def flush_and_close(self) -> None:
        if messages := self.queue.pop_all():
            self._channel.send_messages(*messages)
        # Wait for the agent, because the official binding discards whatever it reads after the ending.
        self._channel.close_gracefully(CLOSE_TIMEOUT_SECONDS)


class CommandListener:
    """The command port. Each mission has its own, so no command can carry over to the next mission."""

    def __init__(self, own_address: str, port: int, agent_address: str, agent_uid: int | None) -> None:
        try:
            self._server = create_listener(own_address, port)
        except (OSError, OverflowError) as error:
            raise BlockstepError(f"Cannot listen for commands on port {port}. Request port 0.") from error
        self.port: int = self._server.getsockname()[1]
        self._agent_address = agent_address
        self._user_filter = UserFilter(trusted_uid=agent_uid)
        self._channels: set[Channel] = set()
        # Unlike epoll, select does not round a timeout up to a whole millisecond.
        self._selector = selectors.SelectSelector()
        self._selector.register(self._server, selectors.EVENT_READ)

    def receive_commands(self, deadline: float) -> list[str]:
        """Block until the monotonic time `deadline`, and return the commands that have arrived."""
        commands: list[str] = []
        while True:
            for key, _ in self._selector.select(deadline - time.monotonic()):
                if isinstance(key.fileobj, Channel):
                    self._read_commands(key.fileobj, commands)
                else:
                    self._accept_connection(self._server)
            if time.monotonic() >= deadline:
                return commands

    def close(self) -> None:
        self._selector.close()
        self._server.close()
        for channel in self._channels:
            channel.close()

    def _accept_connection(self, server: socket.socket) -> None:
        connection, (address, *_) = server.accept()
        is_allowed = address == self._agent_address and self._user_filter.is_allowed(connection)
        if not is_allowed or len(self._channels) >= MAX_COMMAND_CONNECTIONS:
            connection.close()
            return
        channel = Channel(connection, address, SEND_TIMEOUT_SECONDS, MAX_COMMAND_BYTES)
        self._channels.add(channel)
        self._selector.register(channel, selectors.EVENT_READ)

    def _read_commands(self, channel: Channel, commands: list[str]) -> None:
        try:
            channel.fill_buffer()
            commands.extend(iter(channel.pop_line, None))
        except WireError:
            self._selector.unregister(channel)
            self._channels.remove(channel)
            channel.close()
