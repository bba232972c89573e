"""Block types and their physical traits. A block is stored as Minecraft's block state, `id << 4 | meta`."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.voxel.content.block_table import BLOCK_ROWS, DYE_COLOURS
from blockstep.engine.voxel.content.shapes import (
    CONNECTING_SHAPES,
    CUBE,
    get_collision_boxes,
    get_visible_boxes,
)

AIR = 0
BLOCK_STATE_COUNT = 4096
WATER, LAVA = 1, 2
PICKAXE, AXE, SHOVEL, SHEARS = 1, 2, 3, 4
TRANSPARENT_TEXTURES = {"glass", "tinted", "bars", "invisible"}

_TOOLS = {"-": 0, "pickaxe": PICKAXE, "axe": AXE, "shovel": SHOVEL, "shears": SHEARS}
_DEFAULT_SLIPPERINESS, _SLIME_SLIPPERINESS, _ICE_SLIPPERINESS = 0.6, 0.8, 0.98

# The physical properties of a block state. Lengths are in blocks.
BLOCK_TRAITS_DTYPE = np.dtype(
    [
        ("solid", "?"),  # has a collision box
        ("cube", "?"),  # the collision box is the full block
        ("opaque", "?"),  # hides the adjacent faces of its neighbours
        ("replaceable", "?"),  # placing a block in this cell overwrites it
        ("climbable", "?"),
        ("falls", "?"),  # is affected by gravity
        ("targetable", "?"),  # stops the player's line of sight
        ("liquid", "u1"),  # WATER, LAVA or 0
        ("tool", "u1"),  # the tool that breaks it faster, or 0
        ("tier", "i1"),  # the minimum tool tier that yields the drop, or -1 if no tool is needed
        ("connection_group", "u1"),  # 1 + the index in CONNECTING_SHAPES, or 0
        ("box_count", "u1"),
        ("hardness", "f8"),  # negative if unbreakable
        ("slipperiness", "f8"),
        ("top", "f8"),  # the height of the highest collision box
        ("boxes", "f4", (2, 6)),  # the collision boxes
        ("outline", "f4", 6),  # the bounding box of the visible boxes
    ],
    align=True,
)


@dataclass(frozen=True, slots=True)
class BlockProperty:
    """A bit field of a block's metadata. `values` maps the name of each value to its bits within `mask`."""

    key: str
    mask: int
    values: dict[str, int]


def _create_property(key: str, mask: int, names: str) -> BlockProperty:
    """Return a property whose values are the words of `names`, in order. A `-` is an unused value."""
    lowest_bit = mask & -mask
    values = {name: index * lowest_bit for index, name in enumerate(names.split()) if name != "-"}
    return BlockProperty(key, mask, values)


_FLOWERS = "poppy blue_orchid allium houstonia red_tulip orange_tulip white_tulip pink_tulip oxeye_daisy"
_STONES = "stone granite smooth_granite diorite smooth_diorite andesite smooth_andesite"
_SLABS = "stone sandstone wood_old cobblestone brick stone_brick nether_brick quartz"
_STONE_BRICKS = "stonebrick mossy_stonebrick cracked_stonebrick chiseled_stonebrick"
_MONSTER_EGGS = "stone cobblestone stone_brick mossy_brick cracked_brick chiseled_brick"
_RAILS = (
    "north_south east_west ascending_east ascending_west ascending_north ascending_south "
    "south_east south_west north_west north_east"
)
_PROPERTIES = {
    "colour": _create_property("colour", 15, " ".join(DYE_COLOURS)),
    "stone": _create_property("variant", 7, _STONES),
    "dirt": _create_property("variant", 3, "dirt coarse_dirt podzol"),
    "sand": _create_property("variant", 1, "sand red_sand"),
    "wood": _create_property("variant", 7, "oak spruce birch jungle acacia dark_oak"),
    "log": _create_property("variant", 3, "oak spruce birch jungle"),
    "log2": _create_property("variant", 3, "acacia dark_oak"),
    "dandelion": _create_property("variant", 1, "dandelion"),
    "flower": _create_property("variant", 15, _FLOWERS),
    "slab": _create_property("variant", 7, _SLABS),
    "egg": _create_property("variant", 7, _MONSTER_EGGS),
    "stonebrick": _create_property("variant", 3, _STONE_BRICKS),
    "rail": _create_property("variant", 15, _RAILS),
    "slab_half": _create_property("half", 8, "bottom top"),
    "stairs_half": _create_property("half", 4, "bottom top"),
    "door_half": _create_property("half", 8, "lower upper"),
    "bed": _create_property("half", 8, "foot head"),
    "six_directions": _create_property("facing", 7, "down up north south west east"),
    "wall": _create_property("facing", 7, "- - north south west east"),
    "horizontal": _create_property("facing", 3, "south west north east"),
    "stairs": _create_property("facing", 3, "east west south north"),
    "door": _create_property("facing", 3, "east south west north"),
    "trapdoor": _create_property("facing", 3, "north south west east"),
    "torch": _create_property("facing", 7, "- east west south north up"),
    "button": _create_property("facing", 7, "down east west south north up"),
    "lever": _create_property("facing", 7, "down_x east west south north up_z up_x down_z"),
}  # fmt: skip
_PROPERTIES_BY_SHAPE = {
    "stairs": "stairs,stairs_half",
    "door": "door,door_half",
    "trapdoor": "trapdoor,slab_half",
    "gate": "horizontal",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class BlockType:
    """One row of the block table."""

    name: str
    shape: str
    hardness: float
    tool: str
    texture: str
    colours: tuple[str, ...]
    drop: str
    properties: tuple[BlockProperty, ...]
    flags: frozenset[str]


def _parse_row(row: str) -> tuple[int, BlockType]:
    block_id, name, shape, hardness, tool, texture, colours, *entries = row.split()
    options = dict(entry.split("=") for entry in entries if "=" in entry)
    property_names = options.get("meta", _PROPERTIES_BY_SHAPE.get(shape, ""))
    return int(block_id), BlockType(
        name=name,
        shape=shape,
        hardness=float(hardness),
        tool=tool,
        texture=texture,
        colours=tuple(colours.split(",")),
        drop=options.get("drop", name),
        properties=tuple(_PROPERTIES[key] for key in property_names.split(",") if key),
        flags=frozenset(entry for entry in entries if "=" not in entry),
    )


BLOCK_TYPES = dict(map(_parse_row, BLOCK_ROWS))  # by id
BLOCK_IDS = {block_type.name: block_id for block_id, block_type in BLOCK_TYPES.items()}


def get_block_type(block: int) -> BlockType:
    """Return the type of the block state `block`. An unused id is air."""
    return BLOCK_TYPES.get(block >> 4, BLOCK_TYPES[AIR])


BLOCK_NAMES = tuple(get_block_type(block).name for block in range(0, BLOCK_STATE_COUNT, 16))  # by id


@cache
def get_block_state(
    name: str, variant: str | None = None, colour: str | None = None, face: str | None = None
) -> int:
    """Return the state of the block `name`. As in Malmo, an argument that does not apply to it is ignored."""
    block_id = BLOCK_IDS[name.lower()]
    requested_values = {"variant": variant, "half": variant, "colour": colour, "facing": face}
    meta = 0
    for block_property in BLOCK_TYPES[block_id].properties:
        values = block_property.values
        default = values["up"] if block_property is _PROPERTIES["torch"] else values.get("north", 0)
        meta |= values.get((requested_values[block_property.key] or "").lower(), default)
    return block_id << 4 | meta


def describe_block(block: int) -> dict[str, str]:
    """Return the type of `block` and its variant, half, colour and facing, if any, in Malmo's letter case."""
    block_type = get_block_type(block)
    return {"type": block_type.name} | {
        block_property.key: name.upper() if block_property.key in ("colour", "facing") else name
        for block_property in block_type.properties
        for name, bits in block_property.values.items()
        if block & block_property.mask == bits
    }


def get_drop(block: int) -> tuple[str, int] | None:
    """Return the name and count of the item that `block` drops when harvested, or None."""
    block_type = get_block_type(block)
    if block_type.name == "stone" and block & _PROPERTIES["stone"].mask:  # granite, diorite or andesite
        return "stone", 1
    item, _, count = block_type.drop.partition("*")
    return None if item == "-" else (item, int(count or 1))


def _set_shape_traits(traits: np.void, shape: str, block: int) -> None:
    facing = describe_block(block).get("facing", "").lower()
    boxes = get_collision_boxes(shape, block & 15, facing)
    traits["solid"] = bool(boxes)
    traits["cube"] = boxes == [CUBE]
    traits["box_count"] = len(boxes)
    for index, box in enumerate(boxes):
        traits["boxes"][index] = np.divide(box, 16)
    traits["top"] = max((box[4] / 16 for box in boxes), default=0)
    if visible_boxes := get_visible_boxes(shape, block & 15, facing):
        bounds = list(zip(*visible_boxes, strict=True))
        traits["outline"] = np.divide([*map(min, bounds[:3]), *map(max, bounds[3:])], 16)


def _create_traits() -> NDArray[np.void]:
    table = np.zeros(BLOCK_STATE_COUNT, BLOCK_TRAITS_DTYPE)
    for block_id, block_type in BLOCK_TYPES.items():
        shape = block_type.shape
        traits = table[block_id << 4 :][:16]
        if shape in ("slab", "snow", "ladder", "wall_sign", *_PROPERTIES_BY_SHAPE):  # the boxes vary by state
            for meta in range(16):
                _set_shape_traits(traits[meta], shape, block_id << 4 | meta)
        else:
            _set_shape_traits(traits[0], shape, block_id << 4)
            traits[:] = traits[0]
        for flag in ("replaceable", "climbable", "falls"):
            traits[flag] = flag in block_type.flags
        traits["opaque"] = shape == "cube" and block_type.texture not in TRANSPARENT_TEXTURES
        traits["targetable"] = shape not in ("none", "liquid") and block_type.name != "fire"
        if shape == "liquid":
            traits["liquid"] = WATER if "water" in block_type.name else LAVA
        traits["tool"] = _TOOLS[block_type.tool.rstrip("0123")]
        traits["tier"] = int(block_type.tool[-1]) if block_type.tool[-1].isdigit() else -1
        if shape in CONNECTING_SHAPES:
            traits["connection_group"] = CONNECTING_SHAPES.index(shape) + 1
        traits["hardness"] = block_type.hardness
        if "slippery" in block_type.flags:
            traits["slipperiness"] = _ICE_SLIPPERINESS
        else:
            traits["slipperiness"] = (
                _SLIME_SLIPPERINESS if block_type.name == "slime" else _DEFAULT_SLIPPERINESS
            )
    return table


BLOCK_TRAITS = _create_traits()  # by block state
