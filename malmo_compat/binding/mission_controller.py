"""The mission life cycle behind an AgentHost: starting, polling, sending commands and cleaning up."""

import builtins
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from blockstep.errors import BlockstepError
from blockstep.malmo_compat.binding.client_mission import ClientMission
from blockstep.malmo_compat.binding.enums import LoggingSeverityLevel, MissionErrorCode, MissionException
from blockstep.malmo_compat.binding.environment import ScriptContext
from blockstep.malmo_compat.binding.log import log_host_event, print_notice_once
from blockstep.malmo_compat.binding.message_buffer import MessageBuffer, RetentionPolicies
from blockstep.malmo_compat.binding.mission_spec import (
    MissionSpec,
    get_frame_producers,
    parse_spec,
    serialize_spec,
)
from blockstep.malmo_compat.binding.record import MissionRecord, MissionRecordSpec, warn_of_missing_producers
from blockstep.malmo_compat.binding.values import ClientInfo, ClientPool, WorldState
from blockstep.malmo_compat.runtime.clock import SECOND_NS
from blockstep.mission_xml.check import require_supported
from blockstep.mission_xml.messages import ClientAgentConnection, MissionInit, write_mission_init
from blockstep.mission_xml.problems import MissionError
from blockstep.recordings import logs
from blockstep.tasks.client import ClientError

# A few consecutive polls are normal, such as a peek and a get. More mean that the script is busy-waiting.
MAX_CONSECUTIVE_POLLS = 3
CONSECUTIVE_POLL_GAP_NS = SECOND_NS // 2000  # polls that are closer together than this are consecutive
IDLE_WAIT_NS = SECOND_NS // 20  # the wait of a busy-polling script when no tick is scheduled
MAX_PROBLEMS_SHOWN = 3

_BUILTIN_PRINT = print


class RunningMission(Protocol):
    """A mission that a client or the engine has accepted. It delivers its messages to a `MessageBuffer`."""

    init: MissionInit

    @property
    def next_event_ns(self) -> int | None:
        """The clock time of the next message, if it is known."""

    def catch_up(self) -> None:
        """Deliver all messages up to the clock's current time."""

    def send_command(self, line: str) -> None: ...

    def close(self) -> None: ...


class MissionController:
    """Runs one AgentHost's missions in sequence. It is a separate object so that it can finalize the host."""

    def __init__(self, context: ScriptContext) -> None:
        self._context = context
        self._clock = context.clock
        self._policies = RetentionPolicies()
        self.buffer = MessageBuffer(self._policies, MissionRecord(MissionRecordSpec()), self._clock)
        self.mission: RunningMission | None = None
        self._consecutive_polls = 0
        self._last_poll_ns = 0
        self._was_pool_busy = False
        _controllers.add(self)

    def start_mission(
        self, spec: MissionSpec, pool: ClientPool, record: MissionRecordSpec, role: int, experiment_id: str
    ) -> None:
        if self.mission or self._was_pool_busy:
            self._throttle_polling()  # retrying in a loop is a way to poll for the end of a mission
        with self._clock.hold_lock():
            self._catch_up()
            if self.mission:
                raise MissionException(
                    "A mission is already running.", MissionErrorCode.MISSION_ALREADY_RUNNING
                )
            buffer = MessageBuffer(self._policies, MissionRecord(record), self._clock)
            init = MissionInit(mission_xml=serialize_spec(spec), experiment_uid=experiment_id, role=role)
            try:
                _validate_request(spec, role)
                if clients := self._context.clients:
                    self.mission = ClientMission(init, spec, clients, buffer)
                else:
                    self.mission = self._start_on_engine(init, spec, self._find_free_client(pool), buffer)
            except MissionException as error:
                log_host_event(LoggingSeverityLevel.LOG_WARNINGS, str(error))
                if error.details.errorCode != MissionErrorCode.MISSION_SERVER_WARMING_UP:
                    print_notice_once(str(error))  # scripts' retry loops usually hide the message
                raise
            self.buffer = buffer
            buffer.record.add_document(logs.MISSION_INIT, write_mission_init(self.mission.init))
            log_host_event(LoggingSeverityLevel.LOG_INFO, "A client has accepted the mission.")
            warn_of_missing_producers(record, spec, role)

    def poll_world_state(self, *, clear: bool) -> WorldState:
        self._throttle_polling()
        with self._clock.hold_lock():
            self._catch_up()
            self._last_poll_ns = self._clock.now_ns()
            with self.buffer.lock:
                # The mission may have ended since `_catch_up`. The archive must exist before the end is seen.
                if self.buffer.is_over:
                    self.buffer.record.save()
                return self.buffer.get_world_state(clear=clear)

    def send_command(self, command: str, turn_key: str) -> None:
        """Send `command`. As in the official binding, a failure is reported in the world state's errors."""
        with self._clock.hold_lock():
            self._catch_up()
            if not (self.mission and self.buffer.is_running):
                self.buffer.on_error(
                    "AgentHost::sendCommand : commands connection is not open. Is the mission running?"
                )
                return
            try:
                self.mission.send_command(f"{turn_key} {command}" if turn_key else command)
            except ClientError as error:
                self.buffer.on_error(f"AgentHost::sendCommand : failed to send command: {error}")
            else:
                self.buffer.on_command(command)

    def get_policies(self) -> RetentionPolicies:
        """Return the mutable policies, after running the due ticks so that a change does not affect them."""
        with self._clock.hold_lock():
            self._catch_up()
        return self._policies

    def close(self) -> None:
        """End the running mission, if there is one, and save its recording."""
        with self._clock.hold_lock():
            self._catch_up()
            self._close_mission()

    def _start_on_engine(
        self, init: MissionInit, spec: MissionSpec, client: ClientInfo, buffer: MessageBuffer
    ) -> RunningMission:
        try:
            mission = parse_spec(spec)
        except MissionError as error:
            raise MissionException(f"The mission's XML is invalid: {_format_problems(error)}") from None
        try:
            for problem in require_supported(mission)[:MAX_PROBLEMS_SHOWN]:
                print_notice_once(f"The engine approximates this mission. {problem}")
            with _restore_builtin_print():
                # Imported here because it is slow, and a script's --help does not need it.
                from blockstep.malmo_compat.binding.engine_mission import EngineMission
            connection = ClientAgentConnection(
                client_ip_address=client.ip_address, client_mission_control_port=client.control_port
            )
            init = replace(init, connection=connection)
            return EngineMission(init, mission, next(self._context.seeds), buffer, self._clock)
        except BlockstepError as error:
            cause = _format_problems(error) if isinstance(error, MissionError) else error
            raise MissionException(f"The engine cannot play this mission: {cause}") from None

    def _find_free_client(self, pool: ClientPool) -> ClientInfo:
        """Return the first entry of `pool` on which the engine is not running another host's mission."""
        clients = pool.clients or [ClientInfo("127.0.0.1")]
        for client in clients:
            self._was_pool_busy = any(
                other._is_running_on(client) for other in list(_controllers) if other._clock is self._clock
            )
            if not self._was_pool_busy:
                return client
        addresses = ", ".join(f"{client.ip_address}:{client.control_port}" for client in clients)
        raise MissionException(
            f"Every client in the pool ({addresses}) is in another AgentHost's mission. "
            "Wait for one to end, or add a ClientInfo with another port to the ClientPool."
        )

    def _is_running_on(self, client: ClientInfo) -> bool:
        if not self.mission:
            return False
        connection = self.mission.init.connection
        address = connection.client_ip_address, connection.client_mission_control_port
        if address != (client.ip_address, client.control_port):
            return False
        self._catch_up()  # the mission may have ended since its host last polled
        return self.mission is not None

    def _throttle_polling(self) -> None:
        """Count this poll, and wait for the next message if the script is busy-waiting."""
        clock = self._clock
        mission = self.mission
        is_consecutive = clock.now_ns() - self._last_poll_ns < CONSECUTIVE_POLL_GAP_NS
        self._consecutive_polls = self._consecutive_polls + 1 if is_consecutive else 1
        if self._consecutive_polls > MAX_CONSECUTIVE_POLLS:
            next_event_ns = mission.next_event_ns if mission else None
            clock.idle_until(next_event_ns or clock.now_ns() + IDLE_WAIT_NS)
            self._consecutive_polls = 0
        self._last_poll_ns = clock.now_ns()

    def _catch_up(self) -> None:
        if self.mission:
            self.mission.catch_up()
        else:
            self.buffer.message_time_ns = None
        if self.buffer.is_over:
            self._close_mission()

    def _close_mission(self) -> None:
        mission, self.mission = self.mission, None
        if mission:
            mission.close()
            self.buffer.record.save()
            log_host_event(LoggingSeverityLevel.LOG_INFO, "The mission has ended.")


_controllers: weakref.WeakSet[MissionController] = weakref.WeakSet()


def close_all_missions() -> None:
    """End every mission and save its recording. Call this before dying without running exit handlers."""
    for controller in list(_controllers):
        controller.close()


def _validate_request(spec: MissionSpec, role: int) -> None:
    agent_count = spec.getNumberOfAgents()
    if not 0 <= role < agent_count:
        raise MissionException(
            f"The mission has no role {role}. Roles index its {agent_count} AgentSections from 0.",
            MissionErrorCode.MISSION_BAD_ROLE_REQUEST,
        )
    if spec.isVideoRequested(role):
        video = get_frame_producers(spec, role)[0]
        if video.width % 4 or video.height % 2:
            raise MissionException(
                f"The video size {video.width}x{video.height} is invalid. "
                "The width must be divisible by 4, and the height by 2.",
                MissionErrorCode.MISSION_BAD_VIDEO_REQUEST,
            )


@contextmanager
def _restore_builtin_print() -> Iterator[None]:
    """Temporarily undo the replacement of `print` by Malmo's malmoutils, which breaks importing numba."""
    script_print = builtins.print
    builtins.print = _BUILTIN_PRINT
    try:
        yield
    finally:
        builtins.print = script_print


def _format_problems(error: MissionError) -> str:
    """List the first problems. `str(error)` suggests `blockstep check`, but there may be no file to check."""
    return " ".join(map(str, error.problems[:MAX_PROBLEMS_SHOWN]))
