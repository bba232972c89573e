"""The recipes of the `craft` command. Smelting needs fuel in the inventory, but no furnace."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.voxel.content.items import ANY_META, ARMOUR_PIECES, EXACT_META, get_item_code
from blockstep.engine.voxel.content.records import RECIPE
from blockstep.mission_xml.names import WOODS

SMELTING_TICKS = 200

# A recipe is its output followed by its inputs. An item is `name`, `name:variant` or `name*count`.
_CRAFTING_RECIPES = """
stick*4 planks*2; crafting_table planks*4; chest planks*8; furnace cobblestone*8; torch*4 coal stick;
ladder*3 stick*7; fence*3 planks*4 stick*2; fence_gate planks*2 stick*4; wooden_door*3 planks*6;
trapdoor*2 planks*6; iron_door*3 iron_ingot*6; sign*3 planks*6 stick; bowl*4 planks*3; boat planks*5;
bed wool*3 planks*3; bookshelf planks*6 book*3; wooden_slab*6 planks*3; stone_slab*6 stone*3;
oak_stairs*4 planks*6; stone_stairs*4 cobblestone*6; cobblestone_wall*6 cobblestone*6; stonebrick*4 stone*4;
sandstone sand*4; brick_block brick*4; glass_pane*16 glass*6; iron_bars*16 iron_ingot*6; wool string*4;
carpet*3 wool*2; glowstone glowstone_dust*4; snow snowball*4; clay clay_ball*4; quartz_block quartz*4;
lever cobblestone stick; wooden_button planks; stone_button stone; wooden_pressure_plate planks*2;
stone_pressure_plate stone*2; redstone_torch redstone stick; rail*16 iron_ingot*6 stick;
minecart iron_ingot*5; piston planks*3 cobblestone*4 iron_ingot redstone; tnt gunpowder*5 sand*4;
bucket iron_ingot*3; shears iron_ingot*2; flint_and_steel iron_ingot flint; compass iron_ingot*4 redstone;
clock gold_ingot*4 redstone; bow stick*3 string*3; arrow*4 flint stick feather;
fishing_rod stick*3 string*2; shield planks*6 iron_ingot; paper*3 reeds*3; book paper*3 leather;
sugar reeds; bread wheat*3; cookie*8 wheat*2 dye; cake milk_bucket*3 sugar*2 egg wheat*3;
pumpkin_pie pumpkin sugar egg; golden_apple gold_ingot*8 apple; golden_carrot gold_nugget*8 carrot;
mushroom_stew brown_mushroom red_mushroom bowl; beetroot_soup beetroot*6 bowl; pumpkin_seeds*4 pumpkin;
melon_seeds melon; lit_pumpkin pumpkin torch; blaze_powder*2 blaze_rod;
rabbit_stew cooked_rabbit carrot baked_potato brown_mushroom bowl
"""
_SMELTING_RECIPES = """
iron_ingot iron_ore; gold_ingot gold_ore; glass sand; stone cobblestone; brick clay_ball; hardened_clay clay;
netherbrick netherrack; baked_potato potato; cooked_beef beef; cooked_chicken chicken; cooked_fish fish;
cooked_mutton mutton; cooked_porkchop porkchop; cooked_rabbit rabbit
"""
# Each pair converts in both directions: one of the first item equals nine of the second.
_COMPRESSION_RECIPES = """
iron_block iron_ingot; gold_block gold_ingot; diamond_block diamond; emerald_block emerald; coal_block coal;
redstone_block redstone; hay_block wheat; slime slime_ball; gold_ingot gold_nugget; iron_ingot iron_nugget
"""
_METALS = {"iron": "iron_ingot", "golden": "gold_ingot", "diamond": "diamond"}
# (units of material, sticks)
_TOOLS = {"pickaxe": (3, 2), "axe": (3, 2), "shovel": (1, 2), "hoe": (2, 2), "sword": (2, 1)}


def _iter_crafting_recipes() -> Iterator[str]:
    for index, wood in enumerate(WOODS):
        yield f"planks:{wood}*4 {'log' if index < 4 else 'log2'}:{wood}"
    yield from _CRAFTING_RECIPES.split(";")
    for material, ingredient in (_METALS | {"wooden": "planks", "stone": "cobblestone"}).items():
        for tool, (count, stick_count) in _TOOLS.items():
            yield f"{material}_{tool} {ingredient}*{count} stick*{stick_count}"
    for material, ingredient in (_METALS | {"leather": "leather"}).items():
        for piece, count in zip(ARMOUR_PIECES, (4, 7, 8, 5), strict=True):
            yield f"{material}_{piece} {ingredient}*{count}"
    for compressed, unit in map(str.split, _COMPRESSION_RECIPES.split(";")):
        yield from (f"{compressed} {unit}*9", f"{unit}*9 {compressed}")


def _parse_stack(text: str) -> tuple[int, int, int]:
    """Return the item code, the count, and the mask of the bits of the code that an input must match."""
    item, _, count = text.partition("*")
    name, _, variant = item.partition(":")
    return get_item_code(name, variant), int(count or 1), EXACT_META if variant else ANY_META


@cache
def get_recipe_table() -> NDArray[np.void]:
    """Return one RECIPE per crafting recipe, then one per smelting recipe."""
    max_input_count = RECIPE["inputs"].shape[0]
    rows = []
    for fuel_ticks, recipes in (
        (0, _iter_crafting_recipes()),
        (SMELTING_TICKS, _SMELTING_RECIPES.split(";")),
    ):
        for recipe in recipes:
            (code, count, _), *inputs = map(_parse_stack, recipe.split())
            padding = [(0, 0, 0)] * (max_input_count - len(inputs))
            rows.append((code, count, fuel_ticks, inputs + padding))
    return np.array(rows, RECIPE)
