"""Defects of real clients that the engine does not reproduce, and the conditions that trigger them."""

from collections.abc import Iterator
from itertools import pairwise

from blockstep.mission_xml.diagnostics.contents import MissionContents
from blockstep.mission_xml.diagnostics.fidelity import Diagnostic, Finding
from blockstep.mission_xml.dialects import MALMO_MOD_DIALECTS, Dialect
from blockstep.mission_xml.elements import commands, observations, quits, rewards
from blockstep.mission_xml.elements.base import MINERL_0_4, Element
from blockstep.mission_xml.elements.commands import HOTBAR_VERBS
from blockstep.mission_xml.elements.decorators import ClassroomDecorator, MazeDecorator, SnakeDecorator
from blockstep.mission_xml.names import BLOCKS, ITEMS

_MALMO_MASTER: frozenset[Dialect] = frozenset({"malmo"})
_MAIN_SLOT_COUNT = 36
# Items that no recipe produces, in addition to the ores.
_RAW_ITEMS = {"log", "log2", "dirt", "grass", "cobblestone", "sand", "gravel", "obsidian", "apple", "sapling"}

COLLECTING_CRASH = Diagnostic(
    "approximate",
    "MineRL 0.4 throws when it constructs RewardForCollectingItem, and then runs the mission without its "
    "agent handlers. blockstep's driver computes this reward itself. With any other driver, use "
    'RewardForPossessingItem sparse="false" excludeLoops="false" with amount="1".',
    clients=MINERL_0_4,
)
DAMAGING_CRASH = Diagnostic(
    "approximate",
    "MineRL 0.4 throws when it constructs RewardForDamagingEntity, so blockstep's driver rejects the "
    "mission. Remove the handler, or use Malmo.",
    clients=MINERL_0_4,
)
CRASHING_HANDLERS: dict[type[Element], Diagnostic] = {
    rewards.RewardForCollectingItem: COLLECTING_CRASH,
    rewards.RewardForDamagingEntity: DAMAGING_CRASH,
}
MISSING_PLACEMENT = Diagnostic(
    "approximate",
    "A maze, snake or classroom throws while the world is built if the agent has no Placement. blockstep's "
    "drivers add one. Add any Placement to AgentStart; the decorator replaces its position.",
    clients=MALMO_MOD_DIALECTS,
)
TWO_CELL_MAZE = Diagnostic(
    "approximate",
    "In a maze with two open cells, a seed that puts the end on the start makes the client throw. "
    "Lower GapProbability, or set fixedToEdge on both StartBlock and EndBlock.",
    clients=MALMO_MOD_DIALECTS,
)
INVENTORY_SCREEN = Diagnostic(
    "approximate",
    "`inventory 1` opens a screen, and any screen crashes the client during a mission. The engine and "
    "blockstep's driver ignore the command. Add `inventory` to a deny-list.",
    clients=MINERL_0_4,
)
IGNORED_EQUIP_LIST = Diagnostic(
    "approximate",
    "The client ignores the ModifierList of EquipCommands and runs `equip`; the engine applies the list. "
    "Remove EquipCommands to forbid the command.",
    clients=MINERL_0_4,
)
PLACE_FROM_OTHER_SLOT = Diagnostic(
    "approximate",
    "`place` makes Malmo master remove an item from the selected slot, whichever slot has the "
    "block; the engine removes the block. Select the block's slot before `place`.",
    clients=_MALMO_MASTER,
)
UNREWARDED_ATTACK = Diagnostic(
    "approximate",
    "The client gives no possessing reward for the drop of a discrete `attack`; the engine does, like "
    "Malmo. Dig with the `attack` of HumanLevelCommands or ContinuousMovementCommands.",
    clients=MINERL_0_4,
)
CRAFT_REWARDED_TWICE = Diagnostic(
    "approximate",
    "Malmo master gives a possessing reward at least twice for most crafted or smelted items; the engine "
    "gives it once. Use RewardForCollectingItem for such items.",
    clients=_MALMO_MASTER,
)
CRAFT_EVENT_COUNT = Diagnostic(
    "approximate",
    "In the crafting and possessing handlers, Malmo master counts a craft once for each shaped "
    "ore-dictionary recipe of its output, and never for a shapeless one; the engine counts it once. "
    "Use RewardForCollectingItem or AgentQuitFromCollectingItem for such items.",
    clients=_MALMO_MASTER,
)
FULL_INVENTORY = Diagnostic(
    "approximate",
    "The client counts every attempt to pick an item up, so with a full inventory it counts the item on "
    "every tick beside it; the engine counts only what is picked up. Leave an inventory slot empty.",
    clients=MALMO_MOD_DIALECTS,
)
WALL_CLOCK_COOLDOWN = Diagnostic(
    "approximate",
    "oncePerTimeSpan uses the wall clock, so the number of rewards depends on how fast the client runs. The "
    "engine waits cooldownInMs / MsPerTick ticks. Use another behaviour for a reproducible reward.",
    clients=MALMO_MOD_DIALECTS,
)
MISNAMED_RANGE = Diagnostic(
    "approximate",
    "When a Range is due and an earlier one is not, the client reports its list under the earlier name. "
    "Make each update_frequency a multiple of the one before it.",
    clients=MALMO_MOD_DIALECTS,
)
FIXED_EQUIPMENT_SLOTS = Diagnostic(
    "approximate",
    "The client reports slot 0 as mainhand, slots 1 to 4 as armour and slot 5 as offhand. "
    "The engine and blockstep's driver report the real equipment. Use ObservationFromFullInventory instead.",
    clients=MINERL_0_4,
)


def find_client_defects(contents: MissionContents) -> Iterator[Finding]:
    """Yield each decorator and agent handler that triggers a client defect."""
    yield from _find_decorator_defects(contents)
    for handler in contents.mission.agent.handlers:
        match handler:
            case commands.CommandHandler():
                diagnostics = _diagnose_commands(handler, contents)
            case observations.Observation():
                diagnostics = _diagnose_observation(handler, contents)
            case _:
                diagnostics = _diagnose_reward_or_quit(handler, contents)
        yield from ((handler, diagnostic) for diagnostic in diagnostics)


def _find_decorator_defects(contents: MissionContents) -> Iterator[Finding]:
    for decorator in contents.mission.decorators:
        sets_start = isinstance(decorator, MazeDecorator | SnakeDecorator | ClassroomDecorator)
        if sets_start and not contents.mission.agent.start.placement:
            yield decorator, MISSING_PLACEMENT
        if isinstance(decorator, MazeDecorator) and _can_fail_with_two_cells(decorator):
            yield decorator, TWO_CELL_MAZE


def _can_fail_with_two_cells(maze: MazeDecorator) -> bool:
    size, gap_probability = maze.size_and_position, maze.gap_probability
    if maze.start_block.fixed_to_edge and maze.end_block.fixed_to_edge and size.length > 1:
        return False
    cell_count = size.width * size.length
    min_open_cells, max_open_cells = (
        cell_count
        - int(cell_count * min(max(gap_probability.value + sign * abs(gap_probability.variance), 0), 1))
        for sign in (1, -1)
    )
    # With fewer than 2 open cells, the client keeps `size.length` cells open.
    return min_open_cells <= 2 and (max_open_cells >= 2 or size.length <= 2)


def _diagnose_commands(handler: commands.CommandHandler, contents: MissionContents) -> Iterator[Diagnostic]:
    verbs = handler.allowed_verbs
    if "inventory" in verbs:
        yield INVENTORY_SCREEN
    if isinstance(handler, commands.EquipCommands) and not verbs:
        yield IGNORED_EQUIP_LIST
    if "place" in verbs:
        can_select = contents.allows_any(*HOTBAR_VERBS, "swapInventoryItems", "moveMouse")
        blocks = [item for item in contents.inventory if item.type in BLOCKS and item.type not in ITEMS]
        if contents.can_gain_items() or any(item.slot or can_select for item in blocks):
            yield PLACE_FROM_OTHER_SLOT


def _diagnose_observation(
    handler: observations.Observation, contents: MissionContents
) -> Iterator[Diagnostic]:
    if isinstance(handler, observations.ObservationFromNearbyEntities):
        periods = (max(entity_range.update_frequency, 1) for entity_range in handler.ranges)
        if any(later % earlier for earlier, later in pairwise(periods)):
            yield MISNAMED_RANGE
    if isinstance(handler, observations.ObservationFromEquippedItem):
        can_rearrange = contents.allows_any(*HOTBAR_VERBS, "swapInventoryItems", "swapHands", "moveMouse")
        is_misreported = (1 <= item.slot <= 5 or item.slot >= _MAIN_SLOT_COUNT for item in contents.inventory)
        if contents.can_gain_items() or any(is_misreported) or (contents.inventory and can_rearrange):
            yield FIXED_EQUIPMENT_SLOTS


def _diagnose_reward_or_quit(handler: Element, contents: MissionContents) -> Iterator[Diagnostic]:
    items = {name for spec in getattr(handler, "items", ()) for name in spec.type}
    can_craft = "craft" in contents.handlers and any(not name.endswith("_ore") for name in items - _RAW_ITEMS)
    if diagnostic := CRASHING_HANDLERS.get(type(handler)):
        yield diagnostic
    match handler:
        case rewards.RewardForTouchingBlockType(blocks=blocks):
            if any(block.behaviour == "oncePerTimeSpan" for block in blocks):
                yield WALL_CLOCK_COOLDOWN
        case rewards.RewardForPossessingItem():
            can_dig_again = not handler.exclude_loops and not items.isdisjoint(contents.items)
            if contents.is_discrete("attack") and (contents.can_drop_any(items) or can_dig_again):
                yield UNREWARDED_ATTACK
            if can_craft:
                yield CRAFT_REWARDED_TWICE
        case rewards.RewardForCraftingItem() | quits.AgentQuitFromCraftingItem() if can_craft:
            yield CRAFT_EVENT_COUNT
        case quits.AgentQuitFromPossessingItem() if can_craft:
            yield CRAFT_EVENT_COUNT
    counts_pickups = isinstance(
        handler,
        rewards.RewardForCollectingItem
        | rewards.RewardForPossessingItem
        | quits.AgentQuitFromCollectingItem
        | quits.AgentQuitFromPossessingItem,
    )
    filled_slots = {item.slot for item in contents.inventory if item.type != "air"}
    if counts_pickups and filled_slots >= set(range(_MAIN_SLOT_COUNT)) and contents.can_gain_items():
        yield FULL_INVENTORY
