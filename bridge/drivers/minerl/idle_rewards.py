"""Removes the rewards of the idle ticks that the driver adds while MineRL 0.4's server catches up."""

from statistics import multimode

from blockstep.bridge.drivers.handlers import find_unused_dimension
from blockstep.errors import UsageError
from blockstep.mission_xml.elements import rewards
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.syntax.layout import iter_elements

TICK_COUNT_LIMIT = 256  # the modulus of the tick count that is encoded in a reward


def has_per_tick_reward(mission: Mission) -> bool:
    """Return whether `mission` can reward a stationary player in every tick."""
    return any(
        (isinstance(element, rewards.RewardBlock) and element.behaviour == "constant")
        or (isinstance(element, rewards.RewardMarker) and not element.oneshot)
        or getattr(element, "density", None) == "PER_TICK_ACCUMULATED"
        for handler in mission.find_all(rewards.RewardHandler)
        for element in iter_elements(handler)
    )


def reject_cooldowns(mission: Mission) -> None:
    handler = mission.find(rewards.RewardForTouchingBlockType)
    if handler and any(block.behaviour == "oncePerTimeSpan" for block in handler.blocks):
        raise UsageError(
            'MineRL 0.4 cannot use behaviour="oncePerTimeSpan" with discrete steps: the cooldown also runs '
            'while the driver waits for the game. Use "constant" or "oncePerBlock", or the embedded engine.'
        )


class IdleRewardFilter:
    """Separates the reward of idling from the rewards of late events, such as pickups.

    0.4 reports one summed reward per tick. The value that recurs while the player is at rest is the idle
    reward; any difference is a late event. The first reward also includes the ticks that the game ran before
    it. To count those, `handler` adds `tick_unit` in every tick, which must be far above any real reward.
    """

    def __init__(self, mission: Mission, tick_unit: float) -> None:
        self.handler = rewards.RewardForTimeTaken(
            dimension=find_unused_dimension(mission), initial_reward=0, delta=tick_unit, density="PER_TICK"
        )
        self._idle_reward = 0.0

    def count_ticks(self, reward: float) -> int:
        return round(reward / self.handler.delta) % TICK_COUNT_LIMIT

    def remove_tick_count(self, reward: float) -> float:
        return reward - self.count_ticks(reward) * self.handler.delta

    def subtract_idle_ticks(
        self, tick_rewards: list[float], counted_ticks: range, first_tick_count: int
    ) -> None:
        """Subtract the idle reward, in place, from the `tick_rewards` outside `counted_ticks`.

        In the ticks before `counted_ticks`, the player was still at its previous position.
        """
        previous_idle_reward = self._idle_reward
        self._idle_reward = min(multimode(tick_rewards[counted_ticks.stop :] or tick_rewards[-1:]), key=abs)
        for index in range(counted_ticks.start):
            tick_rewards[index] -= previous_idle_reward
        for index in range(counted_ticks.stop, len(tick_rewards)):
            tick_rewards[index] -= self._idle_reward
        if len(counted_ticks) == 1:  # otherwise the player started in mid-air, with another idle reward
            tick_rewards[0] -= self._idle_reward * max(first_tick_count - 1, 0)
