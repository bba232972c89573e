"""The wire protocol's keys, limits and reconnection, with a trivial agent."""

import socket
import stat
import struct
from contextlib import ExitStack, closing
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from support.agent_servers import open_raw_socket, serve_agent

from blockstep.bridge.transport import protocol
from blockstep.bridge.transport import server as server_module
from blockstep.bridge.transport.addresses import is_local_address, load_key_for_address
from blockstep.bridge.transport.keys import CurveKey, generate_keys, load_key, save_keys
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.bridge.turns import AgentDisconnectedError, Decision, SessionSpec, StepBatch
from blockstep.errors import BlockstepError, UsageError
from blockstep.tasks.spec import TaskSpec
from blockstep.utils.timeouts import Timeouts

SPEC = SessionSpec(TaskSpec("any"), 2, (3,), "float32", 4)
TIMEOUT_SECONDS = 60


class CountingSession:
    """Returns the number of batches that it has received as its actions."""

    def __init__(self):
        self.batch_count = 0

    def act(self, batch):
        self.batch_count += 1
        return Decision(np.full(2, self.batch_count), np.zeros((2, 4)))

    def reflect(self):
        pass


class CountingAgent:
    def __init__(self):
        self.sessions = []

    def join(self, spec):
        self.sessions.append(CountingSession())
        return self.sessions[-1], None


def create_zero_batch():
    return StepBatch(*protocol.create_step_buffer(SPEC).arrays)


def open_remote_agent(address, **options):
    return closing(RemoteAgent(address, TIMEOUT_SECONDS, **options))


def test_step_batch_has_the_documented_byte_layout():
    batch = StepBatch(
        observations=[[1.5]],
        rewards=[2.5],
        first=[True],
        terminated=[False],
        truncated=[True],
        success=[False],
        score=[3.5],
        action_mask=[[False, True]],
        state=[-1],
    )
    buffer = protocol.create_step_buffer(replace(SPEC, num_envs=1, observation_shape=(1,), actions=2))
    expected = struct.pack("<8xQ f4x d ?7x ?7x ?7x ?7x d 2?6x q", 7, 1.5, 2.5, 1, 0, 1, 0, 3.5, 0, 1, -1)
    assert bytes(buffer.pack_arrays(7, batch)) == expected


def test_handshake_requires_matching_keys_on_both_sides():
    keys = generate_keys()
    other_keys = generate_keys()
    wrong_secret_key = CurveKey(other_keys.bridge.secret, peer=keys.bridge.peer)
    wrong_peer_key = CurveKey(keys.bridge.secret, peer=other_keys.bridge.peer)
    agent = CountingAgent()
    with serve_agent(agent, key=keys.server) as address:
        for key in (None, other_keys.bridge, wrong_secret_key, wrong_peer_key):
            with open_remote_agent(address, key=key) as remote, pytest.raises(UsageError, match="handshake"):
                remote.join(SPEC)
        assert not agent.sessions
        with open_remote_agent(address, key=keys.bridge) as remote:
            assert remote.join(SPEC)[0].act(create_zero_batch()).actions.tolist() == [1, 1]
    with (
        serve_agent(agent) as keyless_address,
        open_remote_agent(keyless_address, key=keys.bridge) as remote,
        pytest.raises(UsageError, match="handshake"),
    ):
        remote.join(SPEC)


def test_key_files_are_private_validated_and_never_overwritten(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with pytest.raises(UsageError, match="blockstep keys"):
        load_key_for_address("tcp://node:1", None, "bridge")
    cli("keys")
    directory = tmp_path / "blockstep/keys"
    assert {stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()} == {0o600}
    bridge_key = load_key_for_address("tcp://node:1", None, "bridge")
    assert load_key(directory, "server").peer == bridge_key.public
    assert bridge_key.secret not in repr(bridge_key)
    assert load_key_for_address("tcp://localhost:1", None, "bridge") is None
    with pytest.raises(UsageError, match="already contains keys"):
        save_keys(generate_keys(), directory)

    path = directory / "bridge.key"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))  # a BOM, and CRLF
    assert load_key(directory, "bridge") == bridge_key
    for content in (b"", b"[]", b"\xff", path.read_bytes().replace(bridge_key.peer.encode(), b"short")):
        path.write_bytes(content)
        with pytest.raises(UsageError, match="is not a key"):
            load_key(directory, "bridge")
    path.chmod(0o644)
    with pytest.raises(UsageError, match="chmod 600"):
        load_key(directory, "bridge")


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "node", "127.0.0.1.node", "128.0.0.1", "0"])
def test_only_loopback_addresses_are_local(host):
    assert not is_local_address(f"tcp://{host}:1")


@pytest.mark.parametrize(
    "address", ["5555", "udp://x:1", "ipc://@open", "tcp://127.0.0.1:1;node:2", "tcp://:1"]
)
def test_malformed_address_is_rejected(address):
    with pytest.raises(UsageError):
        is_local_address(address)


@pytest.mark.parametrize(
    ("field", "invalid_bytes"),
    [
        ("observations", struct.pack("<f", np.nan)),
        ("rewards", struct.pack("<d", 1e300)),
        ("score", struct.pack("<d", -np.inf)),
        ("terminated", b"\2"),
        ("action_mask", b"\xff"),
    ],
)
def test_batch_with_invalid_values_never_reaches_the_agent(field, invalid_bytes):
    buffer = protocol.create_step_buffer(SPEC)
    message = buffer.pack_arrays(1, create_zero_batch())
    field_bytes = getattr(StepBatch(*buffer.arrays), field).reshape(-1).view(np.uint8)
    field_bytes[-len(invalid_bytes) :] = list(invalid_bytes)
    agent = CountingAgent()
    with (
        serve_agent(agent) as address,
        open_raw_socket(address) as send_request,
        open_remote_agent(address) as remote,
    ):
        session, _ = remote.join(SPEC)
        send_request(protocol.encode_hello(SPEC))
        assert "contains a NaN" in msgpack.unpackb(send_request(message))["reason"]
        assert session.act(create_zero_batch())
    assert [session.batch_count for session in agent.sessions] == [1, 0]


def test_messages_and_sessions_over_the_limits_are_refused(monkeypatch):
    monkeypatch.setattr(server_module, "MAX_SESSIONS", 1)
    with (
        serve_agent(CountingAgent()) as address,
        open_raw_socket(address) as send_request,
        open_raw_socket(address) as send_other_request,
    ):
        for message, reason in (
            (protocol.encode_hello(replace(SPEC, observation_shape=(1,) * 9)), "8 dimensions"),
            (protocol.encode_hello(replace(SPEC, observation_shape=(2**30,))), "1024 MiB"),
            (protocol.encode_hello(replace(SPEC, task=TaskSpec(7))), "task is damaged"),
            (protocol.encode_control("hello", task=[[]] * 100), "not in blockstep's protocol"),
            (protocol.encode_control("pulse", bridge=-1), "bridge index"),
            (protocol.encode_control("welcome"), "may send hello"),
            (msgpack.packb({"version": 2, "kind": "hello"}), "version 2"),
        ):
            assert reason in msgpack.unpackb(send_request(message))["reason"]
        assert msgpack.unpackb(send_request(protocol.encode_hello(SPEC)))["kind"] == "welcome"
        assert "is full" in msgpack.unpackb(send_other_request(protocol.encode_hello(SPEC)))["reason"]


def test_oversized_frame_header_closes_its_connection(tmp_path):
    """The test writes ZeroMQ's wire format (ZMTP) itself, because a ZeroMQ socket needs the whole message."""
    greeting = b"\xff" + bytes(8) + b"\x7f\3\0NULL".ljust(55, b"\0")
    ready_command = b"\5READY\x0bSocket-Type\0\0\0\6DEALER"
    long_frame_header = struct.Struct(">BQ")
    hello = protocol.encode_hello(SPEC)
    with (
        serve_agent(CountingAgent(), f"ipc://{tmp_path}/a") as address,
        socket.socket(socket.AF_UNIX) as peer,
    ):
        peer.settimeout(TIMEOUT_SECONDS)
        peer.connect(str(tmp_path / "a"))
        for message, expected_reply in (
            (greeting + bytes([4, len(ready_command)]) + ready_command, b"READY"),
            (long_frame_header.pack(2, len(hello)) + hello, b"welcome"),
        ):
            peer.sendall(message)
            while expected_reply not in (received := peer.recv(4096)):
                assert received
        peer.sendall(long_frame_header.pack(2, protocol.MAX_MESSAGE_BYTES + 1))
        while peer.recv(4096):
            pass
        with open_remote_agent(address) as remote:
            assert remote.join(SPEC)[0].act(create_zero_batch())


def test_bridge_rejoins_a_restarted_server_without_resending_old_batches(tmp_path):
    address = f"ipc://{tmp_path}/agent"
    second_agent = CountingAgent()
    with ExitStack() as stack:
        remote = stack.enter_context(open_remote_agent(address, timeouts=Timeouts(reconnect_seconds=60)))
        with serve_agent(CountingAgent(), address, may_restart=lambda: True):
            session, _ = remote.join(SPEC)
            session.act(create_zero_batch())
        with pytest.raises(AgentDisconnectedError):
            session.act(create_zero_batch())

        def restart_server_once():
            remote.on_poll = lambda: None
            stack.enter_context(serve_agent(second_agent, address))

        remote.on_poll = restart_server_once
        session, _ = remote.join(SPEC)
        assert session.act(create_zero_batch()).actions.tolist() == [1, 1]
    assert [session.batch_count for session in second_agent.sessions] == [1]


def test_rejoining_times_out_if_the_server_does_not_restart(tmp_path):
    address = f"ipc://{tmp_path}/agent"
    with open_remote_agent(address, timeouts=Timeouts(reconnect_seconds=0.2)) as remote:
        with serve_agent(CountingAgent(), address):
            remote.join(SPEC)
        with pytest.raises(BlockstepError, match=r"Timed out after 0\.2 s"):
            remote.join(SPEC)
