"""Tests that `serve`, `train --bind` and the relay reject other users, and that `train` forks safely."""

import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from unittest.mock import Mock

import msgpack
import pytest
from support.agent_servers import open_raw_socket, serve_agent
from support.launcher.fake_install import require_namespaces
from support.other_user import (
    OTHER_UID,
    TIMEOUT_SECONDS,
    read_as_other_user,
    requires_root,
    run_as_other_user,
)

from blockstep.bridge.drivers.framing import Channel
from blockstep.bridge.loop import create_session_spec
from blockstep.bridge.transport import protocol
from blockstep.bridge.transport.keys import generate_keys
from blockstep.bridge.turns import SessionSpec
from blockstep.launch.clients.network.namespace import PrivateNetwork
from blockstep.launch.clients.network.ports import open_connection, open_listener
from blockstep.launch.clients.network.relay import Relay
from blockstep.tasks.registry import find_task
from blockstep.tasks.spec import TaskSpec

SESSION_SPEC = SessionSpec(TaskSpec("any"), 1, (3,), "float32", 4)
# What a DEALER socket sends first: the ZMTP greeting, and its READY command.
HANDSHAKE = (
    b"\xff" + bytes(8) + b"\x7f\3\0NULL".ljust(55, b"\0") + b"\4\x1c\5READY\x0bSocket-Type\0\0\0\6DEALER"
)
REMOTE_AGENT_IMPORTS = """
import asyncio, zmq.utils.monitor
from blockstep.bridge.transport.keys import CurveKey
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.bridge.turns import SessionSpec
from blockstep.errors import BlockstepError
from blockstep.tasks.spec import TaskSpec
"""
JOIN_SCRIPT = """
for address, key in {targets!r}:
    agent = RemoteAgent(address, 60 if address.startswith("tcp") else 0.1, key=key and CurveKey(*key))
    try:
        agent.join(SessionSpec(TaskSpec("any"), 1, (3,), "float32", 4))
        print("joined")
    except BlockstepError as error:
        print(error)
    agent.close()
"""
MAIN_WITH_FORK_REPORT = """
import os, sys
from blockstep.__main__ import main
def report_threads():
    print("Threads at fork:", len(os.listdir("/proc/self/task")), file=sys.stderr)
os.register_at_fork(before=report_threads)
sys.exit(main())
"""


def get_port(address):
    return int(address.rpartition(":")[2])


def send_hello(address, spec=SESSION_SPEC):
    with open_raw_socket(address) as send_request:
        return msgpack.unpackb(send_request(protocol.encode_hello(spec)))["kind"]


def create_agent():
    return Mock(**{"join.return_value": (Mock(), None)})


@contextmanager
def start_server_command(*arguments):
    """Yield the address that the command announces, and its log, which is complete after the block."""
    command = [sys.executable, "-c", MAIN_WITH_FORK_REPORT, *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # its pool stops only after the report
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        log_lines = []
        match = None
        try:
            for line in process.stderr:
                log_lines.append(line)
                if match := re.search(r"--agent (tcp://\S+)", line):
                    break
            assert match, log_lines
            yield match[1], log_lines
        finally:
            process.terminate()
            log_lines.extend(process.stderr)


@requires_root
@pytest.mark.parametrize("command", ["serve", "train"])
def test_command_serves_only_its_user(command, tmp_path):
    spec = create_session_spec(find_task("dungeon"), 1)
    arguments = {
        "serve": ["random"],
        "train": ["dungeon", "--agent", "tabular", "--seconds", 600, "--out", tmp_path],
    }[command]
    with start_server_command(command, *arguments, "--bind", "tcp://127.0.0.1:*") as (address, log_lines):
        for _ in range(2):
            assert b"READY" not in read_as_other_user(get_port(address), HANDSHAKE)
        assert send_hello(address, spec) == "welcome"
    assert sum(f"another user (uid {OTHER_UID})" in line for line in log_lines) == 1


@requires_root
def test_concurrent_connections_are_filtered_by_user():
    body = """
handshake_count = 0
for _ in range(300):
    with socket.create_connection(("127.0.0.1", {port}), 60) as connection, suppress(ConnectionError):
        connection.sendall({handshake!r})
        handshake_count += any(b"READY" in chunk for chunk in iter(lambda: connection.recv(4096), b""))
print(handshake_count)
"""
    with serve_agent(create_agent()) as address, ThreadPoolExecutor() as pool:
        body = body.format(port=get_port(address), handshake=HANDSHAKE)
        foreign_client = pool.submit(run_as_other_user, body, "from contextlib import suppress")
        while not foreign_client.done():
            assert send_hello(address) == "welcome"
        assert foreign_client.result() == "0\n"


@requires_root
def test_other_users_bridge_needs_keys(tmp_path):
    keys = generate_keys()
    with (
        serve_agent(create_agent()) as keyless_address,
        serve_agent(create_agent(), f"ipc://{tmp_path}/agent") as ipc_address,
        serve_agent(create_agent(), key=keys.server) as keyed_address,
    ):
        key = keys.bridge.secret, keys.bridge.peer
        targets = [(keyless_address, None), (ipc_address, None), (keyed_address, key)]
        *error_lines, last_line = run_as_other_user(
            JOIN_SCRIPT.format(targets=targets), REMOTE_AGENT_IMPORTS
        ).splitlines()
    assert [bool(re.search("belongs to another user.*--keys DIR", line)) for line in error_lines] == [
        True
    ] * 2
    assert last_line == "joined"


@requires_root
@pytest.mark.parametrize("uses_malmoenv", [False, True])
def test_relay_forwards_only_its_user(uses_malmoenv):
    require_namespaces()
    with ExitStack() as stack:

        def open_channel(connection):
            return stack.enter_context(Channel(connection, "peer", TIMEOUT_SECONDS))

        def start_listener(create_socket, port=0):
            listener = stack.enter_context(open_listener(create_socket, port))
            listener.settimeout(TIMEOUT_SECONDS)
            return listener, listener.getsockname()[1]

        def assert_only_this_user_reaches(game_listener, port, line):
            assert read_as_other_user(port, b"forged\n") == b""
            open_channel(open_connection(socket.socket, port)).send_lines(line)
            game = open_channel(game_listener.accept()[0])
            received = game.read_line()
            assert received != "forged"
            return game, received

        create_private_socket = stack.enter_context(closing(PrivateNetwork())).create_socket
        relay_listener, port = start_listener(socket.socket)
        game_listener, _ = start_listener(create_private_socket, port)
        stack.enter_context(
            closing(Relay(relay_listener, create_private_socket, uses_malmoenv=uses_malmoenv))
        )
        driver_listener, driver_port = start_listener(socket.socket)
        game, received = assert_only_this_user_reaches(
            game_listener, port, f"<AgentMissionControlPort>{driver_port}"
        )
        if uses_malmoenv:
            return
        game.send_messages(b"MALMOOK")
        commands_listener, commands_port = start_listener(create_private_socket)
        callback = open_channel(open_connection(create_private_socket, int(received.partition(">")[2])))
        callback.send_messages(b"<ClientCommandsPort>%d" % commands_port)
        echo = open_channel(driver_listener.accept()[0]).read_message()
        _, received = assert_only_this_user_reaches(commands_listener, int(echo.partition(b">")[2]), "move 1")
        assert received == "move 1"


def test_train_forks_its_bridges_before_zeromq_starts_threads(tmp_path):
    arguments = f"train dungeon --agent tabular --bridges 2 --steps 300 --out {tmp_path}".split()
    result = subprocess.run(
        [sys.executable, "-c", MAIN_WITH_FORK_REPORT, *arguments],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=True,
    )
    assert re.findall(r"Threads at fork: (\d+)", result.stderr) == ["1", "1"]


def test_child_is_spawned_while_zeromq_threads_exist():
    script = """
import os, time, zmq
from blockstep.processes.child import ChildProcess
from blockstep.training.forking import prepare_fork
forks = []
os.register_at_fork(before=lambda: forks.append(True))
server, client = (zmq.Context.instance().socket(zmq.PAIR) for _ in range(2))
server.bind("tcp://127.0.0.1:*")
client.connect(server.last_endpoint)
client.send(b"")
server.recv()
with ChildProcess(time.sleep, 0, fork=prepare_fork()):
    print(len(forks))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True, timeout=TIMEOUT_SECONDS) == "0\n"
    )
