"""The handlers that the driver injects into a mission, and the filters that hide their output.

The injected handlers make the mod send one observation and one reward per tick, so the kth observation and
the kth reward belong to the same tick. None of them handles commands or writes to a reward dimension that the
mission uses, so the mission's rules are unchanged.
"""

from collections.abc import Mapping
from typing import Any

from blockstep.bridge.drivers.handlers import RECENT_COMMANDS_KEY, find_unused_dimension, merge_handlers
from blockstep.mission_xml.elements.observations import (
    ObservationFromFullStats,
    ObservationFromNearbyEntities,
    ObservationFromRecentCommands,
    Range,
)
from blockstep.mission_xml.elements.rewards import RewardForTimeTaken
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.rewards import MISSION_END, add_rewards, compute_time_reward, get_reward_share

PLAYER_RANGE_NAME = "blockstep_self"  # an entity range that reports only the player's client-side pose
STAT_KEYS = (
    *("XPos", "YPos", "ZPos", "Pitch", "Yaw", "WorldTime", "TotalTime"),
    *("Life", "Score", "Food", "XP", "IsAlive", "Air", "Name"),
    *("DistanceTravelled", "TimeAlive", "MobsKilled", "PlayersKilled", "DamageTaken", "DamageDealt"),
)


class Instrumentation:
    """Holds the instrumented `mission`, and converts its output to that of the original mission."""

    def __init__(self, mission: Mission) -> None:
        self._hidden_keys = {PLAYER_RANGE_NAME}
        if not mission.find(ObservationFromFullStats):
            self._hidden_keys.update(STAT_KEYS)
        if not mission.find(ObservationFromRecentCommands):
            self._hidden_keys.add(RECENT_COMMANDS_KEY)

        # The injected range goes first, because the mod misnames any range after one that is not due.
        ranges = [Range(name=PLAYER_RANGE_NAME, xrange=0.01, yrange=0.01, zrange=0.01)]
        if entities := mission.find(ObservationFromNearbyEntities):
            ranges += entities.ranges

        # A mission can have only one RewardForTimeTaken. A per-tick one already sends a reward every tick.
        # A MISSION_END one is replaced by a tick counter, from which `filter_rewards` computes its reward.
        tick_counter = self._time_reward = mission.find(RewardForTimeTaken)
        self._tick_dimension: int | None = None
        self._tick_count = 0.0
        if tick_counter is None or tick_counter.density == "MISSION_END":
            self._tick_dimension = find_unused_dimension(mission)
            tick_counter = RewardForTimeTaken(
                dimension=self._tick_dimension, initial_reward=0, delta=1, density="PER_TICK"
            )

        self.mission = merge_handlers(
            mission,
            ObservationFromFullStats(),
            ObservationFromRecentCommands(),
            ObservationFromNearbyEntities(ranges=tuple(ranges)),
            tick_counter,
        )

    def filter_observation(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """Return `observation` without the keys that only the injected handlers report."""
        return {key: value for key, value in observation.items() if key not in self._hidden_keys}

    def filter_rewards(self, raw_rewards: Mapping[int, float], *, is_final: bool = False) -> dict[int, float]:
        """Return the rewards of the original mission. Pass each reward exactly once, in order."""
        rewards = dict(raw_rewards)
        if self._tick_dimension is not None:
            self._tick_count += rewards.pop(self._tick_dimension, 0)
            if is_final and (handler := self._time_reward):
                total = compute_time_reward(
                    MISSION_END,
                    handler.initial_reward,
                    handler.delta,
                    tick_count=0,
                    delta_sum=handler.delta * self._tick_count,
                    has_ended=True,
                )
                share = get_reward_share(self.mission, handler.reward_distribution)
                add_rewards(rewards, {handler.dimension: total * share})
        return rewards
