"""Minecraft's constants and enumerations. Distances are in blocks, and times are in ticks."""

import numpy as np

TICK_MS = 50
TICKS_PER_DAY = 24_000
EYE_HEIGHT = float(np.float32(1.62))
WORLD_BORDER = 30_000_000
CODE_COUNT = 8192  # upper bound on block states, item codes, mob codes and verb indices

# An inventory is the main slots (the hotbar comes first), then four armour slots, then the off hand.
HOTBAR_SLOT_COUNT = 9
MAIN_SLOT_COUNT = 36
OFF_HAND_SLOT = 40
INVENTORY_SLOT_COUNT = 41
ARMOUR_SLOT_NAMES = ("feet", "legs", "chest", "head")

GAME_MODES = ("survival", "creative", "adventure", "spectator")
SURVIVAL, CREATIVE, ADVENTURE, SPECTATOR = range(len(GAME_MODES))

DIFFICULTIES = ("peaceful", "easy", "normal", "hard")
PEACEFUL, EASY, NORMAL, HARD = range(len(DIFFICULTIES))

# Entity kinds. The order matters: kinds after DROP can be pushed, and kinds from ANIMAL on have AI.
REMOVED, PLAYER, DROP, NON_LIVING, ANIMAL, MONSTER = range(6)

# Minecraft's names for the causes of damage. Armour reduces the causes up to DAMAGE_HOT_FLOOR.
DAMAGE_NAMES = (
    *("", "mob", "lava", "inFire", "cactus", "hotFloor"),
    *("onFire", "fall", "drown", "inWall", "starve", "outOfWorld"),
)
DAMAGE_NONE, DAMAGE_MOB, DAMAGE_LAVA, DAMAGE_IN_FIRE, DAMAGE_CACTUS, DAMAGE_HOT_FLOOR = range(6)
DAMAGE_ON_FIRE, DAMAGE_FALL, DAMAGE_DROWN, DAMAGE_IN_WALL, DAMAGE_STARVE, DAMAGE_OUT_OF_WORLD = range(6, 12)

# Minecraft's movement statistics. Malmo's DistanceTravelled is the sum of the first four.
DISTANCE_KINDS = ("walk", "swim", "dive", "fall", "sprint", "crouch", "climb", "fly")
DISTANCE_WALK, DISTANCE_SWIM, DISTANCE_DIVE, DISTANCE_FALL = range(4)
DISTANCE_SPRINT, DISTANCE_CROUCH, DISTANCE_CLIMB, DISTANCE_FLY = range(4, 8)
