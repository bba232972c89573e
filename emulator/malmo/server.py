"""The embedded client's control port. Requests are handled on threads; missions run on the calling thread."""

import logging
import queue
import re
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from blockstep.bridge.drivers.framing import Channel, WireError
from blockstep.bridge.drivers.malmo import control
from blockstep.emulator.delayed_game import DelayedGame
from blockstep.emulator.faults import NO_FAULTS, FaultConfig
from blockstep.emulator.listener import (
    MAX_REQUEST_BYTES,
    parse_mission_cached,
    resolve_seed,
    serve_connections,
)
from blockstep.emulator.malmo.mission_run import AgentHostMissionRun
from blockstep.engine.voxel.game import Game
from blockstep.errors import BlockstepError
from blockstep.mission_xml.messages import MissionInit, parse_mission_init
from blockstep.utils.socket_owners import find_peer_uid

MAX_REPLY_BYTES = 1000  # the official binding fails on more than 1024
REQUEST_TIMEOUT_SECONDS = 10
REPLY_READ_TIMEOUT_SECONDS = 2  # for the agent to read the reply

logger = logging.getLogger(__name__)


def run_server(
    host: str = "127.0.0.1",
    port: int = 10000,
    on_ready: Callable[[int], None] = lambda port: None,
    faults: FaultConfig = NO_FAULTS,
    versions: Sequence[str] = tuple(control.DIALECTS),
) -> None:
    """Serve as a Malmo client forever. `on_ready` receives the bound port; port 0 selects any free port.

    The server accepts every version in `versions`, and reports the first in a version mismatch error.
    """
    server = _AgentHostServer(faults, versions)
    with serve_connections(host, port, server.handle_connection) as bound_port:
        on_ready(bound_port)
        while True:
            server.run_next_mission()


class _AgentHostServer:
    """The client's state: its reservation and its running mission."""

    def __init__(self, faults: FaultConfig, versions: Sequence[str]) -> None:
        self._faults = faults
        self._versions = versions
        self._accepted_runs: queue.Queue[AgentHostMissionRun] = queue.Queue()
        self._last_run: AgentHostMissionRun | None = None
        self._last_game: Game | None = None
        self._lock = threading.Lock()
        self._running_init: MissionInit | None = None
        self._reserved_experiment_id = ""
        self._reserved_until = 0.0
        self._busy_until = 0.0

    def run_next_mission(self) -> None:
        run = self._accepted_runs.get()
        try:
            run.run(before_ending=lambda: self._release_client(run.tick_seconds * self._faults.busy_ticks))
        except WireError as error:
            logger.info("The mission ended because its agent disconnected: %s", error)
        except Exception:  # a crash in one mission must not stop the server
            logger.exception("The mission crashed.")
        finally:
            if self._running_init is run.init:
                self._release_client(run.tick_seconds * self._faults.busy_ticks)

    def handle_connection(self, connection: socket.socket) -> None:
        channel = Channel(connection, connection.getpeername()[0], REQUEST_TIMEOUT_SECONDS, MAX_REQUEST_BYTES)
        with suppress(WireError):
            result = self._handle_request(channel.read_line(), connection)
            reply = control.OK if isinstance(result, AgentHostMissionRun) else result
            try:
                if reply:
                    channel.send_messages(reply.encode("ascii", "replace")[:MAX_REPLY_BYTES])
                    # The official binding deadlocks if a mission's messages overtake this reply.
                    channel.close_gracefully(REPLY_READ_TIMEOUT_SECONDS)
            finally:
                if isinstance(result, AgentHostMissionRun):
                    self._accepted_runs.put(result)

    def _handle_request(self, line: str, connection: socket.socket) -> str | AgentHostMissionRun | None:
        """Return the reply, or the accepted mission, or None if `line` is not a request."""
        if line.startswith(control.REQUEST_CLIENT):
            return self._handle_reservation(line)
        if line == control.CANCEL_REQUEST:
            return self._cancel_reservation()
        if line.startswith(control.FIND_SERVER):
            running_init = self._running_init
            is_same_experiment = running_init and running_init.experiment_uid == line.removeprefix(
                control.FIND_SERVER
            )
            return control.SERVER_STARTING if is_same_experiment else control.NO_SERVER
        if line == control.KILL_CLIENT:
            return control.NOT_KILLABLE if self._is_free() else control.BUSY
        if "MissionInit" not in line:
            return None
        try:
            return self._accept_mission(parse_mission_init(line), connection)
        except BlockstepError as error:
            logger.warning("Rejected a mission: %s", error)  # the official binding hides the reply
            return f"{control.ERROR}{error}"

    def _handle_reservation(self, line: str) -> str:
        version, _, rest = line.removeprefix(control.REQUEST_CLIENT).partition(":")
        if version not in self._versions:
            expected = f"{control.REQUEST_CLIENT}{self._versions[0]}:"
            return f"{control.VERSION_MISMATCH} in reservation string (Got {line[:200]}, expected {expected})"
        if not (request := re.fullmatch(r"([0-9]{1,10}):(.*)", rest)):
            return f"{control.ERROR}A reservation needs a time in milliseconds and an experiment."
        with self._lock:
            if not self._is_free():
                return control.BUSY
            self._reserved_until = time.monotonic() + int(request[1]) / 1000
            self._reserved_experiment_id = request[2]
        return control.OK

    def _cancel_reservation(self) -> str:
        with self._lock:
            if time.monotonic() >= self._reserved_until:
                return f"{control.ERROR}There is no reservation to cancel."
            self._reserved_until = 0
        return control.OK

    def _accept_mission(self, init: MissionInit, connection: socket.socket) -> str | AgentHostMissionRun:
        if init.platform_version not in self._versions:
            return f"{control.VERSION_MISMATCH} (Got {init.platform_version}, expected {self._versions[0]})"
        agent_address = connection.getpeername()[0]
        own_address = connection.getsockname()[0]
        agent_uid = find_peer_uid(connection)  # may be another user's, if the client is exposed
        mission = parse_mission_cached(init.mission_xml)
        with self._lock:
            if not self._is_free(init.experiment_uid):
                return control.BUSY
            self._running_init = init
            self._reserved_until = 0
        try:
            if self._last_run:
                self._last_run.close()
            game = DelayedGame(mission, _parse_seed(init), self._faults, self._last_game)
            run = AgentHostMissionRun(
                init,
                mission,
                game,
                self._faults,
                agent_address=agent_address,
                agent_uid=agent_uid,
                own_address=own_address,
            )
        except BaseException:
            self._release_client(0)
            raise
        self._last_run = run
        self._last_game = game.game
        return run

    def _is_free(self, experiment_id: str | None = None) -> bool:
        now = time.monotonic()
        is_reserved = now < self._reserved_until and experiment_id != self._reserved_experiment_id
        return self._running_init is None and now >= self._busy_until and not is_reserved

    def _release_client(self, busy_seconds: float) -> None:
        """Mark the mission as finished. The client keeps replying that it is busy for `busy_seconds`."""
        with self._lock:
            self._busy_until = time.monotonic() + busy_seconds
            self._running_init = None


def _parse_seed(init: MissionInit) -> int:
    """Return the seed that blockstep's driver appends to the experiment ID, or a random one."""
    seed = re.search(r"-seed-([0-9]{1,19})$", init.experiment_uid)
    return resolve_seed(int(seed[1]) if seed else None)
