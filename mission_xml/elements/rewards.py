"""Reward handlers. A `distribution` field divides a reward among several agents."""

from typing import Annotated, Literal

from blockstep.mission_xml.elements.base import (
    MINERL,
    SINCE_0_37,
    AgentHandler,
    Child,
    Element,
    MineRL,
    XmlName,
)
from blockstep.mission_xml.elements.common import (
    AddQuitProducer,
    BlockSpec,
    ItemSpec,
    MobName,
    NonNegativeInt,
    Pos,
)
from blockstep.mission_xml.elements.quits import CaughtMob

Density = Literal["PER_TICK", "PER_TICK_ACCUMULATED", "MISSION_END"]
Sparse = Annotated[bool, XmlName("Sparse", in_minerl="sparse")]


class RewardHandler(AgentHandler):
    dimension: NonNegativeInt = 0


class Rewarded(Element):
    reward: float
    distribution: str = ""


class RewardBlock(Rewarded, BlockSpec, tag="Block"):
    behaviour: Literal["onceOnly", "oncePerBlock", "oncePerTimeSpan", "constant"] = "oncePerBlock"
    cooldown_in_ms: float = 1000


class RewardForTouchingBlockType(RewardHandler):
    blocks: tuple[RewardBlock, ...]


class RewardMarker(Rewarded, Pos, tag="Marker"):
    tolerance: float
    oneshot: bool = True


class RewardForReachingPosition(RewardHandler):
    markers: tuple[RewardMarker, ...]


class RewardForSendingCommand(RewardHandler):
    reward: float = -1
    distribution: str = ""


class ChatMatch(Rewarded):
    description: str
    regex: str


class RewardForSendingMatchingChatMessage(RewardHandler):
    matches: tuple[ChatMatch, ...]


class RewardItem(Rewarded, ItemSpec, tag="Item"):
    pass


class RewardForCollectingItem(RewardHandler):
    items: tuple[RewardItem, ...]


class RewardForDiscardingItem(RewardHandler):
    items: tuple[RewardItem, ...]


class RewardForCollectingItemQuantity(RewardHandler, dialects=MINERL):
    items: tuple[RewardItem, ...]
    sparse: bool = True
    once: bool = False


class RewardForPossessingItem(RewardHandler, dialects=SINCE_0_37):
    items: tuple[RewardItem, ...]
    sparse: Sparse = True
    exclude_loops: MineRL[bool] = True


class RewardForCraftingItem(RewardHandler, dialects=SINCE_0_37):
    items: tuple[RewardItem, ...]
    sparse: Annotated[bool, XmlName("Sparse")] = True


class RewardForSmeltingItem(RewardHandler, dialects=SINCE_0_37):
    items: tuple[RewardItem, ...]
    sparse: Annotated[bool, XmlName("Sparse")] = True


class EndReward(Rewarded, tag="Reward"):
    description: str  # matched against the quit handlers' descriptions


class RewardForMissionEnd(RewardHandler):
    rewards: tuple[EndReward, ...]
    reward_for_death: float = 0
    reward_for_death_distribution: str = ""


class RewardForTimeTaken(RewardHandler):
    initial_reward: float
    delta: float
    density: Density
    reward_distribution: str = ""


class RewardForDistanceTraveledToCompassTarget(RewardHandler, dialects=MINERL):
    reward_per_block: float
    density: Density
    reward_distribution: str = ""


class RewardForStructureCopying(RewardHandler):
    reward_density: Child[Literal["PER_BLOCK", "MISSION_END"]]
    add_quit_producer: AddQuitProducer | None = None
    reward_scale: float = 5
    reward_distribution: str = ""
    reward_for_completion: float = 200


class RewardMob(Rewarded, tag="Mob"):
    type: tuple[MobName, ...]


class RewardForDamagingEntity(RewardHandler):
    mobs: tuple[RewardMob, ...]


class RewardCaughtMob(Rewarded, CaughtMob, tag="Mob"):
    oneshot: bool = True


class RewardForCatchingMob(RewardHandler):
    mobs: tuple[RewardCaughtMob, ...]
