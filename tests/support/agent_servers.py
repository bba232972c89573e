"""An agent server on a background thread, and a raw socket for sending it arbitrary requests."""

import threading
from contextlib import closing, contextmanager

import zmq

from blockstep.bridge.transport.server import AgentServer

ANY_PORT = "tcp://127.0.0.1:*"
RECEIVE_TIMEOUT_MS = 20_000


@contextmanager
def serve_agent(agent, address=ANY_PORT, **options):
    """Serve `agent` on a background thread, and yield the bound address."""
    stop_event = threading.Event()

    def handle_requests():
        while not stop_event.is_set():
            server.handle_request()

    with closing(AgentServer(agent, address, **options)) as server:
        thread = threading.Thread(target=handle_requests)
        thread.start()
        try:
            yield server.address
        finally:
            stop_event.set()
            thread.join()


@contextmanager
def open_raw_socket(address):
    """Yield a function that sends a multipart request to `address` and returns the reply."""
    with zmq.Context.instance().socket(zmq.DEALER) as dealer:
        dealer.linger = 0
        dealer.rcvtimeo = RECEIVE_TIMEOUT_MS
        dealer.connect(address)

        def send_request(*frames):
            dealer.send_multipart(frames)
            return dealer.recv()

        yield send_request
