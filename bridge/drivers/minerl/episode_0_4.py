"""A mission on MineRL 0.4, which runs all of Malmo's handlers and ticks only on request.

The pose and the frame come from the game's client, so they belong to the requested tick. Grids, the
inventory, pickups and chat commands go through the game's server and arrive a few ticks later. A step with a
one-off command, such as a discrete move, therefore adds idle ticks until the player has landed and those
results have arrived.

A step that only holds keys lasts exactly its ticks, because the player would keep moving during idle ticks.
Its grids and inventory lag as they do in the game, and a late pickup is rewarded in the next step.
"""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from blockstep.bridge.drivers.handlers import RECENT_COMMANDS_KEY, get_allowed_verbs, get_verb, merge_handlers
from blockstep.bridge.drivers.minerl.clock import MissionClock, remove_clock_handlers
from blockstep.bridge.drivers.minerl.ending_code import EndingCodec, compute_reward_bound
from blockstep.bridge.drivers.minerl.idle_rewards import (
    TICK_COUNT_LIMIT,
    IdleRewardFilter,
    has_per_tick_reward,
    reject_cooldowns,
)
from blockstep.bridge.drivers.minerl.inventory_0_4 import InventoryViews
from blockstep.bridge.drivers.minerl.item_rewards_0_4 import ItemRewardTracker, needs_item_rewards
from blockstep.bridge.drivers.minerl.mission_0_4 import translate_command_to_0_4, translate_mission_to_0_4
from blockstep.bridge.drivers.minerl.observation_keys import (
    STAT_KEYS_0_4,
    convert_observation_from_0_4,
    pop_stats_0_4,
)
from blockstep.bridge.drivers.minerl.session import (
    PLACEHOLDER_VIDEO,
    MineRLSession,
    TickReply,
)
from blockstep.bridge.drivers.workarounds import apply_workarounds
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.base import AgentHandler
from blockstep.mission_xml.elements.commands import (
    ContinuousMovementCommands,
    HumanLevelCommands,
    TurnBasedCommands,
)
from blockstep.mission_xml.elements.observations import (
    ObservationFromChat,
    ObservationFromFullInventory,
    ObservationFromFullStats,
    ObservationFromGrid,
    ObservationFromNearbyEntities,
    ObservationFromRecentCommands,
    VideoProducer,
)
from blockstep.mission_xml.elements.rewards import RewardHandler
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.rewards import add_rewards
from blockstep.tasks.client import ClientStep
from blockstep.utils.logs import log_warning_once

# A command reaches the server within one tick, and the server's next report takes up to three more.
SETTLE_TICKS = 5
MAX_IDLE_TICKS = 60  # bounds the wait for a player that is being pushed or never lands
TELEPORT_TICKS = 2  # setting the height stops the fall, so the player is on the ground in the second tick
EVENT_KEYS = (RECENT_COMMANDS_KEY, "Chat")

# Parsing all the statistics on every tick would be too slow, so the position is compared as raw text.
_POSITION_PATTERN = re.compile(rb'"[xyz]pos":[^,}]*')
_HEIGHT_PATTERN = re.compile(rb'"ypos":[^,}]*')


class MineRL04Episode:
    """One mission on MineRL 0.4. Connect its `session` before the first step."""

    def __init__(self, mission: Mission, seed: int) -> None:
        self._clock = MissionClock(mission)
        mission = remove_clock_handlers(mission)
        self._held_verbs = _find_held_verbs(mission)
        if not self._held_verbs:
            reject_cooldowns(mission)
        self._item_rules = ItemRewardTracker(mission) if needs_item_rewards(mission) else None
        mission = self._item_rules.mission if self._item_rules else mission
        self._reward_dimension = _get_summed_dimension(mission)
        self._inventory_views = InventoryViews(mission)
        video = mission.find(VideoProducer)
        self._shows_stats = mission.find(ObservationFromFullStats) is not None
        self._has_stats = self._shows_stats or not self._held_verbs  # needed to detect a player at rest

        injected_handlers: list[AgentHandler] = [video or PLACEHOLDER_VIDEO]
        if self._has_stats:
            _reject_reserved_names(mission)
            injected_handlers.append(ObservationFromFullStats())
        if self._item_rules or self._inventory_views.needs_stacks:
            injected_handlers.append(ObservationFromFullInventory(flat=False))
        self._range_periods: dict[str, int] = {}
        if entities := mission.find(ObservationFromNearbyEntities):
            # The driver applies the update frequencies itself, because the mod would count idle ticks.
            self._range_periods = {
                entity_range.name: max(entity_range.update_frequency, 1) for entity_range in entities.ranges
            }
            ranges = tuple(replace(entity_range, update_frequency=1) for entity_range in entities.ranges)
            injected_handlers.append(replace(entities, ranges=ranges))
        unit = compute_reward_bound(mission)
        needs_idle_filter = has_per_tick_reward(mission)
        self._ending_codec = EndingCodec(mission, unit * TICK_COUNT_LIMIT if needs_idle_filter else unit)
        sent_mission = merge_handlers(
            self._ending_codec.mission, *injected_handlers, self._ending_codec.handler
        )
        self._idle_filter = IdleRewardFilter(sent_mission, unit) if needs_idle_filter else None
        if self._idle_filter:
            sent_mission = merge_handlers(sent_mission, self._idle_filter.handler)
        self.session = MineRLSession(
            translate_mission_to_0_4(apply_workarounds(sent_mission)), "minerl", seed
        )

        self._must_settle = lru_cache(256)(partial(_must_settle, self._held_verbs))
        self._turn_verbs = get_allowed_verbs(mission.find_all(TurnBasedCommands))
        verbs = get_allowed_verbs(mission.agent.handlers)
        self._teleport_verbs = frozenset() if self._held_verbs else verbs & {"tp", "tpy"}
        self._has_video = video is not None
        self._has_delayed_observations = bool(
            mission.find(ObservationFromGrid) or self._inventory_views.needs_stacks
        )
        self._has_events = bool(
            mission.find(ObservationFromRecentCommands) or mission.find(ObservationFromChat)
        )
        self._turn_key = ""
        self._last_position: list[bytes] = []  # at the end of the last step
        self._item_rewards: list[dict[int, float]] = []  # one entry per tick of the current step
        self._item_quit_descriptions: list[str] = []

    def run_initial_step(self) -> ClientStep:
        """Run one idle step, which collects the reward that accumulated before the Peek request."""
        return self._run_ticks("", 1, settle=not self._held_verbs)

    def step(self, commands: Sequence[str], ticks: int) -> ClientStep:
        settle = self._must_settle(*commands)
        if settle and not self._teleport_verbs.isdisjoint(map(get_verb, commands)):
            ticks = max(ticks, TELEPORT_TICKS)
        commands = _translate_commands(*commands)
        if self._turn_verbs:
            commands = [
                f"{self._turn_key} {command}" if get_verb(command) in self._turn_verbs else command
                for command in commands
            ]
        return self._run_ticks("\n".join(commands), ticks, settle)

    def _run_ticks(self, commands: str, ticks: int, settle: bool) -> ClientStep:
        """Send `commands` and run `ticks` ticks, followed by idle ticks if `settle` is set."""
        ticks = min(max(ticks, 1), self._clock.ticks_left)
        self._item_rewards = []
        replies = [self._run_tick(commands)]
        while len(replies) < ticks and not (replies[-1].done or self._item_quit_descriptions):
            replies.append(self._run_tick())
        idle_filter = self._idle_filter
        first_tick_count = idle_filter.count_ticks(replies[0].reward) if idle_filter else 1
        is_stale = False
        if settle or first_tick_count > 1:
            is_stale = not self._idle_until_settled(replies) and self._has_delayed_observations

        last_reply = replies[-1]
        tick_rewards = [reply.reward for reply in replies]
        if idle_filter:
            tick_rewards = [idle_filter.remove_tick_count(reward) for reward in tick_rewards]
        descriptions: list[str] = []
        if last_reply.done:
            descriptions, tick_rewards[-1] = self._ending_codec.decode_reward(tick_rewards[-1])
        counted_ticks = self._find_counted_ticks(replies, ticks)
        if idle_filter:
            idle_filter.subtract_idle_ticks(tick_rewards, counted_ticks, first_tick_count)

        # The last counted tick is summed separately for the ending. The idle ticks after it belong to it.
        last_index = counted_ticks[-1]
        rewards = (
            self._sum_rewards(len(counted_ticks) - 1, tick_rewards, slice(last_index)) if last_index else {}
        )
        last_rewards = self._sum_rewards(1, tick_rewards, slice(last_index, None))
        ending = None
        if last_reply.done or self._item_quit_descriptions or not self._clock.ticks_left:
            ending = self._clock.create_ending(descriptions + self._item_quit_descriptions, last_rewards)
        add_rewards(rewards, ending.rewards if ending else last_rewards)
        return ClientStep(
            observation={} if is_stale else self._build_observation(replies),
            rewards=rewards,
            frame=self.session.decode_pixels(last_reply) if self._has_video else None,
            ending=ending,
        )

    def _run_tick(self, commands: str = "") -> TickReply:
        reply = self.session.run_tick(commands)
        if self._item_rules and not self._item_quit_descriptions:
            rewards, self._item_quit_descriptions = self._item_rules.evaluate_tick(self.session, reply)
            self._item_rewards.append(rewards)
        return reply

    def _find_counted_ticks(self, replies: list[TickReply], ticks: int) -> range:
        """Return the indices of the ticks that the engine would run: those requested or spent falling."""
        if self._held_verbs:
            return range(min(ticks, len(replies)))
        # A teleport goes through the game's server, so the ticks before it takes effect are also idle.
        previous_position = self._last_position
        self._last_position = _POSITION_PATTERN.findall(replies[-1].info)
        start = 0
        if self._last_position != previous_position:
            first_move_index = next(
                index
                for index, reply in enumerate(replies)
                if _POSITION_PATTERN.findall(reply.info) != previous_position
            )
            start = min(first_move_index, max(len(replies) - ticks, 0))
        tick_count = min(max(ticks, _count_ticks_to_land(replies[start:])), self._clock.ticks_left)
        return range(start, min(start + tick_count, len(replies)))

    def _idle_until_settled(self, replies: list[TickReply]) -> bool:
        """Append idle ticks until the server's reports are current. Return False if the mission ends."""

        def get_position(reply: TickReply) -> list[bytes]:
            # With held keys the player may never stop, so the position is ignored.
            return [] if self._held_verbs else _POSITION_PATTERN.findall(reply.info)

        recent_positions = deque(map(get_position, replies[-SETTLE_TICKS - 1 :]), SETTLE_TICKS + 1)
        for _ in range(MAX_IDLE_TICKS):
            if recent_positions.count(recent_positions[-1]) > SETTLE_TICKS:
                break
            if replies[-1].done:
                return False
            replies.append(self._run_tick())
            recent_positions.append(get_position(replies[-1]))
        return True

    def _sum_rewards(self, ticks: int, tick_rewards: list[float], indices: slice) -> dict[int, float]:
        """Advance the clock by `ticks`, and return its reward plus those of the ticks at `indices`."""
        rewards = self._clock.advance_ticks(ticks)
        for item_rewards in self._item_rewards[indices]:
            add_rewards(rewards, item_rewards)
        if any(tick_rewards[indices]):
            add_rewards(rewards, {self._reward_dimension: sum(tick_rewards[indices])})
        return rewards

    def _build_observation(self, replies: list[TickReply]) -> dict[str, Any]:
        info = self.session.decode_info(replies[-1])
        if self._has_events:
            infos = [*map(self.session.decode_info, replies[:-1]), info]
            events = {
                key: [event for tick_info in infos for event in tick_info.get(key, ())] for key in EVENT_KEYS
            }
            info |= {key: entries for key, entries in events.items() if entries}
        self._turn_key = info.get("turn_key", "")
        stats = pop_stats_0_4(info) if self._has_stats else {}
        for name, period in self._range_periods.items():
            if self._clock.tick_count % period:
                info.pop(name, None)
        self._inventory_views.rewrite_observation(convert_observation_from_0_4(info))
        return info | stats if self._shows_stats else info


@lru_cache(256)  # action spaces are small
def _translate_commands(*commands: str) -> tuple[str, ...]:
    return tuple(map(translate_command_to_0_4, commands))


def _count_ticks_to_land(replies: list[TickReply]) -> int:
    heights = [_HEIGHT_PATTERN.findall(reply.info) for reply in replies]
    return 1 + max(
        (index for index in range(1, len(replies)) if heights[index] != heights[index - 1]), default=0
    )


def _reject_reserved_names(mission: Mission) -> None:
    names = {grid.name for handler in mission.find_all(ObservationFromGrid) for grid in handler.grids}
    names |= {
        entity_range.name
        for handler in mission.find_all(ObservationFromNearbyEntities)
        for entity_range in handler.ranges
    }
    if reserved_names := sorted(names & STAT_KEYS_0_4):
        raise UsageError(f"MineRL reports a statistic as {reserved_names[0]!r}. Rename that Grid or Range.")


def _find_held_verbs(mission: Mission) -> frozenset[str]:
    """Return the verbs whose effect persists across ticks. If handlers share a verb, the first one wins."""
    is_held = {
        verb: isinstance(handler, ContinuousMovementCommands | HumanLevelCommands)
        for handler in reversed(mission.agent.handlers)
        for verb in get_allowed_verbs([handler])
    }
    return frozenset(verb for verb, held in is_held.items() if held)


def _must_settle(held_verbs: frozenset[str], *commands: str) -> bool:
    """Return whether `commands` need idle ticks. Held keys, `camera` and no-ops like `place none` do not."""
    immediate_verbs = held_verbs | {"camera"}
    are_immediate = (
        get_verb(command) in immediate_verbs or command.endswith(" none") for command in commands
    )
    return not (held_verbs and all(are_immediate))


def _get_summed_dimension(mission: Mission) -> int:
    """Return the dimension that receives MineRL's reward, which is the sum over all dimensions."""
    dimensions = sorted({handler.dimension for handler in mission.find_all(RewardHandler)}) or [0]
    if len(dimensions) > 1:
        log_warning_once(
            f"MineRL adds up the reward dimensions {dimensions}. Their sum is reported in the first."
        )
    return dimensions[0]
