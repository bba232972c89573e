"""Tables of the engine's fidelity for each part of a mission, used by `check` and docs/missions.md."""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from blockstep.mission_xml.dialects import Dialect
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.names import BLOCKS, ITEMS, MOBS, NON_LIVING_ENTITIES


class Diagnostic(NamedTuple):
    """A fidelity level with its explanation.

    At the levels `cosmetic` and `warning`, the engine's dynamics and rewards equal the game's.
    """

    level: Literal["exact", "cosmetic", "warning", "approximate", "unsupported"]
    message: str = ""
    when: Callable[[Any], bool] | None = None  # selects a field's values; None selects all non-defaults
    clients: frozenset[Dialect] = frozenset()  # the affected clients, if this is a client defect

    def with_detail(self, subject: str, fix: str = "") -> "Diagnostic":
        """Return a copy whose message starts with `subject` and ends with `fix`."""
        return self._replace(message=" ".join(filter(None, (subject and f"{subject}:", self.message, fix))))


Finding = tuple[Element, Diagnostic]

EXACT = Diagnostic("exact")
_RENDERER_DIFFERS = Diagnostic("cosmetic", "Frames use the engine's own renderer and textures.")
_AUXILIARY_FRAMES = Diagnostic(
    "cosmetic", "These frames use the engine's renderer, and are sent only over Malmo's protocol."
)
_NOT_IMPLEMENTED = Diagnostic("unsupported", "The engine does not implement this handler.")
_TERRAIN_DIFFERS = Diagnostic(
    "approximate",
    "The engine generates its own seeded hills and forest, and block drops do not merge on that terrain.",
)

HANDLERS = {
    "FlatWorldGenerator": EXACT,
    "DefaultWorldGenerator": _TERRAIN_DIFFERS,
    "BiomeGenerator": _TERRAIN_DIFFERS,
    "FileWorldGenerator": Diagnostic("unsupported", "The engine cannot load a saved world."),
    "DrawingDecorator": EXACT,
    "AnimationDecorator": EXACT,
    "MazeDecorator": EXACT,
    "ClassroomDecorator": Diagnostic(
        "approximate", "A start inside a wall is moved; a layout with a dead end is regenerated."
    ),
    "NavigationDecorator": Diagnostic(
        "approximate", "The target is placed with the engine's own random generator."
    ),
    "SnakeDecorator": _NOT_IMPLEMENTED,
    "MovingTargetDecorator": _NOT_IMPLEMENTED,
    "BuildBattleDecorator": _NOT_IMPLEMENTED,
    "MarkingDecorator": _NOT_IMPLEMENTED,
    "RandomizedStartDecorator": _NOT_IMPLEMENTED,
    "VillageSpawnDecorator": _NOT_IMPLEMENTED,
    "ServerQuitFromTimeUp": EXACT,
    "ServerQuitWhenAnyAgentFinishes": EXACT,
    "DiscreteMovementCommands": EXACT,
    "ContinuousMovementCommands": EXACT,
    "AbsoluteMovementCommands": EXACT,
    "InventoryCommands": EXACT,
    "ChatCommands": Diagnostic(
        "approximate",
        "The only slash commands are setblock, fill, summon, entitydata, tp, kill, give, clear, replaceitem, "
        "gamerule, difficulty, gamemode, time and weather; any other, such as /effect, does nothing. "
        "The destroy mode of /setblock and /fill drops no items, and /summon ignores Passengers.",
    ),
    "MissionQuitCommands": EXACT,
    "SimpleCraftCommands": Diagnostic(
        "approximate",
        "Only the common recipes are supported, and the only fuels are coal, coal blocks, blaze rods, logs, "
        "planks, wooden slabs, sticks and saplings.",
    ),
    "NearbyCraftCommands": _NOT_IMPLEMENTED,
    "NearbySmeltCommands": _NOT_IMPLEMENTED,
    "PlaceCommands": EXACT,
    "EquipCommands": EXACT,
    "HumanLevelCommands": Diagnostic("approximate", "There are no inventory screens."),
    "CameraCommands": EXACT,
    "PauseCommand": Diagnostic(
        "approximate",
        "`pause 1` counts as a command but does not pause the engine, as it does MineRL 0.4. Do not send it.",
    ),
    "TurnBasedCommands": _NOT_IMPLEMENTED,
    "ObservationFromFullStats": EXACT,
    "ObservationFromGrid": EXACT,
    "ObservationFromNearbyEntities": EXACT,
    "ObservationFromRay": Diagnostic("approximate", "A block's `prop_` keys are not reported."),
    "ObservationFromFullInventory": EXACT,
    "ObservationFromHotBar": EXACT,
    "ObservationFromRecentCommands": EXACT,
    "ObservationFromDistance": EXACT,
    "ObservationFromDiscreteCell": EXACT,
    "ObservationFromSubgoalPositionList": EXACT,
    "ObservationFromChat": Diagnostic("approximate", "It contains the agent's messages, but not the game's."),
    "ObservationFromCompass": EXACT,
    "ObservationFromDamage": Diagnostic(
        "approximate", "Only the damage amount, type and source mob are reported."
    ),
    "ObservationFromEquippedItem": EXACT,
    "ObservationFromAchievements": _NOT_IMPLEMENTED,
    "ObservationFromTurnScheduler": _NOT_IMPLEMENTED,
    "ObservationFromHuman": _NOT_IMPLEMENTED,
    "ObservationFromSystem": _NOT_IMPLEMENTED,
    "FileBasedPerformanceProducer": Diagnostic("cosmetic", "No performance log is written."),
    "VideoProducer": _RENDERER_DIFFERS,
    "DepthProducer": _AUXILIARY_FRAMES,
    "LuminanceProducer": _AUXILIARY_FRAMES,
    "ColourMapProducer": _NOT_IMPLEMENTED,
    "RewardForTouchingBlockType": EXACT,
    "RewardForSendingCommand": EXACT,
    "RewardForReachingPosition": EXACT,
    "RewardForMissionEnd": EXACT,
    "RewardForTimeTaken": EXACT,
    "RewardForCollectingItem": EXACT,
    "RewardForDiscardingItem": EXACT,
    "RewardForPossessingItem": EXACT,
    "RewardForDamagingEntity": Diagnostic(
        "approximate", "The damage of each hit follows the engine's own combat rules."
    ),
    "RewardForDistanceTraveledToCompassTarget": EXACT,
    "RewardForCollectingItemQuantity": _NOT_IMPLEMENTED,
    "RewardForCraftingItem": EXACT,
    "RewardForSmeltingItem": _NOT_IMPLEMENTED,
    "RewardForCatchingMob": _NOT_IMPLEMENTED,
    "RewardForSendingMatchingChatMessage": Diagnostic(
        "approximate", "Patterns use Python's regular expression syntax, not Java's."
    ),
    "RewardForStructureCopying": _NOT_IMPLEMENTED,
    "AgentQuitFromTouchingBlockType": EXACT,
    "AgentQuitFromReachingPosition": EXACT,
    "AgentQuitFromReachingCommandQuota": EXACT,
    "AgentQuitFromTimeUp": EXACT,
    "AgentQuitFromCollectingItem": EXACT,
    "AgentQuitFromPossessingItem": EXACT,
    "AgentQuitFromCraftingItem": EXACT,
    "AgentQuitFromSmeltingItem": _NOT_IMPLEMENTED,
    "AgentQuitFromCatchingMob": _NOT_IMPLEMENTED,
}


def _is_invalid_regex(regex: str) -> bool:
    try:
        return not re.compile(regex)
    except (re.error, OverflowError, RecursionError):
        return True


_DISTRIBUTION = re.compile(r"\s*([^\s:]*:[+-]?(\d+\.?\d*|\.\d+)(\s+|$))*")
_INVALID_DISTRIBUTION = Diagnostic(
    "unsupported", "This is not a list of name:fraction.", lambda text: not _DISTRIBUTION.fullmatch(text)
)

_UNSUPPORTED_SETTING = Diagnostic("unsupported", "The engine does not implement this setting.")
# Keyed by "Class.field". An entry also applies to subclasses, and a field without an entry is exact.
SETTINGS = {
    "ModSettings.frame_skip": _UNSUPPORTED_SETTING._replace(when=lambda ticks: ticks > 1),
    "ServerSection.human_interaction": Diagnostic(
        "unsupported", "Human players cannot join the engine's world."
    ),
    "ServerInitialConditions.remote_server": Diagnostic("unsupported", "The engine cannot join a server."),
    "ServerInitialConditions.allow_spawning": Diagnostic("approximate", "Mobs do not spawn naturally."),
    "ServerInitialConditions.weather": Diagnostic(
        "approximate",
        "The only effect of rain is that undead mobs do not burn.",
        lambda weather: weather in ("rain", "thunder"),
    ),
    "AgentStart.near_player": Diagnostic("unsupported", "There is no other player."),
    "AgentStart.load_world_file": Diagnostic("unsupported", "The engine cannot load a saved world."),
    "AgentStart.spawn_in_village": Diagnostic("approximate", "There are no villages."),
    "AgentStart.preferred_spawn_biome": Diagnostic("approximate", "The preferred biome is ignored."),
    "AgentStart.bonus_chest": Diagnostic("approximate", "There is no bonus chest."),
    "AgentStart.velocity": _UNSUPPORTED_SETTING,
    "AgentStart.gamma_setting": Diagnostic("cosmetic", "Brightness is fixed."),
    "AgentStart.fov_setting": Diagnostic(
        "unsupported", "It must be 1 to 179 degrees.", lambda fov: not 1 <= fov <= 179
    ),
    "InventoryObject.slot": Diagnostic("unsupported", "There are no slots above 40.", lambda slot: slot > 40),
    "Grid.project_down": _UNSUPPORTED_SETTING,
    "Grid.at_spawn": _UNSUPPORTED_SETTING,
    "ChatMatch.regex": Diagnostic("unsupported", "This is not a regular expression.", _is_invalid_regex),
    "DrawSign.type": Diagnostic("cosmetic", "Signs show no text."),
    "ObservationFromRay.include_nbt": Diagnostic("approximate", "No NBT data is reported."),
    "VideoProducer.viewpoint": Diagnostic("approximate", "The view is always first-person."),
    "Rewarded.distribution": _INVALID_DISTRIBUTION,
    "RewardForSendingCommand.distribution": _INVALID_DISTRIBUTION,
    "RewardForMissionEnd.reward_for_death_distribution": _INVALID_DISTRIBUTION,
    "RewardForTimeTaken.reward_distribution": _INVALID_DISTRIBUTION,
    "RewardForDistanceTraveledToCompassTarget.reward_distribution": _INVALID_DISTRIBUTION,
}


def select_names(names: tuple[str, ...], words: str) -> frozenset[str]:
    """Return the `names` that contain any of the space-separated `words` between underscores."""
    return frozenset(name for name in names if any(f"_{word}_" in f"_{name}_" for word in words.split()))


# Each table maps a message to the names that it applies to in any mission. The first matching entry is used.
BLOCK_DIFFERENCES = {
    "There is no redstone power: a lever or button only toggles an adjacent door.": select_names(
        BLOCKS,
        "redstone_wire redstone_torch redstone_lamp lever button pressure_plate repeater comparator piston "
        "dispenser dropper hopper observer tripwire daylight_detector command_block noteblock rail "
        "iron_door iron_trapdoor",
    ),
    "It has no GUI, and only InventoryCommands can access it.": select_names(BLOCKS, "chest shulker_box"),
    "It cannot be used.": select_names(
        BLOCKS, "bed cake furnace enchanting_table brewing_stand anvil jukebox cauldron dragon_egg"
    ),
    "It does not grow.": select_names(
        BLOCKS, "sapling wheat carrots potatoes beetroots stem cocoa reeds chorus_flower farmland"
    )
    | {"nether_wart"},
    "It does not teleport the player.": frozenset({"portal", "end_portal", "end_gateway"}),
    "It neither spreads nor burns out.": frozenset({"fire"}),
    "It does not explode.": frozenset({"tnt"}),
    "It does not spawn mobs.": frozenset({"mob_spawner", "monster_egg"}),
    "It does not melt.": frozenset({"frosted_ice"}),
    "It does not absorb water.": frozenset({"sponge"}),
}
ITEM_DIFFERENCES = {
    "It restores hunger, but has no other effect.": frozenset(
        {"golden_apple", "chorus_fruit", "rotten_flesh", "spider_eye", "poisonous_potato"}
    ),
    "It can be carried but not used, thrown or worn out.": select_names(
        ITEMS,
        "bow bucket potion boat minecart fishing_rod flint_and_steel fire_charge ender_pearl snowball "
        "spawn_egg shield elytra totem_of_undying hoe lead saddle fireworks experience_bottle "
        "seeds door sign",
    ),
}
ENTITY_DIFFERENCES = {
    "It uses simplified AI, detects the agent through walls, and never attacks villagers.": frozenset(
        {"Zombie", "Husk", "ZombieVillager"}
    ),
    "It uses simplified AI, cannot be sheared, and drops mutton but no wool.": frozenset({"Sheep"}),
    "It uses simplified AI, does not trade, and is never attacked by zombies.": frozenset({"Villager"}),
    "It uses simplified AI, and drops meat but no leather, feathers or eggs.": frozenset(
        {"Cow", "Chicken", "MushroomCow"}
    ),
    "It uses simplified AI.": frozenset({"Pig"}),
    "It only wanders or attacks in melee, with no arrows, fire or other abilities.": frozenset(MOBS),
    "It can be hit, but not ridden or used.": frozenset(NON_LIVING_ENTITIES),
}

INSTABILITIES = {
    "open_flow": Diagnostic(
        "approximate", "Liquids do not flow in the engine, but this one would in the game."
    ),
    "enclosed_flow": Diagnostic(
        "cosmetic",
        "Liquids do not flow in the engine. This one would only fill a cavity away from the agent.",
    ),
    "falling": Diagnostic(
        "approximate", "Sand and gravel do not fall in the engine, but this would in the game."
    ),
}
FLAT_FEATURES = Diagnostic("approximate", "The lakes and decoration of a generator string are not generated.")
ANIMATED_ENTITIES = Diagnostic(
    "approximate", "An animation's mobs and items spawn once, not at every update."
)
