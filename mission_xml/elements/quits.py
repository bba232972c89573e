"""Quit handlers, which end a mission."""

from typing import Annotated

from blockstep.mission_xml.elements import commands
from blockstep.mission_xml.elements.base import SINCE_0_37, AgentHandler, Element, OneOf, OnlyIn, XmlName
from blockstep.mission_xml.elements.common import BlockSpec, ItemSpec, MobName, Point


class ServerQuitFromTimeUp(Element):
    time_limit_ms: float
    description: str = ""


class ServerQuitWhenAnyAgentFinishes(Element):
    description: str = ""


class AgentQuit(AgentHandler):
    pass


class AgentQuitFromTimeUp(AgentQuit):
    time_limit_ms: float
    description: str = ""


class AgentQuitFromReachingPosition(AgentQuit):
    markers: Annotated[tuple[Point, ...], XmlName("Marker")]


class QuitBlock(BlockSpec, tag="Block"):
    description: str = ""


class AgentQuitFromTouchingBlockType(AgentQuit):
    blocks: tuple[QuitBlock, ...]


class QuitItem(ItemSpec, tag="Item"):
    description: str = ""


class ItemQuit(AgentHandler):
    items: tuple[QuitItem, ...]


class AgentQuitFromCollectingItem(ItemQuit):
    pass


class AgentQuitFromPossessingItem(ItemQuit, dialects=SINCE_0_37):
    pass


class AgentQuitFromCraftingItem(ItemQuit, dialects=SINCE_0_37):
    pass


class AgentQuitFromSmeltingItem(ItemQuit, dialects=SINCE_0_37):
    pass


class CaughtMob(Element, tag="Mob"):
    type: tuple[MobName, ...]
    description: str = ""
    is_global: Annotated[bool, XmlName("global")] = False


class AgentQuitFromCatchingMob(AgentQuit):
    mobs: tuple[CaughtMob, ...]


_NEARBY_VERBS = commands.NearbyCraftCommands.verbs + commands.NearbySmeltCommands.verbs
_QUOTA_VERBS = tuple(
    verb
    for handler in commands.CommandHandler.__subclasses__()
    if handler not in (commands.PlaceCommands, commands.EquipCommands)
    for verb in handler.verbs
)


class Quota(Element):
    commands: Annotated[
        tuple[Annotated[str, OneOf("command", _QUOTA_VERBS)], ...],
        OnlyIn(frozenset({"malmo"}), lambda verbs: any(verb in _NEARBY_VERBS for verb in verbs)),
    ]
    quota: int
    description: str = ""


class AgentQuitFromReachingCommandQuota(AgentQuit):
    quotas: tuple[Quota, ...] = ()
    total: int | None = None
    description: str = ""
