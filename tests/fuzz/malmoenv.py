"""Fuzzes the embedded client's MalmoEnv port. An input is the bytes that one connection sends."""

import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

from fuzz.missions import maybe_mutate_xml
from fuzz.mutation import NUMBERS, mutate_bytes
from fuzz.serving import (
    TIMEOUT_SECONDS,
    generate_command,
    generate_interactive_mission,
    open_connection,
    run_servers,
)

from blockstep.bridge.drivers.framing import encode_messages
from blockstep.bridge.drivers.minerl import wire
from blockstep.emulator.minerl.server import run_server
from blockstep.mission_xml.messages import create_mission_init, write_mission_init

OTHER_MESSAGES = (
    *(wire.PEEK, wire.PEEK, wire.QUIT, wire.STATUS, wire.STEP_SERVER, wire.DISCONNECT, wire.HELLO, b""),
    *(b"<Init>x</Init>", b"<Close>x</Close>", b"<Echo>x</Echo>", b"<Find>x</Find>", b"<Step0></Step0 >"),
)


def generate_input(rng):
    messages = [wire.HELLO]
    for _ in range(rng.choice([1, 1, 2])):
        messages += _generate_episode(rng)
    if rng.random() < 0.15:
        index = rng.randrange(len(messages))
        messages[index] = mutate_bytes(messages[index], rng)
    return mutate_bytes(encode_messages(*messages), rng) if rng.random() < 0.1 else encode_messages(*messages)


def _generate_episode(rng):
    mission, dialect = generate_interactive_mission(rng)
    if dialect == "minerl-1.0":
        start = replace(mission.agent.start, gui_scale=1)
        mission = replace(mission, agents=(replace(mission.agent, start=start),))
    init = maybe_mutate_xml(write_mission_init(create_mission_init(mission, dialect)).encode(), rng)
    is_minerl = dialect.startswith("minerl") or rng.random() < 0.3
    token = "trial:0:0:1" + is_minerl * f":true:{rng.choice(NUMBERS) if rng.random() < 0.1 else 7}"
    init_messages = [init, token.encode(), wire.STATUS]
    messages = [  # MissionInit is sometimes repeated, because the server may be busy
        wire.QUIT,
        *init_messages,
        *[wire.QUIT, *init_messages] * rng.choice([0, 0, 5]),
        wire.PEEK,
    ]
    for _ in range(rng.choice([1, 10, 40])):
        verb, option = b"StepClient" if is_minerl else b"Step", rng.randrange(4)
        commands = b"\n".join(generate_command(rng) for _ in range(rng.randrange(4)))
        messages.append(b"<%b%d>%b</%b%d >" % (verb, option, commands, verb, option))
        messages += [b""] * (not is_minerl and option < 2) + [rng.choice(OTHER_MESSAGES)] * (
            rng.random() < 0.03
        )
    return messages


@contextmanager
def open_target(directory):
    with run_servers(run_server) as (ports, raise_server_errors):

        def run_input(data):
            port = ports[len(data) % 4 == 0]
            reply_size = _count_reply_bytes(port, data)
            wire.probe_version("127.0.0.1", port, TIMEOUT_SECONDS)
            raise_server_errors()
            return "stepped" if reply_size > 5000 else "answered" if reply_size else "dropped"

        yield run_input


def _count_reply_bytes(port, data):
    """Send `data`, and return the number of bytes received."""

    def send_data():
        with suppress(OSError):
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

    reply_size = 0
    with open_connection(port) as connection:
        (sender := threading.Thread(target=send_data)).start()
        with suppress(ConnectionError):
            while chunk := connection.recv(2**16):
                reply_size += len(chunk)
        sender.join()
    return reply_size
