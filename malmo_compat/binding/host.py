"""AgentHost, through which a script starts missions, sends commands and reads the world state."""

import sys
import weakref
from typing import Any, overload

from blockstep.malmo_compat.binding.arguments import ArgumentParser
from blockstep.malmo_compat.binding.client_mission import kill_client
from blockstep.malmo_compat.binding.enums import (
    LoggingSeverityLevel,
    ObservationsPolicy,
    RewardsPolicy,
    VideoPolicy,
)
from blockstep.malmo_compat.binding.environment import get_script_context
from blockstep.malmo_compat.binding.log import setLogging
from blockstep.malmo_compat.binding.mission_controller import MissionController
from blockstep.malmo_compat.binding.mission_spec import MissionSpec
from blockstep.malmo_compat.binding.record import MissionRecordSpec
from blockstep.malmo_compat.binding.values import ClientInfo, ClientPool, WorldState
from blockstep.malmo_compat.runtime.virtual_time import register_script_package


class AgentHost(ArgumentParser):
    """One agent's interface to the game. It runs one mission at a time."""

    def __init__(self) -> None:
        super().__init__("Malmo version: 0.37.0")
        self.addOptionalFlag("help,h", "show description of allowed options")
        self.addOptionalFlag("test", "run this as an integration test")
        self.__controller = MissionController(get_script_context())
        # The finalizer also runs at interpreter exit, which saves an unfinished recording.
        weakref.finalize(self, self.__controller.close)
        register_script_package(sys._getframe(1))

    @overload
    def startMission(self, mission: MissionSpec, record: MissionRecordSpec, /) -> None: ...

    @overload
    def startMission(
        self, mission: MissionSpec, pool: ClientPool, record: MissionRecordSpec, role: int, experiment: str, /
    ) -> None: ...

    def startMission(self, mission: MissionSpec, /, *args: Any) -> None:
        """Start `mission` on the engine or on the `--client` clients, which replace those of the pool."""
        match args:
            case [MissionRecordSpec() as record]:
                self.__controller.start_mission(mission, ClientPool(), record, 0, "")
            case [ClientPool() as pool, MissionRecordSpec() as record, role, str(experiment)]:
                self.__controller.start_mission(mission, pool, record, role, experiment)
            case _:
                raise TypeError("startMission takes (mission, record) or (mission, pool, record, role, id).")

    def peekWorldState(self) -> WorldState:
        return self.__controller.poll_world_state(clear=False)

    def getWorldState(self) -> WorldState:
        return self.__controller.poll_world_state(clear=True)

    def sendCommand(self, command: str | bytes, key: str = "") -> None:
        if not isinstance(command, str | bytes):
            raise TypeError(f"command must be str or bytes, not {type(command).__name__}.")
        self.__controller.send_command(command if isinstance(command, str) else command.decode(), key)

    def setVideoPolicy(self, policy: VideoPolicy) -> None:
        self.__controller.get_policies().video = VideoPolicy(policy)

    def setRewardsPolicy(self, policy: RewardsPolicy) -> None:
        self.__controller.get_policies().rewards = RewardsPolicy(policy)

    def setObservationsPolicy(self, policy: ObservationsPolicy) -> None:
        self.__controller.get_policies().observations = ObservationsPolicy(policy)

    def killClient(self, client: ClientInfo) -> bool:
        """Ask `client` to exit if it was passed with `--client`. The engine cannot be killed."""
        return any(
            kill_client(configured)
            for configured in get_script_context().clients
            if (configured.ip_address, configured.control_port) == (client.ip_address, client.control_port)
        )

    def getRecordingTemporaryDirectory(self) -> str:
        return self.__controller.buffer.record.get_temporary_directory() if self.__controller.mission else ""

    def setDebugOutput(self, debug: bool) -> None:
        setLogging("", LoggingSeverityLevel.LOG_INFO if debug else LoggingSeverityLevel.LOG_OFF)

    def __str__(self) -> str:
        has_started = self.__controller.mission or self.__controller.buffer.is_over
        return f"AgentHost: {'active (with mission)' if has_started else 'uninitialised (no mission init)'}"
