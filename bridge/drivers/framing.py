"""Malmo's two TCP framings: text lines, and binary messages with a big-endian 32-bit length prefix."""

import re
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from blockstep.tasks.client import ClientError
from blockstep.utils.access import EXPOSE_HINT, explain_refusal
from blockstep.utils.backoff import Backoff

MAX_MESSAGE_BYTES = 64 * 2**20  # twice the size of a 4K frame with depth
INITIAL_RETRY_DELAY_SECONDS = 0.001
MAX_RETRY_DELAY_SECONDS = 0.5
_LENGTH_PREFIX = struct.Struct(">I")
_LINE_END = re.compile(b"\n")
_INITIAL_BUFFER_BYTES = 2**16


class WireError(ClientError):
    """A connection failed. The message names the peer."""


class PeerClosedError(WireError):
    """The peer closed or reset the connection."""


class AccessDeniedError(PeerClosedError):
    """Another user's listener closed the connection without a reply."""


class WireTimeoutError(WireError):
    """The peer did not send or accept a message within the timeout."""


def encode_messages(*messages: bytes) -> bytes:
    """Return `messages` concatenated, each with its length prefix."""
    return b"".join(part for message in messages for part in (_LENGTH_PREFIX.pack(len(message)), message))


def iter_attempts(timeout: float) -> Iterator[None]:
    """Yield immediately, and then with exponential backoff for up to `timeout` seconds.

    The drivers poll with this because a busy client sends no notification when it becomes free.
    """
    deadline = time.monotonic() + timeout
    backoff = Backoff(INITIAL_RETRY_DELAY_SECONDS, MAX_RETRY_DELAY_SECONDS)
    yield
    while time.monotonic() + (delay := backoff.get_next_delay()) <= deadline:
        time.sleep(delay)
        yield


def create_listener(host: str, port: int = 0) -> socket.socket:
    """Return a listening socket on the interface `host`. Raise OSError if `port` is in use."""
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


class Channel:
    """A buffered TCP connection that sends and receives lines and length-prefixed messages.

    `timeout` is in seconds and applies to a whole message, however slowly its bytes arrive. The `read_*`
    methods block. With a selector, call `fill_buffer` when the channel is readable, and then a `pop_*` method
    until it returns None.
    """

    def __init__(
        self, connection: socket.socket, peer: str, timeout: float, max_message_bytes: int = MAX_MESSAGE_BYTES
    ) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.peer = peer
        self.timeout = timeout
        self.max_message_bytes = max_message_bytes
        # The buffer is reused, because allocating memory costs more than a read.
        self._buffer = memoryview(bytearray(_INITIAL_BUFFER_BYTES))
        self._start = self._end = 0  # the range of `_buffer` that has been received but not popped
        self._scanned_count = 0  # the number of bytes after `_start` that are known to contain no newline
        # The peer's address, from `connect` until the first byte arrives.
        self._unanswered_address: tuple[Any, ...] | None = None

    @classmethod
    def connect(
        cls, host: str, port: int, timeout: float, max_message_bytes: int = MAX_MESSAGE_BYTES
    ) -> Self:
        try:
            channel = cls(
                socket.create_connection((host, port), timeout), f"{host}:{port}", timeout, max_message_bytes
            )
        except (OSError, UnicodeError) as error:
            raise WireError(f"Cannot connect to {host}:{port}: {_describe_error(error)}.") from error
        with suppress(OSError):  # already reset, which the first read or write reports
            channel._unanswered_address = channel.socket.getpeername()
        return channel

    def send_messages(self, *messages: bytes) -> None:
        self.send(encode_messages(*messages))

    def send_lines(self, *lines: str) -> None:
        self.send("".join(f"{line}\n" for line in lines).encode())

    def send(self, data: bytes) -> None:
        try:
            self._set_socket_timeout(self.timeout)
            self.socket.sendall(data)
        except OSError as error:
            raise self._convert_os_error(error) from error

    def read_message(self, timeout: float | None = None) -> bytes:
        deadline = None
        while (message := self.pop_message()) is None:
            deadline = self._fill_before_deadline(deadline, timeout)
        return message

    def read_line(self, timeout: float | None = None) -> str:
        deadline = None
        while (line := self.pop_line()) is None:
            deadline = self._fill_before_deadline(deadline, timeout)
        return line

    def fill_buffer(self, timeout: float | None = None) -> None:
        """Block until at least one more byte has been received."""
        self._compact_buffer()
        try:
            self._set_socket_timeout(self.timeout if timeout is None else timeout)
            byte_count = self.socket.recv_into(self._buffer[self._end :])
        except OSError as error:
            raise self._convert_os_error(error) from error
        if not byte_count:
            raise self._create_closed_error(f"{self.peer} closed the connection.")
        self._unanswered_address = None
        self._end += byte_count

    def pop_message(self) -> bytes | None:
        """Remove and return the next message, or None if it has not been received completely."""
        start = self._start + _LENGTH_PREFIX.size
        if self._end < start:
            return None
        (length,) = _LENGTH_PREFIX.unpack_from(self._buffer, self._start)
        if length > self.max_message_bytes:
            raise self._create_size_error(length)
        if self._end < start + length:
            return None
        self._start = start + length
        return self._buffer[start : self._start].tobytes()

    def pop_line(self) -> str | None:
        """Remove and return the next line without its terminator, or None if it is incomplete."""
        unread = self._buffer[self._start : self._end]
        line_end = _LINE_END.search(unread, self._scanned_count)
        self._scanned_count = line_end.start() if line_end else len(unread)
        if self._scanned_count > self.max_message_bytes:
            raise self._create_size_error(self._scanned_count)
        if not line_end:
            return None
        self._start += line_end.end()
        self._scanned_count = 0
        return str(unread[: line_end.start()], errors="replace").removesuffix("\r")

    def close_gracefully(self, timeout: float) -> None:
        """Close after waiting up to `timeout` seconds for the peer to read everything and close its end."""
        with self, suppress(OSError, WireError):
            self.socket.shutdown(socket.SHUT_WR)
            self.fill_buffer(timeout)

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _compact_buffer(self) -> None:
        """Move the unread bytes to the start of the buffer, and double its size if they fill it."""
        if self._start or self._end == len(self._buffer):
            unread = self._buffer[self._start : self._end]
            if len(unread) == len(self._buffer):
                self._buffer = memoryview(bytearray(2 * len(unread)))
            self._buffer[: len(unread)] = unread
            self._start, self._end = 0, len(unread)

    def _fill_before_deadline(self, deadline: float | None, timeout: float | None) -> float:
        """Receive more bytes and return the deadline, which is set from `timeout` if it is None."""
        now = time.monotonic()
        if deadline is None:
            self.fill_buffer(timeout)
            return now + (self.timeout if timeout is None else timeout)
        if now >= deadline:
            raise self._convert_os_error(TimeoutError())
        self.fill_buffer(deadline - now)
        return deadline

    def _set_socket_timeout(self, timeout: float) -> None:
        if self.socket.gettimeout() != timeout:  # setting it is a system call
            self.socket.settimeout(timeout)

    def _create_size_error(self, size: int) -> WireError:
        return WireError(
            f"{self.peer} sent a message of {size:,} bytes; the limit is {self.max_message_bytes:,}."
        )

    def _convert_os_error(self, error: OSError) -> WireError:
        if isinstance(error, TimeoutError | BlockingIOError):
            return WireTimeoutError(f"The connection with {self.peer} timed out.")
        return self._create_closed_error(
            f"The connection with {self.peer} was lost: {_describe_error(error)}."
        )

    def _create_closed_error(self, message: str) -> PeerClosedError:
        if self._unanswered_address and (cause := explain_refusal(self._unanswered_address, EXPOSE_HINT)):
            return AccessDeniedError(f"{self.peer} refused the connection. {cause}")
        return PeerClosedError(message)


def _describe_error(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).lower()
