"""Fault injection: the delays and races of real Minecraft, which the embedded client can reproduce."""

import random
from collections import deque
from dataclasses import dataclass, fields
from typing import Generic, TypeVar

from blockstep.errors import UsageError

ItemT = TypeVar("ItemT")


@dataclass(frozen=True, slots=True, kw_only=True)
class FaultConfig:
    """The faults to inject. An integer is a maximum delay in ticks; each delay is drawn using `seed`."""

    seed: int = 0
    stale_stats: int = 0  # full stats are the server's latest report, and are missing at first
    stale_grids: int = 0  # the same for grids and inventories, with independent delays
    late_effects: int = 0  # teleports and chat commands are acknowledged before the server runs them
    late_rewards: int = 0  # the server reports a pickup after the move's own reward
    late_messages: int = 0  # messages on different sockets are unordered, including the end of the mission
    late_frames: int = 0  # frames arrive after their observations
    busy_ticks: int = 0  # after a mission, the client rejects the next one as busy
    unobserved_last_move: bool = False  # the tick that ends a mission sends no observation
    persistent_world: bool = False  # a reused world keeps its blocks and entities

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) < 0:
                raise UsageError(f"{field.name} must not be negative, got {value}. Pass 0 to disable it.")


NO_FAULTS = FaultConfig()
ALL_FAULTS = FaultConfig(
    stale_stats=3,
    stale_grids=3,
    late_effects=2,
    late_rewards=2,
    late_messages=3,
    late_frames=3,
    busy_ticks=5,
    unobserved_last_move=True,
    persistent_world=True,
)


class DelayQueue(Generic[ItemT]):
    """A FIFO queue that delays each item by a random number of ticks, up to `max_delay_ticks`."""

    def __init__(self, max_delay_ticks: int, rng: random.Random) -> None:
        self.max_delay_ticks = max_delay_ticks
        self._rng = rng
        self._entries: deque[tuple[int, ItemT]] = deque()  # (due tick, item)

    def put(self, item: ItemT, tick: int) -> None:
        delay = self._rng.randint(0, self.max_delay_ticks) if self.max_delay_ticks else 0
        self._entries.append((tick + delay, item))

    def pop_due(self, tick: int) -> list[ItemT]:
        items = []
        while self._entries and self._entries[0][0] <= tick:
            items.append(self._entries.popleft()[1])
        return items

    def pop_all(self) -> list[ItemT]:
        items = [item for _, item in self._entries]
        self._entries.clear()
        return items
