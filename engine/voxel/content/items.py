"""Item types and their properties. An item code is `id << 4 | meta`; a block's item has the block's id."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.voxel.constants import CODE_COUNT
from blockstep.engine.voxel.content.blocks import (
    AXE,
    BLOCK_IDS,
    BLOCK_STATE_COUNT,
    BLOCK_TYPES,
    PICKAXE,
    SHEARS,
    SHOVEL,
    BlockType,
    describe_block,
    get_block_state,
    get_drop,
)
from blockstep.engine.voxel.content.records import (
    BLOCK_PROPERTIES,
    ITEM_PROPERTIES,
    OPENS_ADJACENT,
    OPENS_BY_HAND,
    OPENS_BY_SWITCH,
    OPENS_NEVER,
)
from blockstep.mission_xml.names import COLOURS, ITEMS

_FIRST_NON_BLOCK_ID = BLOCK_STATE_COUNT >> 4
ITEM_IDS = BLOCK_IDS | {name: item_id for item_id, name in enumerate(ITEMS, _FIRST_NON_BLOCK_ID)}
ITEM_NAMES = {item_id: name for name, item_id in (*BLOCK_IDS.items(), *ITEM_IDS.items())}
ANY_META, EXACT_META = ~15, ~0  # masks of the bits that must be equal for two item codes to match
_DYE = ITEM_IDS["dye"]  # dye colours are numbered in the reverse order of wool colours


class _Material(NamedTuple):
    tier: int
    dig_speed: int
    durability: int
    damage_bonus: int
    axe_damage: int
    axe_attack_speed: float


_MATERIALS = {
    "wooden": _Material(0, 2, 59, 0, 7, 0.8),
    "golden": _Material(0, 12, 32, 0, 7, 1.0),
    "stone": _Material(1, 4, 131, 1, 9, 0.8),
    "iron": _Material(2, 6, 250, 2, 9, 0.9),
    "diamond": _Material(3, 8, 1561, 3, 9, 1.0),
}
ARMOUR_PIECES = ("boots", "leggings", "chestplate", "helmet")
_ARMOUR_POINTS = {
    "leather": (1, 2, 3, 1),
    "golden": (1, 3, 5, 2),
    "chainmail": (1, 4, 5, 2),
    "iron": (2, 5, 6, 2),
    "diamond": (3, 6, 8, 3),
}
# (food points, saturation)
_FOODS = {
    "apple": (4, 2.4), "baked_potato": (5, 6), "beef": (3, 1.8), "beetroot": (1, 1.2),
    "beetroot_soup": (6, 7.2), "bread": (5, 6), "carrot": (3, 3.6), "chicken": (2, 1.2),
    "chorus_fruit": (4, 2.4), "cooked_beef": (8, 12.8), "cooked_chicken": (6, 7.2), "cooked_fish": (5, 6),
    "cooked_mutton": (6, 9.6), "cooked_porkchop": (8, 12.8), "cooked_rabbit": (5, 6), "cookie": (2, 0.4),
    "fish": (2, 0.4), "golden_apple": (4, 9.6), "golden_carrot": (6, 14.4), "melon": (2, 1.2),
    "mushroom_stew": (6, 7.2), "mutton": (2, 1.2), "poisonous_potato": (2, 1.2), "porkchop": (3, 1.8),
    "potato": (1, 0.6), "pumpkin_pie": (8, 4.8), "rabbit": (3, 1.8), "rabbit_stew": (10, 12),
    "rotten_flesh": (4, 0.8), "spider_eye": (2, 3.2),
}  # fmt: skip
_BURN_TICKS = {
    "coal": 1600, "coal_block": 16000, "blaze_rod": 2400, "planks": 300, "log": 300, "log2": 300,
    "wooden_slab": 150, "stick": 100, "sapling": 100,
}  # fmt: skip
_STACKS_OF_16 = ("snowball", "egg", "ender_pearl", "sign", "bucket", "banner", "armor_stand", "written_book")
_UNSTACKABLE_SUFFIXES = (
    *("_hoe", "_bucket", "_stew", "_soup", "boat", "minecart", "potion", "_armor", "_shulker_box", "bow"),
    *("bed", "cake", "saddle", "shield", "elytra", "fishing_rod", "flint_and_steel", "enchanted_book"),
)
SAPLING_DROP_PROBABILITY, STICK_DROP_PROBABILITY = 0.05, 0.02  # per broken leaves block
STICK = ITEM_IDS["stick"] << 4


def get_item_code(name: str, variant: str | None = None, colour: str | None = None) -> int:
    """Return the code of the item `name`. A `variant` or `colour` that does not apply to it is ignored."""
    item_id = ITEM_IDS[name]
    if item_id == _DYE and colour:
        return item_id << 4 | 15 - COLOURS.index(colour.upper())
    if item_id >= _FIRST_NON_BLOCK_ID:
        return item_id << 4
    return _to_item_code(get_block_state(name, variant, colour))


def _to_item_code(block: int) -> int:
    """Return the block state `block` without its orientation bits."""
    properties = BLOCK_TYPES[block >> 4].properties
    return block & (ANY_META | sum(field.mask for field in properties if field.key in ("variant", "colour")))


@cache
def describe_item(code: int) -> dict[str, str]:
    """Return the type of the item `code`, and its variant and colour, if any."""
    if code < BLOCK_STATE_COUNT:
        return {
            key: value for key, value in describe_block(code).items() if key in ("type", "variant", "colour")
        }
    colour = {"colour": COLOURS[15 - (code & 15)]} if code >> 4 == _DYE else {}
    return {"type": ITEM_NAMES[code >> 4]} | colour


def _iter_tool_properties() -> Iterator[tuple[str, dict[str, float]]]:
    for prefix, material in _MATERIALS.items():
        common = {"tier": material.tier, "dig_speed": material.dig_speed, "durability": material.durability}
        bonus = material.damage_bonus
        yield f"{prefix}_pickaxe", common | {"tool": PICKAXE, "damage": 2 + bonus, "attack_speed": 1.2}
        yield f"{prefix}_shovel", common | {"tool": SHOVEL, "damage": 2.5 + bonus, "attack_speed": 1.0}
        yield f"{prefix}_sword", common | {"is_sword": True, "damage": 4 + bonus, "attack_speed": 1.6}
        axe = {"tool": AXE, "damage": material.axe_damage, "attack_speed": material.axe_attack_speed}
        yield f"{prefix}_axe", common | axe
    yield "shears", {"tool": SHEARS, "dig_speed": 15, "durability": 238}


def _iter_item_properties() -> Iterator[tuple[str, dict[str, float]]]:
    """Yield item names with the fields of ITEM_PROPERTIES in which they differ from the defaults."""
    for name, properties in _iter_tool_properties():
        yield name, properties | {"max_stack_size": 1}
    for material, points in _ARMOUR_POINTS.items():
        toughness = 2 if material == "diamond" else 0
        for piece, armour in zip(ARMOUR_PIECES, points, strict=True):
            yield f"{material}_{piece}", {"armour": armour, "toughness": toughness, "max_stack_size": 1}
    for name, (food, saturation) in _FOODS.items():
        yield name, {"food": food, "saturation": saturation}
    for name, ticks in _BURN_TICKS.items():
        yield name, {"burn_ticks": ticks}
    for name in ITEM_IDS:
        if name in _STACKS_OF_16:
            yield name, {"max_stack_size": 16}
        elif name.endswith(_UNSTACKABLE_SUFFIXES) or name.startswith("record_"):
            yield name, {"max_stack_size": 1}


@cache
def get_item_table() -> NDArray[np.void]:
    """Return the ITEM_PROPERTIES of each item id."""
    table = np.zeros(CODE_COUNT >> 4, ITEM_PROPERTIES)
    table["max_stack_size"] = 64
    table["damage"] = 1
    table["attack_speed"] = 4  # attacks per second
    for name, properties in _iter_item_properties():
        for field, value in properties.items():
            table[field][ITEM_IDS[name]] = value
    return table


@cache
def get_block_table() -> NDArray[np.void]:
    """Return the BLOCK_PROPERTIES of each block state: what it drops, and how it opens."""
    rows = [(0.0, 0, 0, OPENS_NEVER, False)] * BLOCK_STATE_COUNT
    for block_id, block_type in BLOCK_TYPES.items():
        opens = _get_open_mode(block_type)
        is_leaves = block_type.name == "leaves"
        for block in range(block_id << 4, (block_id + 1) << 4):
            name, count = get_drop(block) or ("air", 0)
            drop = ITEM_IDS[name] << 4
            if drop >> 4 == block_id:
                drop = _to_item_code(block)
            elif is_leaves:
                drop = BLOCK_IDS["sapling"] << 4 | block & 3
                count = 1
            elif block_type.name == "lapis_ore":
                drop = get_item_code("dye", colour="blue")
            rows[block] = SAPLING_DROP_PROBABILITY if is_leaves else 1.0, drop, count, opens, is_leaves
    return np.array(rows, BLOCK_PROPERTIES)


def _get_open_mode(block_type: BlockType) -> int:
    if block_type.shape in ("door", "gate", "trapdoor"):
        return OPENS_BY_SWITCH if block_type.name.startswith("iron") else OPENS_BY_HAND
    return (
        OPENS_ADJACENT if block_type.name == "lever" or block_type.name.endswith("_button") else OPENS_NEVER
    )
