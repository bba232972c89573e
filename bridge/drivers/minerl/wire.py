"""The MalmoEnv messages that the driver and the emulator share, and the version probe."""

import struct
from typing import Literal

from blockstep.bridge.drivers.framing import AccessDeniedError, Channel
from blockstep.tasks.client import ClientError

MineRLVersion = Literal["0.4", "1.0"]

HELLO = b"<MalmoEnv0.37.0/>"
QUIT = b"<Quit/>"
PEEK = b"<Peek/>"
STATUS = b"<Status/>"
ECHO = b"<Echo/>"
STEP_SERVER = b"<StepServer></StepServer>"
DISCONNECT = b"<Disconnect/>"
YES = (1).to_bytes(4)
NO = (0).to_bytes(4)
# A step's reward, whether the mission is done, and whether its commands were sent.
STEP_RESULT = struct.Struct(">d??")

REJECTION_KEY = "refused"  # a key of the embedded client's status; the real game only logs the reason


def encode_step_request(commands: str) -> bytes:
    # The game extracts the commands at fixed offsets, so the space in the closing tag matters.
    return f"<StepClient0>{commands}</StepClient0 >".encode()


def encode_echo_reply(request: bytes) -> bytes:
    return b"<Echo>%b</Echo>" % request


def probe_version(host: str, port: int, timeout: float) -> MineRLVersion:
    """Return the client's MineRL version, without affecting a running mission.

    0.4 acknowledges a Close request even if it matches no mission, whereas 1.0 ignores it.
    """
    launch_commands = "`blockstep launch minerl` or `blockstep launch --env`"
    hint = f"Is MineRL on {host}:{port}? Start it with {launch_commands}."
    with Channel.connect(host, port, timeout) as channel:
        try:
            channel.send_messages(HELLO, b"<Close>blockstep</Close>", ECHO)
            first_reply = channel.read_message()
            last_reply = channel.read_message() if first_reply == YES else first_reply
        except AccessDeniedError:
            raise
        except ClientError as error:
            raise ClientError(f"{error} {hint}") from error
    if last_reply != encode_echo_reply(ECHO):
        raise ClientError(hint)
    return "0.4" if first_reply == YES else "1.0"
