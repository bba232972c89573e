"""Recovers why a mission ended on MineRL 0.4, whose protocol reports only a `done` flag."""

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from blockstep.bridge.drivers.handlers import find_unused_dimension, transform_elements
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.elements.observations import Observation
from blockstep.mission_xml.elements.rewards import ChatMatch, EndReward, RewardForMissionEnd, RewardHandler
from blockstep.mission_xml.elements.world import DrawingDecorator
from blockstep.mission_xml.ending import DEATH
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.syntax.layout import iter_elements

MAX_DESCRIPTIONS = 12  # the number of base-4 digits that fit in the mod's 32-bit floats
REWARD_HEADROOM = 2**14  # an upper bound on one tick's reward, as a multiple of the largest reward


def compute_reward_bound(mission: Mission) -> float:
    """Return a power of two that is far above any single tick's reward in `mission`."""
    values = (
        getattr(element, field.name)
        for handler in mission.find_all(RewardHandler)
        for element in iter_elements(handler)
        for field in fields(element)  # type: ignore[arg-type]
        if "reward" in field.name
    )
    largest = max([1.0, *(abs(value) for value in values if isinstance(value, int | float))])
    return float(2 ** math.ceil(math.log2(largest * REWARD_HEADROOM)))


class EndingCodec:
    """Encodes the quit descriptions in the last tick's reward. Send `mission` with `handler` added.

    `handler` rewards each description with `unit` times a distinct power of four, so the mission must have no
    RewardForMissionEnd of its own. Base four leaves room for a description that the mod lists twice. The mod
    splits descriptions at `;` and ignores case, so one that would be ambiguous is sent under an alias.
    """

    def __init__(self, mission: Mission, unit: float | None = None) -> None:
        self._aliases = {DEATH: DEATH}  # description -> the text that is sent, in digit order
        mission_with_aliases = mission.with_handlers(map(self._alias_handler, mission.agent.handlers))
        decorators = tuple(map(self._alias_handler, mission.decorators))
        self.mission = mission_with_aliases.with_server_handlers(decorators=decorators)
        if len(self._aliases) > MAX_DESCRIPTIONS:
            raise UsageError(
                f"MineRL can distinguish at most {MAX_DESCRIPTIONS - 1} quit descriptions, but the mission "
                f"has {len(self._aliases) - 1}. Merge some of them, or use malmo://."
            )
        self._unit = unit or compute_reward_bound(mission)
        end_rewards = (
            EndReward(description=alias, reward=self._unit * 4**digit)
            for digit, alias in enumerate(self._aliases.values())
        )
        self.handler = RewardForMissionEnd(
            dimension=find_unused_dimension(mission), rewards=tuple(end_rewards)
        )

    def decode_reward(self, reward: float) -> tuple[list[str], float]:
        """Split the last tick's `reward` into the quit descriptions and the mission's own reward."""
        code = round(reward / self._unit)
        descriptions = [
            description for digit, description in enumerate(self._aliases) if code // 4**digit % 4
        ]
        return descriptions or [""], float(np.float32(reward - code * self._unit))

    def _alias_handler(self, handler: Any) -> Any:
        if isinstance(handler, DrawingDecorator | Observation):
            return handler
        return transform_elements(handler, self._alias_descriptions)

    def _alias_descriptions(self, element: Element) -> Element:
        for name in ("description", "quit_description"):
            if not isinstance(element, ChatMatch) and (description := getattr(element, name, "")):
                is_ambiguous = ";" in description or description.lower() in map(str.lower, self._aliases)
                alias = f"blockstep_ending_{len(self._aliases)}" if is_ambiguous else description
                element = replace(element, **{name: self._aliases.setdefault(description, alias)})  # type: ignore[type-var]
        return element
