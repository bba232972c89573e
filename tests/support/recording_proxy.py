"""Test doubles for the MalmoEnv protocol: a proxy that records requests, and a server with canned replies."""

import re
import select
import threading
from contextlib import contextmanager, suppress

from blockstep.bridge.drivers.framing import Channel, WireError
from blockstep.emulator.listener import serve_connections

TIMEOUT_SECONDS = 240  # long enough for the engine to compile


@contextmanager
def start_recording_proxy(port):
    """Yield the port of a proxy for `port`, and one list of requests per connection.

    The lists are complete once the `with` block exits.
    """
    transcripts = []
    threads = []

    def forward_messages(connection):
        threads.append(threading.current_thread())
        transcripts.append(requests := [])
        driver = Channel(connection, "the driver", TIMEOUT_SECONDS)
        with Channel.connect("127.0.0.1", port, TIMEOUT_SECONDS) as game, suppress(WireError):
            while True:
                for source in select.select([driver, game], [], [], TIMEOUT_SECONDS)[0]:
                    source.fill_buffer()
                    while (message := source.pop_message()) is not None:
                        if source is driver:
                            requests.append(message.decode())
                        (game if source is driver else driver).send_messages(message)

    with serve_connections("127.0.0.1", 0, forward_messages) as proxy_port:
        yield proxy_port, transcripts
        for thread in threads:
            thread.join(TIMEOUT_SECONDS)


def normalize_messages(messages):
    """Replace the parts of `messages` that vary per episode with the placeholders used in transcripts."""
    elided = (
        re.sub(r"^<MissionInit .*", "<MissionInit ...>", message, flags=re.DOTALL) for message in messages
    )
    return [re.sub(r"^[0-9a-f-]{36}:", "uuid:", message) for message in elided]


@contextmanager
def start_scripted_server(replies):
    """Yield the port of a mock game server, and the list of requests that it has received.

    `replies` maps a request prefix to a list of reply messages, or to None to close the connection.
    """
    requests = []

    def handle_connection(connection):
        channel = Channel(connection, "the driver", TIMEOUT_SECONDS)
        with suppress(WireError):
            while True:
                requests.append(request := channel.read_message())
                reply = next(
                    (messages for prefix, messages in replies.items() if request.startswith(prefix)), []
                )
                if reply is None or request == b"<Disconnect/>":
                    return
                channel.send_messages(*reply)

    with serve_connections("127.0.0.1", 0, handle_connection) as port:
        yield port, requests
