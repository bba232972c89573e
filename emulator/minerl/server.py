"""The embedded client for `--env`: one port that serves MalmoEnv 0.37, MineRL 0.4 and MineRL 1.0.

The dialect is detected per mission. A token with four fields means MalmoEnv, and GuiScale means MineRL 1.0.
"""

import json
import logging
import random
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from lxml import etree

from blockstep.bridge.drivers.framing import Channel, PeerClosedError, WireError
from blockstep.bridge.drivers.minerl import wire
from blockstep.emulator.faults import NO_FAULTS, FaultConfig
from blockstep.emulator.listener import MAX_REQUEST_BYTES, parse_mission_cached, serve_connections
from blockstep.emulator.minerl.mission_1_0 import interpret_mission_as_1_0, is_mission_for_1_0
from blockstep.emulator.minerl.mission_runs import MalmoEnvRun, MineRL04Run, MineRL10Run, SteppedMissionRun
from blockstep.engine.voxel.game import Game
from blockstep.errors import BlockstepError
from blockstep.mission_xml.reader import parse_mission_node

MESSAGE_TIMEOUT_SECONDS = 60  # for the hello message, for the rest of a started request, and for a reply
IDLE_TIMEOUT_SECONDS = 7 * 24 * 3600  # between requests: an agent may be paused in a debugger

_TAG_PATTERN = re.compile(rb"<([A-Za-z]*)")
_STEP_PATTERN = re.compile(r"<(Step|StepClient)([0-3])>(.*)</\1\2 >", re.DOTALL)
_TOKEN_PATTERN = re.compile(r"[^:]*:[0-9]+:-?[0-9]+:[0-9]+(?::(?P<sync>\w+)(?::(?P<seed>-?[0-9]{1,19}))?)?")

logger = logging.getLogger(__name__)


def run_server(
    host: str = "127.0.0.1",
    port: int = 9000,
    on_ready: Callable[[int], None] = lambda port: None,
    faults: FaultConfig = NO_FAULTS,
) -> None:
    """Serve until an agent sends Exit. `on_ready` receives the bound port; port 0 selects any free port."""
    server = _MalmoEnvServer(faults)
    with serve_connections(host, port, server.handle_connection) as bound_port:
        on_ready(bound_port)
        server.exit_requested.wait()


class _MalmoEnvServer:
    """One game, with a thread per connection. Only the connection that started a mission can step it."""

    def __init__(self, faults: FaultConfig) -> None:
        self.exit_requested = threading.Event()
        self._faults = faults
        self._rng = random.Random(faults.seed)
        self._lock = threading.Lock()
        self._run: SteppedMissionRun | None = None
        self._owner: Channel | None = None  # the connection that started `_run`
        self._last_game: Game | None = None
        self._busy_replies_left = 0
        self._rejections: dict[Channel, str] = {}

    def handle_connection(self, connection: socket.socket) -> None:
        peer = connection.getpeername()[0]
        try:
            with suppress(PeerClosedError):
                self._handle_requests(Channel(connection, peer, MESSAGE_TIMEOUT_SECONDS, MAX_REQUEST_BYTES))
        except BlockstepError as error:
            logger.warning("Dropped the connection from %s: %s", peer, error)
        except Exception:  # a crash in one mission must not stop the server
            logger.exception("The mission crashed.")

    def _handle_requests(self, channel: Channel) -> None:
        if not channel.read_message().startswith(wire.HELLO.removesuffix(b"/>")):
            raise WireError(f"The first message was not {wire.HELLO.decode()}.")
        try:
            while not (request := channel.read_message(IDLE_TIMEOUT_SECONDS)).startswith(b"<Disconnect"):
                if reply := self._handle_request(request, channel):
                    channel.send_messages(*reply)
                if request.startswith(b"<Exit"):
                    self.exit_requested.set()
        finally:
            self._rejections.pop(channel, None)

    def _handle_request(self, request: bytes, channel: Channel) -> list[bytes]:
        tag = _TAG_PATTERN.match(request)
        match tag and tag[1]:
            case b"Step" | b"StepClient":
                return self._handle_step(request.decode(errors="replace"), channel)
            case b"StepServer":
                return []
            case b"Peek":
                with self._lock:
                    return self._get_run(channel).handle_peek()
            case b"MissionInit":
                return self._handle_mission_init(
                    request, channel.read_message().decode(errors="replace"), channel
                )
            case b"Quit":
                with self._lock:
                    self._end_run()
                return [wire.YES]
            case b"Init" | b"Close" | b"Exit":
                return [wire.YES]
            case b"Status":
                rejection = self._rejections.get(channel)
                return [json.dumps({wire.REJECTION_KEY: rejection} if rejection else {}).encode()]
            case b"Echo":
                return [wire.encode_echo_reply(request)]
            case b"Find" | b"Interact":
                raise WireError("The embedded client has no other players. Use real Minecraft for them.")
        raise WireError(f"{request[:40]!r} is not a request.")

    def _handle_step(self, request: str, channel: Channel) -> list[bytes]:
        if not (step := _STEP_PATTERN.fullmatch(request)):
            raise WireError(f"{request[:40]!r} is not of the form <Step0>commands</Step0 >.")
        is_malmo_env = step[1] == "Step"
        options = step[2]  # 0: observation and turn key, 1: turn key, 2: observation, 3: neither
        has_turn_key = is_malmo_env and options in "01"
        if has_turn_key:
            channel.read_message()  # a single player has no turns, so both turn keys are empty
        with self._lock:
            run = self._get_run(channel)
            if is_malmo_env != isinstance(run, MalmoEnvRun):
                raise WireError(f"<{step[1]}> does not belong to the dialect that started the mission.")
            commands = [line for line in step[3].split("\n") if line]
            reply = run.handle_step(commands, with_info=options in "02")
        return reply + [b""] * has_turn_key

    def _handle_mission_init(self, request: bytes, token: str, channel: Channel) -> list[bytes]:
        if not (fields := _TOKEN_PATTERN.fullmatch(token)):
            raise WireError(f"{token[:80]!r} is not a valid mission token.")
        if fields["sync"] and fields["sync"].lower() != "true":
            raise WireError("MineRL answers no step unless the token's fifth field is `true`.")
        started = False
        last_rejection = self._rejections.pop(channel, None)
        try:
            with self._lock:
                started = self._try_start_mission(request, fields, channel)
        except BlockstepError as error:
            if str(error) == last_rejection:
                raise  # the official clients treat a rejection as busy, and would retry forever
            logger.warning("Rejected a mission: %s", error)
            self._rejections[channel] = str(error)
        turn_key = [] if fields["sync"] else [b""]
        return [wire.YES if started else wire.NO, *turn_key]

    def _try_start_mission(self, request: bytes, token: re.Match[str], channel: Channel) -> bool:
        node = parse_mission_node(request)
        is_1_0 = token["sync"] and is_mission_for_1_0(node)
        # Only the Mission element is the cache key, because the rest differs in every request.
        xml = etree.tostring(node, encoding="unicode", with_tail=False)
        mission = interpret_mission_as_1_0(node) if is_1_0 else parse_mission_cached(xml)
        was_running = self._run is not None and not self._run.done
        self._end_run()
        if not is_1_0 and (was_running or self._busy_replies_left):
            self._busy_replies_left = max(self._busy_replies_left - 1, 0)
            return False
        run_type = MineRL10Run if is_1_0 else MineRL04Run if token["sync"] else MalmoEnvRun
        seed = int(token["seed"]) if token["seed"] else None
        self._run = run_type(mission, seed, self._faults, self._last_game)
        self._owner = channel
        self._last_game = self._run.game
        # No time passes between requests, so each busy tick becomes one busy reply.
        self._busy_replies_left = self._rng.randint(0, self._faults.busy_ticks)
        return True

    def _end_run(self) -> None:
        if self._run:
            self._run.done = True

    def _get_run(self, channel: Channel) -> SteppedMissionRun:
        if self._run is None or self._owner is not channel:
            raise WireError(
                "This connection has no mission, or another agent took over the client. "
                "Use one client per agent."
            )
        return self._run
