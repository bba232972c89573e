"""Helpers for engine tests: small games on a flat world with grass at y=3."""

from support.missions import create_drawing, create_mission_xml, draw_cuboid

from blockstep.engine.voxel.game import Game
from blockstep.mission_xml.reader import parse_mission

DISCRETE = "<DiscreteMovementCommands/>"
CONTINUOUS = "<ContinuousMovementCommands/>"
CHAT = "<ChatCommands/>"
HUMAN_LEVEL = "<HumanLevelCommands/>"
NEARBY = """<ObservationFromNearbyEntities>
    <Range name="near" xrange="40" yrange="40" zrange="40"/></ObservationFromNearbyEntities>"""


def create_flat_xml(
    handlers,
    *draw_objects,
    position=(0.5, 4, 0.5),
    yaw=0,
    pitch=0,
    inventory=(),
    server="",
    start="",
    **options,
):
    """Return a flat mission's XML. `inventory` lists an item or `(item, quantity)` per slot, from slot 0."""
    stacks = [(item, 1) if isinstance(item, str) else item for item in inventory]
    items = "".join(
        f'<InventoryItem slot="{slot}" type="{item}" quantity="{quantity}"/>'
        for slot, (item, quantity) in enumerate(stacks)
    )
    placement = '<Placement x="{}" y="{}" z="{}" yaw="{}" pitch="{}"/>'.format(*position, yaw, pitch)
    inventory_xml = f"<Inventory>{items}</Inventory>" if items else ""
    server = (create_drawing(*draw_objects) if draw_objects else "") + server
    return create_mission_xml(server, placement + inventory_xml + start, handlers, **options)


def create_game(*parts, seed=0, previous=None, **options):
    """Return a `Game` after its first tick. `parts` and `options` are passed to `create_flat_xml`."""
    game = Game(parse_mission(create_flat_xml(*parts, **options)), seed, previous)
    game.tick()
    return game


def run_commands(game, *commands, ticks=1):
    """Run `commands`, asserting that each is handled, then `ticks` ticks. Return the dimension 0 reward."""
    for command in commands:
        assert game.run_command(command), command
    for _ in range(ticks):
        game.tick()
    return game.pop_rewards().get(0, 0) + (game.ending.rewards.get(0, 0) if game.ending else 0)


def draw_block(block_type, x, y, z):
    return draw_cuboid(block_type, x, y, z, x, y, z)


def draw_item(item_type, x, y, z, extra=""):
    return f'<DrawItem type="{item_type}" x="{x}" y="{y}" z="{z}" {extra}/>'


def draw_mob(mob_type, x, y, z):
    return f'<DrawEntity type="{mob_type}" x="{x}" y="{y}" z="{z}"/>'


def create_grid_handler(low, high, absolute=True):
    corners = '<min x="{}" y="{}" z="{}"/><max x="{}" y="{}" z="{}"/>'.format(*low, *high)
    box = f'<Grid name="grid" absoluteCoords="{str(absolute).lower()}">{corners}</Grid>'
    return f"<ObservationFromGrid>{box}</ObservationFromGrid>"


def count_inventory_items(game):
    totals = {}
    for stack in game.get_inventory():
        if stack.quantity:
            totals[stack.type] = totals.get(stack.type, 0) + stack.quantity
    return totals


def get_other_entities(game):
    """Return the observed entities except the player. The mission must include `NEARBY`."""
    return game.observe()["near"][1:]
