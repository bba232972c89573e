"""The engine's limits on the size of a mission. Each is far above what typical missions need."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from math import prod

from blockstep.errors import UsageError
from blockstep.mission_xml.elements.base import Element
from blockstep.mission_xml.elements.commands import MissionQuitCommands
from blockstep.mission_xml.elements.common import Cell, Pos
from blockstep.mission_xml.elements.decorators import AnimationDecorator, MazeBlock, MazeDecorator
from blockstep.mission_xml.elements.observations import FrameProducer, Grid
from blockstep.mission_xml.elements.quits import AgentQuit, ItemQuit
from blockstep.mission_xml.elements.rewards import (
    EndReward,
    RewardForSendingMatchingChatMessage,
    RewardHandler,
)
from blockstep.mission_xml.elements.world import DrawBlock, DrawContainer, DrawEntity, DrawItem, DrawLine
from blockstep.mission_xml.extents import BoundingBox, get_bounding_box
from blockstep.mission_xml.model import AgentSection, AgentStart

MAX_DRAWN_BLOCKS = 50_000_000
MAX_DRAWN_SECTIONS = 32_768  # worlds are stored in sections of 16x16x16 blocks
MAX_LINE_BLOCKS = 500_000  # lines are drawn one block at a time
MAX_ANIMATED_BLOCKS = 1_000_000  # animated blocks are redrawn every tick
MAX_NUMBER = 10**15  # keeps the kernels' sums, squares and integer conversions from overflowing
MAX_END_REWARD = 10**30  # the MineRL driver encodes endings as rewards far above all others
MAX_SEED_LENGTH = 400  # characters
MAX_COORDINATE = 30_000_000  # Minecraft's world border
MAX_MAZE_CELLS = 65_536
MAX_MAZE_SIDE = 2048  # finding a path's corners takes time quadratic in a corridor's length
MAX_ENTITIES = 10_000
MAX_LIVE_ENTITIES = 50_000  # mobs and dropped stacks at one time
MAX_VISITED_BLOCKS = 1_000_000  # blocks rewarded with oncePerBlock in one episode
MAX_ENTITY_SPEED = 10  # blocks per tick, along each axis
MAX_REWARD_DIMENSIONS = 16
MAX_QUIT_HANDLERS = 12  # per agent
MAX_CHAT_MATCHES = 8192
MAX_GRID_BLOCKS = 1_000_000
MAX_FRAME_SIDE = 8192  # pixels
CHEST_SLOT_COUNT = 27
_SMALL_CONTAINER_SLOT_COUNTS = {"dispenser": 9, "dropper": 9, "hopper": 5}

_OUTSIDE_WORLD_MESSAGE = f"This is outside the world. Keep coordinates within {MAX_COORDINATE:,} of 0."

LimitViolation = tuple[Element, str]  # an element, and a message with the cause and the fix


def iter_limit_violations(elements: Sequence[Element]) -> Iterator[LimitViolation]:
    """Yield each of `elements` that exceeds a limit, with an error message."""
    yield from _iter_drawing_violations(elements)
    yield from _iter_animation_violations(elements)
    entities = [element for element in elements if isinstance(element, DrawEntity | DrawItem)]
    if len(entities) > MAX_ENTITIES:
        yield entities[MAX_ENTITIES], _format_violation(f"{MAX_ENTITIES:,} mobs and items", "Draw fewer.")
    for element in elements:
        if message := _check_element(element) or _check_field_values(element):
            yield element, message


def require_within_limits(elements: Sequence[Element]) -> None:
    """Raise `UsageError` for the first of `elements` that exceeds a limit."""
    for element, message in iter_limit_violations(elements):
        raise UsageError(f"{element.tag}: {message}")


def _format_violation(limit: str, fix: str) -> str:
    return f"This exceeds the limit of {limit}. {fix}"


def _check_field_values(element: Element) -> str:
    """Return an error message for an oversized number or seed in `element`, or an empty string."""
    max_number = MAX_END_REWARD if isinstance(element, EndReward) else MAX_NUMBER
    for name, value in vars(element).items():
        # Times are exempt, since missions use arbitrarily large ones to disable a time limit.
        if type(value) is float and abs(value) > max_number and not name.endswith("_ms"):
            return f"{value:g} exceeds the limit of {max_number:g}. Use a number closer to 0."
        if type(value) is str and len(value) > MAX_SEED_LENGTH and name.endswith("seed"):
            return f"The seed exceeds the limit of {MAX_SEED_LENGTH} characters. Shorten it."
    return ""


def _check_element(element: Element) -> str:
    """Return an error message if `element` exceeds a limit specific to its type, or an empty string."""
    match element:
        case Pos(x=x, y=y, z=z) | Cell(x=x, y=y, z=z) if max(abs(x), abs(y), abs(z)) > MAX_COORDINATE:
            return _OUTSIDE_WORLD_MESSAGE
        case FrameProducer(width=width, height=height):
            if not (1 <= width <= MAX_FRAME_SIDE and 1 <= height <= MAX_FRAME_SIDE):
                return f"Width and Height must be from 1 to {MAX_FRAME_SIDE} pixels, got {width}x{height}."
        case Grid(min=low, max=high):
            extents = (high.x - low.x, high.y - low.y, high.z - low.z)
            if prod(abs(extent) + 1 for extent in extents) > MAX_GRID_BLOCKS:
                return _format_violation(f"{MAX_GRID_BLOCKS:,} blocks", "Use a smaller grid.")
        case DrawEntity(x_vel=x, y_vel=y, z_vel=z) if max(abs(x), abs(y), abs(z)) > MAX_ENTITY_SPEED:
            return _format_violation(f"{MAX_ENTITY_SPEED} blocks per tick", "Reduce xVel, yVel or zVel.")
        case DrawContainer(type=name, objects=objects):
            if len(objects) > (slot_count := _SMALL_CONTAINER_SLOT_COUNTS.get(name, CHEST_SLOT_COUNT)):
                return f"A {name} has {slot_count} slots, but this has {len(objects)} objects. Remove some."
        case AgentStart(ender_box_inventory=items):
            if any(item.slot >= CHEST_SLOT_COUNT for item in items or ()):
                return f"EnderBoxInventory has slots 0 to {CHEST_SLOT_COUNT - 1}. Use a slot in that range."
        case RewardForSendingMatchingChatMessage(matches=matches) if len(matches) > MAX_CHAT_MATCHES:
            return _format_violation(f"{MAX_CHAT_MATCHES:,} ChatMatch elements", "Combine their patterns.")
        case AgentSection(handlers=handlers):
            return _check_handler_counts(handlers)
        case MazeBlock(height_variance=variance) if abs(variance) > MAX_COORDINATE:
            return f"A height cannot vary by more than {MAX_COORDINATE:,} blocks. Reduce heightVariance."
        case MazeDecorator():
            return _check_maze_size(element)
    return ""


def _check_maze_size(maze: MazeDecorator) -> str:
    size = maze.size_and_position
    if min(size.width, size.length, size.scale) < 1 or not 2 <= size.width * size.length <= MAX_MAZE_CELLS:
        return f"A maze needs 2 to {MAX_MAZE_CELLS:,} cells and a scale of 1 or more. Change its size."
    if max(size.width, size.length) > MAX_MAZE_SIDE:
        return _format_violation(f"{MAX_MAZE_SIDE:,} cells per side", "Reduce the maze's width or length.")
    return ""


def _check_handler_counts(handlers: Sequence[Element]) -> str:
    """Check limits that only a mission built in Python can exceed. XML allows each handler only once."""
    dimensions = {handler.dimension for handler in handlers if isinstance(handler, RewardHandler)}
    if len(dimensions) > MAX_REWARD_DIMENSIONS:
        return _format_violation(f"{MAX_REWARD_DIMENSIONS} reward dimensions", "Let handlers share one.")
    quit_count = sum(isinstance(handler, AgentQuit | ItemQuit | MissionQuitCommands) for handler in handlers)
    if quit_count > MAX_QUIT_HANDLERS:
        return _format_violation(f"{MAX_QUIT_HANDLERS} quit handlers", "Merge those of the same type.")
    return ""


def _iter_drawing_violations(elements: Sequence[Element]) -> Iterator[LimitViolation]:
    """Yield the first element at which a cumulative drawing limit is exceeded."""
    block_count = line_block_count = 0
    sections: set[tuple[int, ...]] = set()
    for element in elements:
        is_in_known_section = (
            type(element) is DrawBlock and (element.x >> 4, element.y >> 4, element.z >> 4) in sections
        )
        if is_in_known_section and block_count < MAX_DRAWN_BLOCKS:  # fast path for large drawings
            block_count += 1
            continue
        if (box := get_bounding_box(element)) is None:
            continue
        line_length = _get_line_length(element) if isinstance(element, DrawLine) else 0
        block_count += line_length or box.volume
        line_block_count += line_length
        if block_count > MAX_DRAWN_BLOCKS:
            yield element, _format_violation(f"{MAX_DRAWN_BLOCKS:,} blocks in total", "Draw fewer blocks.")
            return
        if max(map(abs, box.low[::2] + box.high[::2])) > MAX_COORDINATE:  # x and z
            yield element, _OUTSIDE_WORLD_MESSAGE
            return
        if box.volume:
            sections.update(islice(_iter_sections(box, is_line=line_length > 0), MAX_DRAWN_SECTIONS + 1))
        if len(sections) > MAX_DRAWN_SECTIONS:
            limit = f"{MAX_DRAWN_SECTIONS:,} sections of 16x16x16 blocks"
            yield element, _format_violation(limit, "Create large floors with generatorString.")
            return
        if line_block_count > MAX_LINE_BLOCKS:
            yield element, _format_violation(f"{MAX_LINE_BLOCKS:,} blocks in lines", "Draw cuboids instead.")
            return


def _iter_animation_violations(elements: Sequence[Element]) -> Iterator[LimitViolation]:
    block_count = 0
    for animation in (element for element in elements if isinstance(element, AnimationDecorator)):
        for shape in animation.drawing.objects:
            if isinstance(shape, DrawLine):
                block_count += _get_line_length(shape)
            elif box := get_bounding_box(shape, is_animated=True):
                block_count += box.volume
            if block_count > MAX_ANIMATED_BLOCKS:
                yield shape, _format_violation(f"{MAX_ANIMATED_BLOCKS:,} moving blocks", "Animate fewer.")
                return


def _get_line_length(line: DrawLine) -> int:
    return max(abs(line.x2 - line.x1), abs(line.y2 - line.y1), abs(line.z2 - line.z1)) + 1


def _iter_sections(box: BoundingBox, is_line: bool) -> Iterator[tuple[int, ...]]:
    """Yield the sections that `box` overlaps. For a line, yield about as many as its diagonal crosses."""
    (x1, y1, z1), (x2, y2, z2) = box
    x_range = range(x1 >> 4, (x2 >> 4) + 1)
    y_range = range(y1 >> 4, (y2 >> 4) + 1)
    z_range = range(z1 >> 4, (z2 >> 4) + 1)
    if is_line:
        return zip_longest(x_range, y_range, z_range, fillvalue=0)
    return ((x, y, z) for x in x_range for y in y_range for z in z_range)
