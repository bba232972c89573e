"""Rules for sending a step's commands so that the mod executes and acknowledges each of them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from blockstep.bridge.drivers.handlers import get_allowed_verbs, get_verb, validate_commands
from blockstep.mission_xml.elements.commands import (
    ContinuousMovementCommands,
    DiscreteMovementCommands,
    HumanLevelCommands,
    TurnBasedCommands,
)
from blockstep.mission_xml.elements.quits import AgentQuitFromReachingCommandQuota
from blockstep.mission_xml.elements.rewards import RewardForMissionEnd
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.rewards import compute_end_reward

_WORLD_CHANGING_VERBS = {"attack", "use", "jumpuse"}
_SIGNED_MOVE_VERBS = {"move", "strafe"}


class CommandScheduler:
    """Classifies the commands of one mission, and groups them into batches of one tick each."""

    def __init__(self, mission: Mission) -> None:
        handlers = mission.agent.handlers
        self.verbs = get_allowed_verbs(handlers)
        self._discrete_verbs = get_allowed_verbs(handlers, DiscreteMovementCommands)
        continuous_verbs = get_allowed_verbs(handlers, ContinuousMovementCommands)
        self._held_verbs = continuous_verbs | get_allowed_verbs(handlers, HumanLevelCommands)
        self._turn_based_verbs = get_allowed_verbs(mission.find_all(TurnBasedCommands))
        self._mission = mission
        self._has_quota = mission.find(AgentQuitFromReachingCommandQuota) is not None

    @property
    def stops_automatically(self) -> bool:
        """Whether the player stops without a further command, so that a step can wait for a fall to end."""
        return not self._held_verbs

    def split_into_batches(self, commands: Sequence[str]) -> list[list[str]]:
        """Group consecutive `commands` that can safely run in the same tick.

        If two moves share a tick, the mod skips the touch reward of the first. If a command ends the mission
        while another is queued, the mod adds the end reward twice. Such commands get a batch each. The
        exception is a repeated jump, which crosses a gap only if the repeats share a tick.
        """
        batches: list[list[str]] = []
        for needs_own_tick, group in groupby(validate_commands(commands), self._needs_own_tick):
            batch = list(group)
            if not needs_own_tick:
                batches.append(batch)
                continue
            for command, repeats in groupby(batch):
                if self._is_jump(command):
                    batches.append(list(repeats))
                else:
                    batches += ([repeat] for repeat in repeats)
        return batches

    def is_acknowledged(self, command: str) -> bool:
        """Return False if the mod is certain to drop `command` without echoing it."""
        verb = get_verb(command)
        if verb in _SIGNED_MOVE_VERBS and verb not in self._held_verbs:
            return verb in self.verbs and not _is_zero(command.partition(" ")[2])
        return verb in self.verbs

    def runs_on_server(self, command: str) -> bool:
        """Return whether `command` runs on the game's server, and so takes effect after its echo."""
        verb = get_verb(command)
        return verb in _WORLD_CHANGING_VERBS or verb in self.verbs - self._discrete_verbs - self._held_verbs

    def needs_turn(self, command: str) -> bool:
        return get_verb(command) in self._turn_based_verbs

    def deduplicate_ending(self, ending: MissionEnded) -> MissionEnded:
        """Undo the doubling of `ending`'s causes and end reward, which happens if commands share a tick."""
        causes = ending.description.split(";")
        causes = causes[: len(causes) // 2]
        if not causes or ";".join(causes * 2) != ending.description:
            return ending
        rewards = dict(ending.rewards)
        description = ";".join(causes)
        if (handler := self._mission.find(RewardForMissionEnd)) and handler.dimension in rewards:
            rewards[handler.dimension] -= compute_end_reward(self._mission, description)
        return replace(ending, description=description, rewards=rewards)

    def _is_jump(self, command: str) -> bool:
        verb = get_verb(command)
        return (
            verb.startswith("jump")
            and verb in self._discrete_verbs - self._turn_based_verbs - _WORLD_CHANGING_VERBS
        )

    def _needs_own_tick(self, command: str) -> bool:
        verb = get_verb(command)
        return (
            self._has_quota
            or verb == "quit"
            or verb in self._discrete_verbs
            or verb in self._turn_based_verbs
        )


def _is_zero(argument: str) -> bool:
    try:
        return float(argument) == 0
    except ValueError:
        return False
