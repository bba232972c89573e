"""Crafting and smelting from the items in a player's main inventory slots."""

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record
from blockstep.engine.voxel.constants import MAIN_SLOT_COUNT
from blockstep.engine.voxel.content.records import get_item_properties, get_recipe
from blockstep.engine.voxel.player.inventory import add_items, record_item_change, remove_items
from blockstep.engine.voxel.rules.evaluation import record_event
from blockstep.engine.voxel.triggers import TRIGGER_CRAFT, TRIGGER_POSSESS


@routine
def craft_item(world: Record, agent: Record, code: int, code_mask: int) -> None:
    """Apply the first recipe whose inputs are available and whose output equals `code` under `code_mask`."""
    for index in range(world.pointers.recipe_count):
        recipe = get_recipe(world.pointers.recipe_table, index)
        if recipe.code & code_mask == code & code_mask and _has_inputs(world, agent, recipe):
            _consume_inputs(world, agent, recipe)
            add_items(world, agent, recipe.code + 0, recipe.count + 0, 0)
            record_item_change(agent, recipe.code + 0, recipe.count + 0)
            record_event(agent, TRIGGER_CRAFT, recipe.code + 0, recipe.count + 0.0)
            return


@routine
def _has_inputs(world: Record, agent: Record, recipe: Record) -> bool:
    for ingredient in recipe.inputs:
        available_count = 0
        for slot in range(MAIN_SLOT_COUNT):
            stack = agent.inventory[slot]
            available_count += stack.count * (stack.code & ingredient.code_mask == ingredient.code)
        if available_count < ingredient.count:
            return False
    fuel_ticks = agent.fuel_ticks
    for slot in range(MAIN_SLOT_COUNT):
        stack = agent.inventory[slot]
        fuel_ticks += stack.count * get_item_properties(world.pointers.item_table, stack.code >> 4).burn_ticks
    return bool(fuel_ticks >= recipe.fuel_ticks)


@routine
def _consume_inputs(world: Record, agent: Record, recipe: Record) -> None:
    """Remove the ingredients, and burn fuel in slot order. Unused burn time is kept for the next recipe."""
    for ingredient in recipe.inputs:
        remaining_count = ingredient.count + 0
        for slot in range(MAIN_SLOT_COUNT):
            stack = agent.inventory[slot]
            if remaining_count and stack.code & ingredient.code_mask == ingredient.code:
                used_count = min(remaining_count, stack.count)
                record_item_change(agent, stack.code + 0, -used_count)
                remove_items(stack, used_count)
                remaining_count -= used_count
    agent.fuel_ticks -= recipe.fuel_ticks
    for slot in range(MAIN_SLOT_COUNT):
        stack = agent.inventory[slot]
        burn_ticks = get_item_properties(world.pointers.item_table, stack.code >> 4).burn_ticks
        while agent.fuel_ticks < 0 and burn_ticks and stack.count:
            agent.fuel_ticks += burn_ticks
            record_event(agent, TRIGGER_POSSESS, stack.code + 0, -1.0)
            remove_items(stack, 1)
