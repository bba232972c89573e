"""A summary of the blocks, items and commands in a mission, for conditional diagnostics."""

from collections.abc import Collection, Iterable

from blockstep.mission_xml.diagnostics.compatibility import find_dialects
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.elements.commands import CommandHandler, DiscreteMovementCommands
from blockstep.mission_xml.elements.decorators import BlockChoice, RandomPlacement, WaypointItem
from blockstep.mission_xml.elements.world import (
    BlockState,
    ContainedObject,
    DrawEntity,
    DrawItem,
    DrawLine,
    FlatWorldGenerator,
)
from blockstep.mission_xml.model import InventoryObject, Mission
from blockstep.mission_xml.syntax.superflat import parse_superflat

# For each item: the blocks with a different name that drop it.
_SOURCE_BLOCKS = {
    "cobblestone": "stone", "dirt": "grass farmland mycelium grass_path", "coal": "coal_ore",
    "dye": "lapis_ore cocoa", "diamond": "diamond_ore", "emerald": "emerald_ore", "quartz": "quartz_ore",
    "redstone": "redstone_ore lit_redstone_ore redstone_wire", "string": "web tripwire", "stick": "deadbush",
    "book": "bookshelf", "snowball": "snow snow_layer", "clay_ball": "clay", "glowstone_dust": "glowstone",
    "melon": "melon_block", "obsidian": "ender_chest", "prismarine_crystals": "sea_lantern",
    "wheat_seeds": "wheat tallgrass", "carrot": "carrots", "potato": "potatoes",
    "beetroot_seeds": "beetroots",
    "chorus_fruit": "chorus_plant", "sapling": "leaves leaves2", "apple": "leaves leaves2", "flint": "gravel",
    "stone_slab": "double_stone_slab", "stone_slab2": "double_stone_slab2", "furnace": "lit_furnace",
    "wooden_slab": "double_wooden_slab", "purpur_slab": "purpur_double_slab", "log": "log2", "log2": "log",
    "sign": "standing_sign wall_sign", "banner": "standing_banner wall_banner",
    "redstone_torch": "unlit_redstone_torch", "redstone_lamp": "lit_redstone_lamp",
    "repeater": "unpowered_repeater powered_repeater", "daylight_detector": "daylight_detector_inverted",
    "comparator": "unpowered_comparator powered_comparator",
}  # fmt: skip


def get_block_names(element: Element) -> tuple[str, ...]:
    """Return the names of the blocks that `element` places in the world."""
    match element:
        case DrawLine(steptype=str(steptype)):
            return element.type, steptype
        case BlockState(type=name) | RandomPlacement(block=name):
            return (name,)
        case BlockChoice(type=names):
            return names
        case FlatWorldGenerator(generator_string=text):
            return tuple(dict.fromkeys(layer.block for layer in parse_superflat(text).layers))
    return ()


def get_item_names(element: Element) -> tuple[str, ...]:
    """Return the names of the items that `element` places in the world or in an inventory."""
    match element:
        case InventoryObject(type=name) | DrawItem(type=name) | ContainedObject(type=name):
            return (name,)
        case WaypointItem(type=names):
            return names
    return ()


class MissionContents:
    """The blocks, items and allowed commands of a mission."""

    def __init__(self, mission: Mission, elements: Iterable[Element]) -> None:
        self.mission = mission
        self.dialects = find_dialects(mission)
        self.inventory = mission.agent.start.inventory or ()
        # The first element that contains each block or item, by name.
        self.blocks: dict[str, Element] = {}
        self.items: dict[str, Element] = {}
        self.has_collectable_items = False
        for element in elements:
            for name in get_block_names(element):
                self.blocks.setdefault(name, element)
            for name in get_item_names(element):
                self.items.setdefault(name, element)
            self.has_collectable_items |= isinstance(
                element, DrawItem | WaypointItem | ContainedObject | DrawEntity
            )
        # The handler that executes each verb, which is the first one that allows it.
        self.handlers: dict[str, CommandHandler] = {}
        for handler in mission.find_all(CommandHandler):
            for verb in handler.allowed_verbs:
                self.handlers.setdefault(verb, handler)

    def allows_any(self, *verbs: str) -> bool:
        return any(verb in self.handlers for verb in verbs)

    def is_discrete(self, verb: str) -> bool:
        """Return whether DiscreteMovementCommands executes `verb`."""
        return isinstance(self.handlers.get(verb), DiscreteMovementCommands)

    def is_key_press(self, verb: str) -> bool:
        """Return whether `verb` presses a key, and therefore follows the game's normal input rules."""
        return verb in self.handlers and not self.is_discrete(verb) and self.mission.agent.mode != "Spectator"

    def can_dig(self) -> bool:
        """Return whether a block that the agent breaks can drop an item."""
        return self.is_discrete("attack") or (
            self.is_key_press("attack") and self.mission.agent.mode == "Survival"
        )

    def can_gain_items(self) -> bool:
        return self.has_collectable_items or self.can_dig() or self.allows_any("craft")

    def has_item_rules(self) -> bool:
        """Return whether a reward handler or a quit handler counts items."""
        return any(hasattr(handler, "items") for handler in self.mission.agent.handlers)

    def can_have_pickaxe(self) -> bool:
        return self.allows_any("craft") or any(name.endswith("_pickaxe") for name in self.items)

    def can_drop_any(self, items: Collection[str]) -> bool:
        """Return whether a block in the world can drop one of `items`."""
        if not isinstance(self.mission.generator, FlatWorldGenerator):
            return True
        source_blocks = (block for item in items for block in (item, *_SOURCE_BLOCKS.get(item, "").split()))
        return any(block in self.blocks for block in source_blocks)
