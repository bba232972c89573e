"""Line and length-prefixed framing over real loopback sockets."""

import socket
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blockstep.bridge.drivers.framing import (
    Channel,
    PeerClosedError,
    WireError,
    WireTimeoutError,
    create_listener,
    encode_messages,
)


def create_channel_pair(**options):
    with create_listener("127.0.0.1") as server:
        sender = Channel.connect(*server.getsockname(), timeout=30)
        return sender, Channel(server.accept()[0], "the peer", **{"timeout": 30} | options)


@given(st.lists(st.binary(max_size=40), max_size=8), st.integers(1, 30))
def test_messages_survive_any_stream_fragmentation(messages, chunk_size):
    sender, receiver = create_channel_pair()
    data = encode_messages(*messages)
    received = []
    with sender, receiver:
        for start in range(0, len(data), chunk_size):
            sender.send(data[start : start + chunk_size])
            receiver.fill_buffer()
            received += iter(receiver.pop_message, None)
        received += [receiver.read_message() for _ in messages[len(received) :]]
    assert received == messages


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n")), max_size=8))
def test_lines_round_trip(lines):
    sender, receiver = create_channel_pair()
    with sender, receiver:
        sender.send_lines(*lines)
        sender.send(b"crlf\r\n")
        assert [receiver.read_line() for _ in range(len(lines) + 1)] == [*lines, "crlf"]


@given(st.lists(st.integers(0, 300_000), min_size=1, max_size=5))
def test_lines_and_messages_of_any_size_share_a_stream(sizes):
    messages = [(b"%d," % index * size)[:size] for index, size in enumerate(sizes)]
    sender, receiver = create_channel_pair()
    data = b"".join(encode_messages(message) + message + b"\n" for message in messages)
    with sender, receiver:
        threading.Thread(target=sender.send, args=(data,)).start()
        for message in messages:
            assert receiver.read_message() == receiver.read_line().encode() == message


@pytest.mark.parametrize(
    ("data", "method_name"), [(b"\xff\xff\xff\xff", "read_message"), (b"x" * 101, "read_line")]
)
def test_oversized_message_is_rejected_before_it_is_complete(data, method_name):
    sender, receiver = create_channel_pair(max_message_bytes=100)
    with sender, receiver, pytest.raises(WireError, match="the limit is 100"):
        sender.send(data)
        getattr(receiver, method_name)()


def test_truncated_message_raises():
    sender, receiver = create_channel_pair()
    with sender:
        sender.send(encode_messages(b"complete", b"truncated")[:-3])
    with receiver:
        assert receiver.read_message() == b"complete"
        with pytest.raises(PeerClosedError, match="the peer closed"):
            receiver.read_message()


def test_timeout_applies_to_the_whole_message():
    sender, receiver = create_channel_pair(timeout=0.1)
    stop_event = threading.Event()

    def send_slowly():
        while not stop_event.wait(0.01):
            sender.send(b"x")

    thread = threading.Thread(target=send_slowly)
    with sender, receiver:
        thread.start()
        with pytest.raises(WireTimeoutError):
            receiver.read_line()
        stop_event.set()
        thread.join()


def test_connection_error_names_the_address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host, port = unused.getsockname()
        with pytest.raises(WireError, match=f"Cannot connect to {host}:{port}: connection refused"):
            Channel.connect(host, port, 30)
