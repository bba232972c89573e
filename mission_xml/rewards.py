"""Reward formulas that the engine and the drivers share."""

from collections.abc import Mapping

from blockstep.mission_xml.elements.rewards import Density, RewardForMissionEnd
from blockstep.mission_xml.ending import DEATH
from blockstep.mission_xml.model import Mission

# A handler's `density` as an integer, which compiled code can store and compare.
PER_TICK, PER_TICK_ACCUMULATED, MISSION_END = range(3)
DENSITY_CODES: dict[Density, int] = {
    "PER_TICK": PER_TICK,
    "PER_TICK_ACCUMULATED": PER_TICK_ACCUMULATED,
    "MISSION_END": MISSION_END,
}


def compute_time_reward(
    density: int, initial_reward: float, delta: float, tick_count: int, delta_sum: float, has_ended: bool
) -> float:
    """Return the reward of RewardForTimeTaken for the latest `tick_count` ticks.

    `density` is a value of `DENSITY_CODES`. `delta_sum` is `delta` summed over every tick of the mission,
    including these. The engine compiles this function, so it may use only scalar arithmetic.
    """
    if density == PER_TICK:
        return delta * tick_count
    if density == PER_TICK_ACCUMULATED:
        return tick_count * (initial_reward + delta_sum - delta * (tick_count - 1) / 2)
    return initial_reward + delta_sum if has_ended else 0.0


def add_rewards(total: dict[int, float], rewards: Mapping[int, float]) -> dict[int, float]:
    """Add `rewards` to `total` in place, by dimension, and return `total`."""
    for dimension, reward in rewards.items():
        total[dimension] = total.get(dimension, 0.0) + reward
    return total


def compute_end_reward(mission: Mission, description: str) -> float:
    """Return the reward that RewardForMissionEnd gives for an ending with `description`."""
    handler = mission.find(RewardForMissionEnd)
    if not (handler and description):
        return 0
    total = sum(
        end_reward.reward * get_reward_share(mission, end_reward.distribution)
        for part in description.split(";")
        for end_reward in handler.rewards
        if end_reward.description.lower() == part.lower()
    )
    death_reward = handler.reward_for_death * get_reward_share(mission, handler.reward_for_death_distribution)
    return total + death_reward * (description == DEATH)


def get_reward_share(mission: Mission, distribution: str) -> float:
    """Return the agent's fraction of a reward. `distribution` has the form `name:fraction name:fraction`."""
    shares = dict(share.partition(":")[::2] for share in distribution.split())
    return float(shares.get(mission.agent.name, shares.get("me", 0))) if distribution else 1
