"""The models of mobs and dropped items. A mob is a list of boxes that faces south, feet at the origin."""

from typing import NamedTuple

from blockstep.engine.voxel.content.blocks import BLOCK_IDS, BLOCK_STATE_COUNT


class ModelPart(NamedTuple):
    """One textured box of a mob, measured in texels (1/16 of a block)."""

    min_corner: tuple[int, int, int]
    size: tuple[int, int, int]
    colour: str
    pattern: str = "grain"
    face: tuple[str, str] | None = None  # the decal on the front, and its accent colour


def _mirror_part(part: ModelPart) -> list[ModelPart]:
    """Return `part` and its reflection in the plane x = 0."""
    x, y, z = part.min_corner
    return [part, part._replace(min_corner=(-x - part.size[0], y, z))]


def _create_biped(
    skin_colour: str, shirt_colour: str, leg_colour: str, face: str = "undead", limb_width: int = 4
) -> list[ModelPart]:
    half_width = limb_width // 2
    raised_arm = ModelPart((4, 22 - half_width, -2), (limb_width, limb_width, 12), skin_colour, "lawn")
    return [
        ModelPart((-4, 24, -4), (8, 8, 8), skin_colour, "lawn", (face, "3a2a18")),
        ModelPart((-4, 12, -2), (8, 12, 4), shirt_colour, "cloth"),
        *_mirror_part(
            raised_arm
            if face == "undead"
            else ModelPart((4, 12, -half_width), (limb_width, 12, limb_width), skin_colour)
        ),
        *_mirror_part(
            ModelPart((2 - half_width, 0, -half_width), (limb_width, 12, limb_width), leg_colour, "cloth")
        ),
    ]


def _create_villager(robe_colour: str) -> list[ModelPart]:
    skin_colour = "bd8b72"
    return [
        ModelPart((-4, 22, -4), (8, 10, 8), skin_colour, face=("villager", "1c8a2c")),
        ModelPart((-1, 21, 4), (2, 4, 2), "a8745c"),
        ModelPart((-4, 4, -3), (8, 18, 6), robe_colour, "cloth"),
        ModelPart((-7, 14, 1), (14, 5, 5), robe_colour, "rough"),
        *_mirror_part(ModelPart((0, 0, -2), (4, 4, 4), "4a3a2c")),
    ]


def _create_quadruped(
    colour: str, pattern: str, leg_height: int, body_width: int, head: ModelPart, leg_colour: str = ""
) -> list[ModelPart]:
    half_width = body_width // 2
    legs = [ModelPart((half_width - 4, 0, z), (4, leg_height, 4), leg_colour or colour) for z in (-8, 3)]
    body = ModelPart((-half_width, leg_height, -8), (body_width, body_width - 2, 16), colour, pattern)
    return [body, head, *_mirror_part(legs[0]), *_mirror_part(legs[1])]


def _create_cow(colour: str) -> list[ModelPart]:
    head = ModelPart((-4, 15, 8), (8, 8, 6), colour, face=("cow", "b4aca4"))
    patches = [ModelPart((5, 14, -5), (2, 5, 6), "e0dcd8"), ModelPart((4, 22, 10), (1, 3, 1), "b4aca4")]
    return [
        *_create_quadruped(colour, "rough", 12, 12, head),
        *_mirror_part(patches[0]),
        *_mirror_part(patches[1]),
    ]


def _create_animal(colour: str, leg_height: int, snout_colour: str = "302820") -> list[ModelPart]:
    return _create_quadruped(
        colour,
        "grain",
        leg_height,
        10,
        ModelPart((-4, leg_height + 2, 6), (8, 8, 8), colour, face=("beast", snout_colour)),
    )


def _create_cube_mob(colour: str, size: int) -> list[ModelPart]:
    return [ModelPart((-size // 2, 0, -size // 2), (size, size, size), colour, "lawn", ("creeper", colour))]


_WOOL_COLOUR, _FEATHER_COLOUR = "e6e6e6", "f2f2f2"
_MOBS = {
    "": _create_biped("b4846c", "00a8a8", "463aa5", "person"),  # the default
    "Zombie ZombieVillager Giant": _create_biped("4f7d3a", "00a0a0", "463aa5"),
    "Husk": _create_biped("7a6a4c", "5a5040", "48402f"),
    "PigZombie": _create_biped("e09890", "6c9050", "6a5030"),
    "Skeleton Stray": _create_biped("c4c4c4", "a0a0a0", "c4c4c4", limb_width=2),
    "WitherSkeleton Enderman": _create_biped("242424", "1a1a1a", "242424", limb_width=2),
    "Villager": _create_villager("6b4a38"),
    "Witch EvocationIllager VindicationIllager": _create_villager("40284f"),
    "Creeper": [
        ModelPart((-4, 18, -4), (8, 8, 8), "56b04a", "soil", ("creeper", "56b04a")),
        ModelPart((-4, 6, -2), (8, 12, 4), "56b04a", "soil"),
        *(ModelPart((-4, 0, z), (8, 6, 4), "3f8f38", "soil") for z in (-6, 2)),
    ],
    "Pig": _create_animal("f0a5a2", 6, "dc8484"),
    "Cow": _create_cow("4a3828"),
    "MushroomCow": _create_cow("a01414"),
    "Sheep": _create_quadruped(
        _WOOL_COLOUR,
        "cloth",
        10,
        12,
        ModelPart((-3, 15, 7), (6, 6, 7), "c4a48c", face=("sheep", _WOOL_COLOUR)),
        "c4a48c",
    ),
    "Horse Donkey Mule Llama SkeletonHorse ZombieHorse": _create_animal("8a5c34", 14),
    "Wolf PolarBear Ozelot Rabbit": _create_animal("d4d0c8", 4),
    "Spider CaveSpider Silverfish Endermite": _create_animal("34302c", 2, "a01010"),
    "Chicken": [
        ModelPart((-3, 5, -4), (6, 6, 8), _FEATHER_COLOUR),
        ModelPart((-2, 9, 3), (4, 6, 3), _FEATHER_COLOUR, face=("bird", _FEATHER_COLOUR)),
        ModelPart((-2, 11, 6), (4, 2, 2), "d8a040"),
        ModelPart((-1, 9, 6), (2, 2, 1), "e01818"),
        *_mirror_part(ModelPart((3, 7, -3), (1, 4, 6), "dcdcdc")),
        *_mirror_part(ModelPart((1, 0, 0), (1, 5, 1), "d8a040")),
    ],
    "Slime": _create_cube_mob("78c865", 8),
    "LavaSlime Blaze": _create_cube_mob("d06818", 8),
    "Bat Vex Squid": _create_cube_mob("48506a", 8),
    "Ghast": _create_cube_mob("f0f0f0", 64),
    "Boat MinecartRideable MinecartChest MinecartFurnace MinecartTNT MinecartSpawner MinecartHopper "
    "MinecartCommandBlock": [
        ModelPart((-8, 1, -10), (16, 2, 20), "6a6a70", "metal"),
        *_mirror_part(ModelPart((6, 3, -10), (2, 8, 20), "8c8c94", "metal")),
        *(ModelPart((-6, 3, z), (12, 8, 2), "8c8c94", "metal") for z in (-10, 8)),
    ],
}
# An item has the colour of the first key that is a substring of its name.
_ITEM_COLOURS = {
    "diamond": "4ae0d8", "gold": "f4d43c", "iron": "d4d4d4", "emerald": "2cd060", "redstone": "d01808",
    "stone": "8a8a8a", "coal": "282828", "wood": "8a6a38", "stick": "6d5633", "apple": "d82020",
    "cooked": "96562c", "carrot": "f08818", "melon": "d04838", "potato": "d0a850", "bread": "b08030",
    "cookie": "c07c3c", "pie": "e09840", "pork": "f09898", "beef": "c83830", "mutton": "c83830",
    "chicken": "ecc0b0", "rabbit": "e0b0a0", "fish": "6c9c98", "flesh": "98502c", "seeds": "48a028",
    "egg": "e4d4a8", "sugar": "f8f8f8", "snow": "f8f8f8", "dye": "2848c0", "leather": "a85830", "": "b0a898",
}  # fmt: skip
_TOOL_KEYWORDS = ("sword", "axe", "shovel", "hoe", "stick", "rod", "arrow", "shears")

MOB_MODELS = list(_MOBS.values())
ITEM_TEXTURES = [
    (pattern, ("6d5633", colour) if pattern == "tool" else (colour,))
    for colour in _ITEM_COLOURS.values()
    for pattern in ("lump", "tool")
]
FIRST_ITEM_MODEL = BLOCK_STATE_COUNT
FIRST_MOB_MODEL = FIRST_ITEM_MODEL + len(ITEM_TEXTURES)
MODEL_COUNT = FIRST_MOB_MODEL + len(MOB_MODELS)


def get_model_index(name: str) -> int:
    """Return the model index of a mob, block or item.

    A block's index is its block state, to which the caller adds any metadata. Index 0 (air) is invisible.
    """
    if name in BLOCK_IDS:
        return BLOCK_IDS[name] << 4
    if name[:1].isupper():
        return FIRST_MOB_MODEL + next(
            (index for index, names in enumerate(_MOBS) if name in names.split()), 0
        )
    colour_index = next(index for index, keyword in enumerate(_ITEM_COLOURS) if keyword in name)
    return FIRST_ITEM_MODEL + 2 * colour_index + any(keyword in name for keyword in _TOOL_KEYWORDS)
