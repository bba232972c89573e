"""How each MalmoEnv dialect runs a mission and reports it. A step is always one tick."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

from blockstep.bridge.drivers.framing import WireError
from blockstep.bridge.drivers.handlers import get_allowed_verbs
from blockstep.bridge.drivers.minerl import wire
from blockstep.bridge.drivers.minerl.inventory_0_4 import (
    EQUIPMENT_SLOTS_0_4,
    convert_command_slots,
    convert_slot_from_0_4,
)
from blockstep.bridge.drivers.minerl.mission_0_4 import interpret_mission_as_0_4, opens_screen
from blockstep.bridge.drivers.minerl.observation_keys import (
    convert_observation_to_0_4,
    convert_observation_to_1_0,
)
from blockstep.emulator.delayed_game import DelayedGame
from blockstep.emulator.faults import NO_FAULTS, FaultConfig
from blockstep.emulator.listener import encode_observation, resolve_seed
from blockstep.engine.voxel.game import Game
from blockstep.engine.voxel.observations.observer import ItemStack, JsonObject
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.commands import HumanLevelCommands
from blockstep.mission_xml.elements.observations import VideoProducer
from blockstep.mission_xml.model import Mission

KEYS_1_0 = frozenset(HumanLevelCommands.verbs) - {"moveMouse"}


class SteppedMissionRun(ABC):
    """One mission that advances only on request."""

    def __init__(
        self, mission: Mission, seed: int | None, faults: FaultConfig, previous_game: Game | None
    ) -> None:
        if mission.find(VideoProducer) is None:
            raise UsageError("The mission needs a VideoProducer, because every step's reply has a frame.")
        self.delayed_game = DelayedGame(mission, resolve_seed(seed), faults, previous_game)
        self.game = self.delayed_game.game
        self.faults = faults
        self.done = False

    @abstractmethod
    def handle_peek(self) -> list[bytes]:
        """Return the messages of the reply to a Peek request."""

    @abstractmethod
    def handle_step(self, commands: list[str], with_info: bool) -> list[bytes]:
        """Run one tick with `commands`, and return the messages of the reply."""

    def _send_commands(self, commands: list[str]) -> None:
        for command in commands:
            self.delayed_game.send_command(command)

    def _run_tick(self) -> float:
        """Run one tick and return its reward, summed over the dimensions as these protocols report it."""
        self.delayed_game.run_tick()
        reward = sum(self.delayed_game.pop_rewards().values())
        if self.delayed_game.ending:
            self.done = True
            reward += sum(self.delayed_game.ending.rewards.values())
        return reward

    def _encode_frame(self) -> bytes:
        return self.game.render_frame()[::-1].tobytes()


class MalmoEnvRun(SteppedMissionRun):
    """MalmoEnv 0.37. Real Malmo replies before it runs the commands; `late_messages` reproduces that."""

    def handle_peek(self) -> list[bytes]:
        return [self._encode_frame(), bytes([self.done])]

    def handle_step(self, commands: list[str], with_info: bool) -> list[bytes]:
        if self.done:
            return [b"", wire.STEP_RESULT.pack(0, True, False)] + [b""] * with_info
        if not self.faults.late_messages:
            self._send_commands(commands)
        reward = self._run_tick()
        frame = self._encode_frame()
        observation = {} if self.done and self.faults.unobserved_last_move else self.delayed_game.observe()
        if self.faults.late_messages:
            self._send_commands(commands)
        info = encode_observation(observation) if observation else b""
        return [frame, wire.STEP_RESULT.pack(reward, self.done, True)] + [info] * with_info


class MineRLRun(SteppedMissionRun):
    """The behaviour that MineRL 0.4 and 1.0 share."""

    def __init__(
        self, mission: Mission, seed: int | None, faults: FaultConfig, previous_game: Game | None
    ) -> None:
        super().__init__(mission, seed, faults, previous_game)
        self._unreported_reward = 0.0

    def handle_peek(self) -> list[bytes]:
        """Like the mod, tick until the server first reports, and defer the reward to the next step."""
        while self.game.ticks < self.faults.stale_grids and not self.done:
            self.delayed_game.observe()
            self._unreported_reward += self._run_tick()
        return [self._encode_frame(), self._encode_info(), bytes([self.done])]

    def handle_step(self, commands: list[str], with_info: bool) -> list[bytes]:
        if self.done:
            raise WireError("Received a step after the end of the mission.")
        reward = self._unreported_reward + self._run_commands(commands)
        self._unreported_reward = 0.0
        info = self._encode_info()
        return [self._encode_frame(), wire.STEP_RESULT.pack(reward, self.done, True)] + [info] * with_info

    def _run_commands(self, commands: list[str]) -> float:
        self._send_commands(commands)
        return self._run_tick()

    @abstractmethod
    def _encode_info(self) -> bytes: ...


class MineRL04Run(MineRLRun):
    """MineRL 0.4, including the bugs that `mission_0_4` and `inventory_0_4` describe."""

    def __init__(
        self, mission: Mission, seed: int | None, faults: FaultConfig, previous_game: Game | None
    ) -> None:
        mission, self._stored_stacks = interpret_mission_as_0_4(mission)
        faults = replace(faults, stale_stats=0)  # 0.4 computes its statistics on the game's client
        super().__init__(mission, seed, faults, previous_game)
        self._has_inventory_key = "inventory" in get_allowed_verbs(mission.agent.handlers, HumanLevelCommands)

    def _run_commands(self, commands: list[str]) -> float:
        if self._has_inventory_key and any(map(opens_screen, commands)):
            self.done = True
            raise WireError("`inventory 1` opens a screen, which crashes MineRL 0.4. Do not send it.")
        return super()._run_commands(
            [convert_command_slots(command, convert_slot_from_0_4) for command in commands]
        )

    def _encode_info(self) -> bytes:
        game = self.game
        observation = self.delayed_game.observe()
        if "equipped_items" in observation:
            stacks = game.get_inventory()
            observation["equipped_items"] = {
                name: _describe_equipment(stacks[slot]) for name, slot in EQUIPMENT_SLOTS_0_4.items()
            }
        return encode_observation(
            convert_observation_to_0_4(
                observation, game.saturation, game.get_distances(), self._stored_stacks
            )
        )


def _describe_equipment(stack: ItemStack) -> JsonObject:
    item = {"type": stack.type, "metadata": stack.metadata, "quantity": stack.quantity}
    damage = {"currentDamage": stack.damage if stack.max_damage else -1, "maxDamage": stack.max_damage or -1}
    return item | damage if stack.quantity else {}


class MineRL10Run(MineRLRun):
    """MineRL 1.0, for a mission from `interpret_mission_as_1_0`. It has no delays or world reuse."""

    def __init__(
        self, mission: Mission, seed: int | None, faults: FaultConfig, previous_game: Game | None
    ) -> None:
        seed = mission.agent.start.world_seed if seed is None else seed
        super().__init__(mission, seed, NO_FAULTS, None)
        self._keys_down: set[str] = set()

    def _run_commands(self, commands: list[str]) -> float:
        keys_down: set[str] = set()
        camera_commands = []
        try:
            for verb, *arguments in filter(None, map(str.split, commands)):
                if verb == "camera":
                    pitch, yaw = map(float, arguments[:2])
                    camera_commands = [f"camera {pitch} {yaw}"] if math.isfinite(pitch + yaw) else []
                elif arguments and verb != "dwheel" and int(arguments[0]) == 1 and verb in KEYS_1_0:
                    keys_down.add(verb)
        except ValueError as error:
            raise WireError(f"MineRL 1.0 cannot parse a command: {error}.") from error
        changed_keys = sorted(keys_down ^ self._keys_down)
        self._keys_down = keys_down
        return super()._run_commands(
            [*(f"{key} {key in keys_down:d}" for key in changed_keys), *camera_commands]
        )

    def _encode_info(self) -> bytes:
        return encode_observation(
            convert_observation_to_1_0(self.delayed_game.observe(), self.game.saturation)
        )
