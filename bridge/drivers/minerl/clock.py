"""Time limits, time rewards and end rewards, which the driver computes on behalf of MineRL.

The clock counts the ticks that a step requests or spends falling. It excludes the idle ticks that the driver
adds while the game's server catches up, so a mission lasts as many steps as on the engine. MineRL 1.0
implements none of these handlers.
"""

import sys
from collections.abc import Mapping, Sequence

from blockstep.engine.voxel.rules.table import iter_quit_rules
from blockstep.engine.voxel.triggers import TRIGGER_AGENT_TIME_UP
from blockstep.mission_xml.elements.quits import AgentQuitFromTimeUp, ServerQuitFromTimeUp
from blockstep.mission_xml.elements.rewards import RewardForMissionEnd, RewardForTimeTaken
from blockstep.mission_xml.ending import DEATH, MissionEnded
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.rewards import (
    DENSITY_CODES,
    add_rewards,
    compute_end_reward,
    compute_time_reward,
    get_reward_share,
)

CLOCK_HANDLERS = (AgentQuitFromTimeUp, ServerQuitFromTimeUp, RewardForTimeTaken, RewardForMissionEnd)


def remove_clock_handlers(mission: Mission) -> Mission:
    """Return `mission` without the handlers that a `MissionClock` implements."""
    quits = tuple(rule for rule in mission.server.handlers.quits if not isinstance(rule, CLOCK_HANDLERS))
    handlers = (handler for handler in mission.agent.handlers if not isinstance(handler, CLOCK_HANDLERS))
    return mission.with_server_handlers(quits=quits).with_handlers(handlers)


class MissionClock:
    """Counts a mission's ticks, and applies its `CLOCK_HANDLERS`."""

    def __init__(self, mission: Mission) -> None:
        self._mission = mission
        self._time_reward = mission.find(RewardForTimeTaken)
        limits = (*mission.find_all(AgentQuitFromTimeUp), *mission.find_all(ServerQuitFromTimeUp))
        self._time_limits = [rule for limit in limits for rule in iter_quit_rules(limit)]
        self._description_order = [
            rule.description for handler in mission.agent.handlers for rule in iter_quit_rules(handler)
        ]
        self.tick_count = 0
        self.ticks_left = min(
            (max(int(rule.amount), 0) + 1 for rule in self._time_limits), default=sys.maxsize
        )

    def advance_ticks(self, ticks: int) -> dict[int, float]:
        """Advance the clock by `ticks`, and return their time reward by dimension."""
        self.tick_count += ticks
        self.ticks_left -= ticks
        handler = self._time_reward
        if not (ticks and handler) or handler.density == "MISSION_END":
            return {}
        return self._compute_time_rewards(handler, ticks, has_ended=False)

    def create_ending(self, descriptions: Sequence[str], last_rewards: Mapping[int, float]) -> MissionEnded:
        """Return the mission's ending, with the end rewards added to the last tick's `last_rewards`.

        `descriptions` are those of the other quit handlers that fired. The server's time limit is reported
        only if nothing else ended the mission.
        """
        descriptions = list(descriptions)
        for rule in self._time_limits:
            if self.tick_count > rule.amount and (rule.trigger == TRIGGER_AGENT_TIME_UP or not descriptions):
                descriptions.append(rule.description or "")
        order = self._description_order  # the agent's handlers come first, in the mission's order
        descriptions.sort(key=lambda text: order.index(text) if text in order else len(order))
        rewards = dict(last_rewards)
        if end_handler := self._mission.find(RewardForMissionEnd):
            end_reward = sum(compute_end_reward(self._mission, description) for description in descriptions)
            add_rewards(rewards, {end_handler.dimension: end_reward})
        if (handler := self._time_reward) and handler.density == "MISSION_END":
            add_rewards(rewards, self._compute_time_rewards(handler, 0, has_ended=True))
        status = "PLAYER_DIED" if DEATH in descriptions else "ENDED"
        return MissionEnded(status=status, description=";".join(filter(None, descriptions)), rewards=rewards)

    def _compute_time_rewards(
        self, handler: RewardForTimeTaken, ticks: int, *, has_ended: bool
    ) -> dict[int, float]:
        delta_sum = handler.delta * self.tick_count
        reward = compute_time_reward(
            DENSITY_CODES[handler.density], handler.initial_reward, handler.delta, ticks, delta_sum, has_ended
        )
        return {handler.dimension: reward * get_reward_share(self._mission, handler.reward_distribution)}
