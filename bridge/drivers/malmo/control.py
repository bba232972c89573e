"""The client's control port. Each connection carries one request line and one length-prefixed reply."""

import re

from blockstep.bridge.drivers.framing import (
    AccessDeniedError,
    Channel,
    PeerClosedError,
    WireError,
    WireTimeoutError,
    iter_attempts,
)
from blockstep.mission_xml.dialects import Dialect
from blockstep.tasks.client import ClientError

DIALECTS: dict[str, Dialect] = {"0.37.0": "malmo", "0.36.0": "malmo-0.36"}

REQUEST_CLIENT = "MALMO_REQUEST_CLIENT:"
CANCEL_REQUEST = "MALMO_CANCEL_REQUEST"
FIND_SERVER = "MALMO_FIND_SERVER"
KILL_CLIENT = "MALMO_KILL_CLIENT"
OK = "MALMOOK"
BUSY = "MALMOBUSY"
ERROR = "MALMOERROR"
VERSION_MISMATCH = f"{ERROR}VERSIONMISMATCH"
NOT_KILLABLE = f"{ERROR}NOTKILLABLE"
SERVER_FOUND = "MALMOS"  # followed by HOST:PORT
SERVER_STARTING = "MALMONOSERVERYET"
NO_SERVER = "MALMONOSERVER"

RESERVATION_MS = 20_000  # the same as the official binding
MAX_REPLY_BYTES = 2**16
PROBE_TIMEOUT_SECONDS = 10  # for requests that the client answers immediately


class ClientBusyError(ClientError):
    """The client is running, or is reserved for, another mission."""


def open_control_channel(host: str, port: int, timeout: float) -> Channel:
    try:
        return Channel.connect(host, port, timeout, MAX_REPLY_BYTES)
    except WireError as error:
        raise WireError(f"{error} Start a client with `blockstep launch`, or check the address.") from error


def send_request(channel: Channel, line: str) -> str:
    """Send `line`, return the reply and close `channel`."""
    with channel:
        channel.send_lines(line)
        return channel.read_message().decode(errors="replace")


def probe_version(host: str, port: int, timeout: float) -> str:
    """Return the client's Malmo version. This reserves nothing, and also works during a mission.

    Malmo reveals its version only in a version mismatch error, so the probe requests version 0.0.0.
    """
    channel = open_control_channel(host, port, timeout)
    hint = "If it was launched with --env, use minerl:// instead of malmo://."
    try:
        reply = send_request(channel, f"{REQUEST_CLIENT}0.0.0:0:")
    except AccessDeniedError:
        raise
    except (WireTimeoutError, PeerClosedError) as error:
        raise ClientError(f"{error} It does not implement Malmo's AgentHost protocol. {hint}") from error
    if version := re.search(f"expected {REQUEST_CLIENT}([^:]+):", reply):
        return version[1]
    raise ClientError(f"{host}:{port} is not a Malmo client: it replied {reply[:80]!r}. {hint}")


def probe_supported_version(host: str, port: int, timeout: float) -> str:
    """Return the client's Malmo version. Raise ClientError if the driver does not support it."""
    if (version := probe_version(host, port, timeout)) not in DIALECTS:
        raise ClientError(f"{host}:{port} runs Malmo {version}. Use {' or '.join(DIALECTS)}.")
    return version


def reserve_client(host: str, port: int, version: str, experiment_id: str, timeout: float) -> None:
    """Reserve the client for `experiment_id`, retrying for `timeout` seconds while it is busy."""
    request = f"{REQUEST_CLIENT}{version}:{RESERVATION_MS}:{experiment_id}"
    for _ in iter_attempts(timeout):
        channel = open_control_channel(host, port, max(timeout, PROBE_TIMEOUT_SECONDS))
        if (reply := send_request(channel, request)) != BUSY:
            return check_reply(reply, f"{host}:{port}")
    raise ClientBusyError(
        f"{host}:{port} was still busy after {timeout:g} s. Each program needs a client of its own: "
        "stop the other one, or start more with `blockstep launch --count N`."
    )


def check_reply(reply: str, peer: str) -> None:
    """Raise ClientError unless `reply` accepts the request."""
    if reply == BUSY:
        raise ClientBusyError(f"{peer} is busy with another program's mission.")
    if not reply.startswith(OK):
        raise ClientError(f"{peer} rejected the mission: {' '.join(reply.removeprefix(ERROR).split())}")
