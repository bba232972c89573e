"""The record types of the item, block and recipe tables."""

from blockstep.engine.jit.memory import create_record_getter
from blockstep.engine.voxel.records import define_record

ITEM_PROPERTIES = define_record(
    ("dig_speed damage attack_speed saturation", "f8"),
    ("max_stack_size durability tool tier food armour toughness is_sword burn_ticks", "i2"),
)
# The values of a block's `opens`. A lever or a button opens the adjacent doors.
OPENS_NEVER, OPENS_BY_HAND, OPENS_BY_SWITCH, OPENS_ADJACENT = range(4)
BLOCK_PROPERTIES = define_record(
    ("drop_probability", "f4"), ("drop count", "i2"), ("opens", "u1"), ("drops_sticks", "?")
)
# An item is a valid input if `item_code & code_mask == code`.
_INGREDIENT = define_record(("code count code_mask", "i2"))
RECIPE = define_record(("code count fuel_ticks", "i2"), ("inputs", _INGREDIENT, 5))

get_item_properties = create_record_getter(ITEM_PROPERTIES)
get_block_properties = create_record_getter(BLOCK_PROPERTIES)
get_recipe = create_record_getter(RECIPE)
