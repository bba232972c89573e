"""The engine with simulated latency between Minecraft's client and its integrated server."""

import random
from dataclasses import replace
from typing import Any

from blockstep.bridge.drivers.handlers import (
    RECENT_COMMANDS_KEY,
    find_unused_dimension,
    get_allowed_verbs,
    get_verb,
    merge_handlers,
)
from blockstep.bridge.drivers.workarounds import find_decorator_without_placement
from blockstep.emulator.faults import DelayQueue, FaultConfig
from blockstep.engine.voxel.game import Game
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.commands import AbsoluteMovementCommands, ChatCommands
from blockstep.mission_xml.elements.observations import (
    ObservationFromFullStats,
    ObservationFromGrid,
    ObservationFromNearbyEntities,
    ObservationFromRecentCommands,
)
from blockstep.mission_xml.elements.rewards import RewardForCollectingItem, RewardForPossessingItem
from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.rewards import add_rewards

INVENTORY_KEY_PREFIXES = ("InventorySlot_", "inventor", "currentItemIndex")


class DelayedGame:
    """A `Game` with client-server delays. The protocol servers inject the other `FaultConfig` faults."""

    def __init__(
        self, mission: Mission, seed: int, faults: FaultConfig, previous_game: Game | None = None
    ) -> None:
        if decorator := find_decorator_without_placement(mission):
            raise UsageError(
                f"{decorator.tag} throws a NullPointerException in the mod if the agent has no Placement. "
                "Add one to AgentStart: the decorator replaces its position."
            )
        self.rng = random.Random(f"{faults.seed} {seed}")
        self.ending: MissionEnded | None = None
        self._faults = faults
        self._should_echo_commands = mission.find(ObservationFromRecentCommands) is not None
        self._echoed_commands: list[str] = []
        entities = mission.find(ObservationFromNearbyEntities)
        ranges = entities.ranges if entities else ()
        self._range_names = list(dict.fromkeys(entity_range.name for entity_range in ranges))

        handlers = mission.agent.handlers if faults.late_effects else ()
        self._delayed_verbs = get_allowed_verbs(handlers, ChatCommands) | get_allowed_verbs(
            handlers, AbsoluteMovementCommands
        )
        self._delayed_commands = DelayQueue[str](faults.late_effects, self.rng)

        # Pickup rewards are redirected to an unused dimension, so that they alone can be delayed.
        self._delayed_pickups = DelayQueue[float](faults.late_rewards, self.rng)
        self._delayed_dimension: int | None = None
        pickup_handler = mission.find(RewardForCollectingItem) or mission.find(RewardForPossessingItem)
        if faults.late_rewards and pickup_handler:
            self._pickup_dimension = pickup_handler.dimension
            self._delayed_dimension = find_unused_dimension(mission)
            mission = merge_handlers(mission, replace(pickup_handler, dimension=self._delayed_dimension))

        self.game = Game(mission, seed, previous_game if faults.persistent_world else None)
        self._stat_keys = set(self.game.get_stats()) if mission.find(ObservationFromFullStats) else set()
        grid_handlers = mission.find_all(ObservationFromGrid)
        self._grid_keys = {grid.name for handler in grid_handlers for grid in handler.grids}
        self._stats = _StaleReport(DelayQueue(faults.stale_stats, self.rng))
        self._grids = _StaleReport(DelayQueue(faults.stale_grids, self.rng))

    def send_command(self, command: str) -> bool:
        """Run or enqueue `command`, and return whether a handler accepted it."""
        verb = get_verb(command)
        if verb in self._delayed_verbs:
            self._delayed_commands.put(command, self.game.ticks)
        elif not self.game.run_command(command):
            return False
        if self._should_echo_commands:
            self._echoed_commands.append(f"{verb} {command.partition(' ')[2]}")
        return True

    def run_tick(self) -> None:
        for command in self._delayed_commands.pop_due(self.game.ticks):
            self.game.run_command(command)
        self.game.tick()
        if self.game.ending and not self.ending:
            rewards = self._add_delayed_pickups(dict(self.game.ending.rewards))
            self.ending = replace(self.game.ending, rewards=rewards)

    def pop_rewards(self) -> dict[int, float]:
        return self._add_delayed_pickups(self.game.pop_rewards())

    def observe(self) -> dict[str, Any]:
        """Return this tick's observation. Call it once per tick.

        The observation after the mission's end, which the mod never sends, is not delayed.
        """
        observation = self.game.observe()
        # The mod reports the kth Range that is due under the name of the kth Range that is listed.
        due_lists = [observation.pop(name) for name in self._range_names if name in observation]
        observation.update(zip(self._range_names, due_lists, strict=False))
        if self._echoed_commands:
            observation[RECENT_COMMANDS_KEY] = self._echoed_commands
            self._echoed_commands = []
        else:
            observation.pop(RECENT_COMMANDS_KEY, None)
        if self._faults.stale_stats and not self.ending:
            self._stats.substitute_values(observation, self._stat_keys, self.game.ticks)
        if self._faults.stale_grids and not self.ending:
            inventory_keys = {key for key in observation if key.startswith(INVENTORY_KEY_PREFIXES)}
            self._grids.substitute_values(observation, self._grid_keys | inventory_keys, self.game.ticks)
        return observation

    def _add_delayed_pickups(self, rewards: dict[int, float]) -> dict[int, float]:
        if self._delayed_dimension in rewards:
            self._delayed_pickups.put(rewards.pop(self._delayed_dimension), self.game.ticks)
        pickups = self._delayed_pickups
        due_rewards = pickups.pop_all() if self.game.ending else pickups.pop_due(self.game.ticks)
        for reward in due_rewards:
            add_rewards(rewards, {self._pickup_dimension: reward})
        return rewards


class _StaleReport:
    """Observation keys that the mod requests from the server in every tick, and receives with a delay."""

    def __init__(self, reports: DelayQueue[dict[str, Any]]) -> None:
        self._reports = reports
        self._latest_report: dict[str, Any] = {}

    def substitute_values(self, observation: dict[str, Any], keys: set[str], tick: int) -> None:
        """Replace `keys` in `observation` with their values in the latest report that has arrived."""
        self._reports.put({key: observation.pop(key) for key in list(observation) if key in keys}, tick)
        if arrived_reports := self._reports.pop_due(tick):
            self._latest_report = arrived_reports[-1]
        observation.update(self._latest_report)
