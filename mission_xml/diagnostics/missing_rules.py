"""Game rules and derived actions that the engine lacks, reported only where they can affect the agent."""

from collections.abc import Iterator
from math import floor

from blockstep.mission_xml.diagnostics.contents import MissionContents, get_block_names
from blockstep.mission_xml.diagnostics.fidelity import Diagnostic, Finding, select_names
from blockstep.mission_xml.elements import observations
from blockstep.mission_xml.elements.commands import HOTBAR_VERBS, EquipCommands
from blockstep.mission_xml.elements.decorators import AnimationDecorator
from blockstep.mission_xml.elements.world import DrawingDecorator, FlatWorldGenerator
from blockstep.mission_xml.extents import get_bounding_box
from blockstep.mission_xml.names import BLOCKS, BLOCKS_AND_ITEMS, ITEMS
from blockstep.mission_xml.syntax.superflat import parse_superflat

_EYE_HEIGHT = 1.62  # blocks
_LEAVES = frozenset({"leaves", "leaves2"})
_ARMOUR = select_names(ITEMS, "helmet chestplate leggings boots")
_EXPERIENCE_ORES = select_names(BLOCKS, "coal_ore diamond_ore emerald_ore lapis_ore redstone_ore quartz_ore")
_ITEM_OBSERVATIONS: tuple[type[observations.Observation], ...] = (
    observations.ObservationFromFullInventory,
    observations.ObservationFromHotBar,
    observations.ObservationFromEquippedItem,
    observations.ObservationFromNearbyEntities,
)

NO_HOTBAR_ACTION = Diagnostic(
    "approximate",
    "`train` and `run` derive no action that selects a crafted or picked-up item: they send hotbar commands "
    "only for the slots that are filled at the start, even if an allow-list names others, and never `equip`. "
    "Put the item in the start inventory, or list the actions in a task file.",
)
NO_EXPERIENCE = Diagnostic("approximate", "Mining it gives no experience: XP and Score are always 0.")
NO_DECAY = Diagnostic(
    "approximate", "Leaves do not decay, and in the game they do unless a log is within 4 blocks."
)

# Each table maps a message to the blocks or items that it applies to.
SUFFOCATION_RULES = {
    "It suffocates a player whose head is inside it, which it does not in the game.": _LEAVES
    | {"beacon", "hopper", "cauldron", "anvil", "piston_head", "chorus_flower"},
    "It does not suffocate a player whose head is inside it, which it does in the game.": frozenset(
        {"barrier", "soul_sand", "mob_spawner"}
    ),
}
DROP_RULES = {
    "It always drops gravel; the game drops flint 1 time in 10.": frozenset({"gravel"}),
    "It drops no apples, and only oak, spruce, birch and jungle drop saplings, all 1 time in 20.": _LEAVES,
    "It drops nothing; the game can drop seeds, a flower or mushrooms.": select_names(
        BLOCKS, "tallgrass double_plant mushroom_block stem"
    ),
    "It drops a fixed number of items; the game chooses the number at random.": select_names(
        BLOCKS, "lapis_ore redstone_ore glowstone melon_block sea_lantern deadbush chorus_plant"
    ),
    "Its slabs drop without their variant.": frozenset({"double_stone_slab", "double_wooden_slab"}),
}
BREAKING_RULES = {
    "It leaves air when broken; in the game it leaves water.": frozenset({"ice"}),
    "A sword neither cuts it quickly nor gets string from it.": frozenset({"web"}),
}
SHEARING_RULES = {
    "Shears take no wool from sheep, and leaves, vines, grass and cobwebs do not drop themselves.": frozenset(
        {"shears"}
    )
}
ITEM_USE_RULES = {
    "It cannot be thrown, so `use` leaves the stack as it is.": frozenset({"egg", "ender_eye"}),
    "`use` does not put it on.": _ARMOUR,
    "`use` does not place, plant, fill or apply it.": select_names(
        ITEMS,
        "record horse_armor armor_stand banner carrot_on_a_stick comparator dye flower_pot glass_bottle "
        "item_frame map name_tag painting redstone repeater skull string writable_book written_book",
    )
    | {"carrot", "potato"},
}
DURABILITY_RULES = {"Armour does not wear out or break.": _ARMOUR}
FUEL_RULES = {
    "It is not a fuel for `craft`, which it is in the game.": (
        select_names(
            BLOCKS_AND_ITEMS,
            "wooden lava_bucket fence boat bow bowl fishing_rod sign door wool carpet ladder bookshelf "
            "banner crafting_table jukebox noteblock daylight_detector mushroom_block oak_stairs "
            "spruce_stairs birch_stairs jungle_stairs acacia_stairs",
        )
        | {"chest", "trapped_chest", "trapdoor"}
    )
    - {"wooden_slab", "iron_door", "nether_brick_fence"}
}


def find_missing_rules(contents: MissionContents) -> Iterator[Finding]:
    """Yield a finding for each missing rule that the mission's blocks, items and commands can trigger."""
    mission = contents.mission
    blocks = contents.blocks
    items = contents.items
    placeable = items if contents.allows_any("use", "jumpuse", "place") else {}
    reachable = placeable | blocks
    can_break_with_key = contents.is_key_press("attack") and mission.agent.mode == "Survival"
    can_harvest_ore = contents.is_discrete("attack") or contents.can_have_pickaxe()
    harvestable = {
        name: element for name, element in reachable.items() if can_harvest_ore or "_ore" not in name
    }
    counts_drops = contents.has_item_rules() or any(map(mission.find, _ITEM_OBSERVATIONS))
    tables = [
        (SUFFOCATION_RULES, {name: blocks[name] for name in _find_blocks_at_head(contents)}),
        (DROP_RULES, harvestable if contents.can_dig() and counts_drops else {}),
        (BREAKING_RULES, reachable if can_break_with_key else {}),
        (SHEARING_RULES, items if contents.is_key_press("use") or can_break_with_key else {}),
        (ITEM_USE_RULES, items if contents.is_key_press("use") else {}),
        (DURABILITY_RULES, items if mission.agent.mode in ("Survival", "Adventure") else {}),
        (FUEL_RULES, items if contents.allows_any("craft") else {}),
    ]
    for table, elements in tables:
        for name, element in elements.items():
            messages = (message for message, names in table.items() if name in names)
            yield from (
                (element, Diagnostic("approximate", message).with_detail(name)) for message in messages
            )
    if (
        can_break_with_key
        and contents.can_have_pickaxe()
        and mission.find(observations.ObservationFromFullStats)
    ):
        ores = (name for name in reachable if name in _EXPERIENCE_ORES)
        yield from ((reachable[name], NO_EXPERIENCE.with_detail(name)) for name in ores)
    if blocks.keys().isdisjoint({"log", "log2"}):
        yield from ((blocks[name], NO_DECAY) for name in blocks if name in _LEAVES)
    yield from _find_missing_hotbar_action(contents)


def _find_blocks_at_head(contents: MissionContents) -> list[str]:
    """Return the blocks in SUFFOCATION_RULES that the agent's head can be inside."""
    mission = contents.mission
    names = [
        name for name in contents.blocks if any(name in subjects for subjects in SUFFOCATION_RULES.values())
    ]
    if not names or mission.agent.mode in ("Creative", "Spectator"):
        return []
    if contents.allows_any("tp", "tpx", "tpy", "tpz", "chat") or mission.find(AnimationDecorator):
        return names
    if not (start := mission.agent.start.placement):
        return []
    head_position = floor(start.x), floor(start.y + _EYE_HEIGHT), floor(start.z)
    candidates: set[str] = set()
    if isinstance(generator := mission.generator, FlatWorldGenerator):
        layers = parse_superflat(generator.generator_string).layers
        candidates = {layer.block for y, layer in enumerate(layers) if y == head_position[1]}
    for shape in (shape for drawing in mission.find_all(DrawingDecorator) for shape in drawing.objects):
        if (box := get_bounding_box(shape)) and box.contains_block(head_position):
            fills_box = shape.tag not in ("DrawSphere", "DrawLine")
            candidates = {*get_block_names(shape), *(() if fills_box else candidates)}
    return [name for name in names if name in candidates]


def _find_missing_hotbar_action(contents: MissionContents) -> Iterator[Finding]:
    """Yield a finding if the agent can attack with, use or drop a gained item, but no action selects it."""
    if not contents.allows_any("attack", "use", "jumpuse", "discardCurrentItem", "drop"):
        return
    # A dig action is derived only if the mission involves items or allows human-level movement.
    has_dig_action = contents.can_dig() and (
        contents.has_item_rules() or contents.inventory or contents.allows_any("forward")
    )
    gains_items = contents.has_collectable_items or contents.allows_any("craft") or has_dig_action
    filled_slots = {item.slot for item in contents.inventory}
    verbs = [verb for slot, verb in enumerate(HOTBAR_VERBS) if slot not in filled_slots]
    for verb in (*verbs, *EquipCommands.verbs):
        if gains_items and (handler := contents.handlers.get(verb)):
            yield handler, NO_HOTBAR_ACTION
            return
