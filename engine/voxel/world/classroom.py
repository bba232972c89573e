"""ClassroomDecorator: conversion of a `ClassroomPlan` to walls, floors, obstacles and a goal."""

from dataclasses import replace
from typing import NamedTuple

from blockstep.engine.voxel.content.blocks import AIR, get_block_state
from blockstep.engine.voxel.rng import JavaRandom, parse_fixed_seed
from blockstep.engine.voxel.world.classroom_plan import (
    FLOOR_THICKNESS,
    ORIGIN,
    ROOM_HEIGHT,
    ClassroomPlan,
    Divider,
    NoRouteError,
    X,
    Y,
    Z,
)
from blockstep.engine.voxel.world.drawing import Canvas
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.decorators import ClassroomDecorator

_MAX_ATTEMPTS = 1000
_TORCH_LEVEL = ROOM_HEIGHT - 1
_FULL_HEIGHT = range(ROOM_HEIGHT)
_FACINGS = {X: ("west", "east"), Z: ("north", "south")}
# The keys of `Room.dividers`, in drawing order.
_DRAWING_ORDER = ((Z, True), (Z, False), (X, True), (X, False), (Y, False), (Y, True))


class _Palette(NamedTuple):
    """The block name for each part of a building."""

    floor: str
    exterior: str
    wall: str
    goal: str
    moat: str
    moat_border: str
    door: str
    stairs: str
    platform: str
    hint: str


_PALETTES = {
    name: _Palette(*blocks.split())
    for name, blocks in {
        "dungeon": "planks cobblestone cobblestone gold_block lava cobblestone wooden_door stone_stairs "
        "bookshelf gold_ore",
        "pyramid": "red_sandstone sandstone sandstone diamond_block lava sandstone acacia_door "
        "sandstone_stairs red_sandstone diamond_ore",
        "igloo": "snow snow packed_ice redstone_block water glowstone spruce_door spruce_stairs "
        "snow redstone_ore",
    }.items()
}

# The blocks of each obstacle between storeys. An entry is a palette field or block name, its x, y and z
# relative to the centre of the lower room, and an optional facing.
_FLOOR_OBSTACLE_BLOCKS = {
    "stairs": """hint -1 -1 -2, hint 2 5 -2, stairs -1 0 -1 south, stairs -1 1 0 south, wall -1 1 1,
        air -1 4 1, torch -1 1 2 south, torch -2 1 1 west, torch 0 1 1 east, stairs 0 2 1 east, air 0 4 1,
        air 0 5 1, stairs 1 3 1 east, air 1 4 1, air 1 5 1, wall 2 3 1, air 2 4 1, air 2 5 1,
        torch 2 3 0 north, torch 2 3 2 south, stairs 2 4 0 north, air 2 5 0, stairs 2 5 -1 north,
        torch 0 6 0""",
    "ladder": "".join(f"wall 1 {y} 1, ladder 1 {y} 2 south, air 1 {y} 3, " for y in range(6))
    + "torch 1 3 0 north, hint 1 -1 2, hint 1 5 1, torch 1 6 1",
    "jump": """hint -1 -1 -2, hint -1 5 -1, platform -1 0 -1, torch -1 0 0, platform -1 0 1, platform -1 1 1,
        platform 1 2 1, floor 2 2 1, floor 2 3 1, torch 2 3 2 south, floor 2 3 -1, torch 2 3 -2 north,
        platform 1 3 -1, air 0 5 -1, torch 0 6 0"""
    + "".join(f", air {i} {y} 1, air 1 {y} {i}" for i in (-1, 0, 1) for y in (4, 5)),
}


def is_classroom_random(classroom: ClassroomDecorator) -> bool:
    """Return whether `classroom` depends on the episode's seed."""
    return _get_fixed_seed(classroom) is None


def draw_classroom(classroom: ClassroomDecorator, canvas: Canvas, seed: int) -> None:
    """Draw `classroom` on `canvas`. `seed` is used unless the decorator has a 32-bit integer seed."""
    fixed_seed = _get_fixed_seed(classroom)
    rng = JavaRandom(seed if fixed_seed is None else fixed_seed)
    palette_name = (
        list(_PALETTES)[rng.next_int(len(_PALETTES))] if classroom.palette == "random" else classroom.palette
    )
    palette = _PALETTES.get(palette_name or "", _PALETTES["dungeon"])
    plan = _create_plan(classroom, rng)

    x1, y1, z1 = ORIGIN
    x2, y2, z2 = (start + size - 1 for start, size in zip(ORIGIN, plan.size, strict=True))
    canvas.fill_box(x1, y1, z1, x2, y2, z2, AIR)
    canvas.clear_entities(x1 - 1, y1 - 1, z1 - 1, x2, y2, z2)
    for divider in dict.fromkeys(room.dividers[side] for room in plan.rooms for side in _DRAWING_ORDER):
        if divider.axis == Y:
            _draw_floor(divider, canvas, palette)
        else:
            _Wall(divider, canvas, palette, rng).draw_wall()

    x, y, z = plan.goal.corner
    goal_width, _, goal_length = plan.goal.size
    canvas.set_block(
        x + rng.next_int(goal_width - 4) + 2, y, z + goal_length - 2, get_block_state(palette.goal)
    )

    # Malmo samples the start with the width of the goal room. A start inside a wall is moved back.
    x, y, z = plan.start.corner
    x = min(x + rng.next_int(goal_width - 2), x2)
    if any(x == room.corner[X] - 1 for room in plan.rooms):
        x -= 1
    canvas.scene = replace(canvas.scene, start=(x + 0.5, y + 1, z + 0.5))


def _get_fixed_seed(classroom: ClassroomDecorator) -> int | None:
    seed = parse_fixed_seed(classroom.seed)
    return seed if seed is not None and -(2**31) <= seed < 2**31 else None


def _create_plan(classroom: ClassroomDecorator, rng: JavaRandom) -> ClassroomPlan:
    for _ in range(_MAX_ATTEMPTS):
        try:
            return ClassroomPlan(classroom.design, rng)
        except NoRouteError:  # Malmo aborts the mission instead of retrying
            continue
    raise UsageError(
        f"The ClassroomDecorator found no route through its rooms in {_MAX_ATTEMPTS} attempts. "
        "Reduce its path length."
    )


def _draw_floor(divider: Divider, canvas: Canvas, palette: _Palette) -> None:
    room = divider.high_room or divider.low_room
    assert room
    x, y, z = room.corner
    width, height, length = room.size
    y += -FLOOR_THICKNESS if divider.high_room else height
    material = palette.floor if divider.is_interior else palette.exterior
    canvas.fill_box(
        x, y, z, x + width - 1, y + FLOOR_THICKNESS - 1, z + length - 1, get_block_state(material)
    )
    if not divider.obstacle:
        return
    for entry in _FLOOR_OBSTACLE_BLOCKS[divider.obstacle].split(","):
        material, dx, dy, dz, *facing = entry.split()
        if material != "hint" or divider.has_hint:
            block = get_block_state(getattr(palette, material, material), face="".join(facing))
            canvas.set_block(
                x + width // 2 + int(dx), y - ROOM_HEIGHT + int(dy), z + length // 2 + int(dz), block
            )


class _Wall:
    """Draws one wall and its obstacle.

    Local coordinates are `u` along the wall from its first block, `v` up from the floor of the room, and `w`
    along the wall's normal, `divider.axis`.
    """

    def __init__(self, divider: Divider, canvas: Canvas, palette: _Palette, rng: JavaRandom) -> None:
        self._divider = divider
        self._canvas = canvas
        self._palette = palette
        self._rng = rng
        room = divider.high_room or divider.low_room
        assert room
        self._origin = list(room.corner)
        self._origin[divider.axis] += -1 if divider.high_room else room.size[divider.axis]
        self._u_axis = Z if divider.axis == X else X
        self._length = room.size[self._u_axis]
        self._u_facings = _FACINGS[self._u_axis]
        self._w_facings = _FACINGS[divider.axis]

    def draw_wall(self) -> None:
        material = self._palette.wall
        self._fill_row(-1, 0, material)
        self._fill_row(ROOM_HEIGHT, 0, material)
        for u in (-1, self._length):
            self._fill_area(range(u, u + 1), _FULL_HEIGHT, 0, get_block_state(material))
        match self._divider.obstacle:
            case "gap":
                self._draw_gap()
            case "bridge":
                self._draw_bridge()
            case "door":
                self._draw_door(self._palette.door, margin=1)
            case "puzzle":
                self._draw_puzzle()
            case "jump":
                self._draw_jump()
            case _:
                self._draw_solid(material if self._divider.is_interior else self._palette.exterior)

    def _set_block(self, u: int, v: int, w: int, name: str, face: str = "", half: str = "") -> None:
        x, y, z = self._origin
        dx, dz = (w, u) if self._divider.axis == X else (u, w)
        self._canvas.set_block(x + dx, y + v, z + dz, get_block_state(name, half, face=face))

    def _fill_area(self, u: range, v: range, w: int, block: int) -> None:
        x, y, z = self._origin
        if self._divider.axis == X:
            self._canvas.fill_box(x + w, y + v[0], z + u[0], x + w, y + v[-1], z + u[-1], block)
        else:
            self._canvas.fill_box(x + u[0], y + v[0], z + w, x + u[-1], y + v[-1], z + w, block)

    def _fill_row(self, v: int, w: int, name: str) -> None:
        self._fill_area(range(self._length), range(v, v + 1), w, get_block_state(name))

    def _draw_solid(self, name: str, opening: range = range(0)) -> None:
        self._fill_area(range(self._length), _FULL_HEIGHT, 0, get_block_state(name))
        if opening:
            self._fill_area(opening, _FULL_HEIGHT, 0, AIR)
        for u in range(1, self._length - 1, 2):
            if u not in opening:
                self._set_block(u, _TORCH_LEVEL, -1, "torch", self._w_facings[0])
                self._set_block(u, _TORCH_LEVEL, 1, "torch", self._w_facings[1])

    def _draw_torches(self, opening: range) -> None:
        self._set_block(opening[0], _TORCH_LEVEL, 0, "torch", self._u_facings[1])
        self._set_block(opening[-1], _TORCH_LEVEL, 0, "torch", self._u_facings[0])

    def _draw_hint(self, u: int, v: int = -1, w: int = 0) -> None:
        if self._divider.has_hint:
            self._set_block(u, v, w, self._palette.hint)

    def _draw_gap(self) -> None:
        start = self._rng.next_int(self._length - 2)
        opening = range(start, start + 2)
        self._draw_solid(self._palette.wall, opening)
        self._draw_torches(opening)
        for u in opening:
            self._draw_hint(u)

    def _draw_moat(self, crossings: list[int]) -> None:
        for v, w in ((-1, -1), (-2, 0), (-1, 1)):
            self._fill_row(v, w, self._palette.moat_border)
        self._fill_row(-1, 0, self._palette.moat)
        for u in crossings:
            self._set_block(u, -1, 0, self._palette.moat_border)
        self._draw_torches(range(self._length))

    def _draw_bridge(self) -> None:
        start = self._rng.next_int(self._length - 4) + 1
        self._draw_moat([start, start + 1])
        for u, end_u in ((start, -1), (start + 1, self._length)):
            self._draw_hint(u)
            self._set_block(end_u, -1, 0, self._palette.moat_border)

    def _draw_door(self, name: str, margin: int) -> int:
        """Draw a solid wall with a door at least `margin` blocks from its ends, and return the door's `u`."""
        u = self._rng.next_int(self._length - 2 * margin) + margin
        self._draw_solid(self._palette.wall)
        for v, half in enumerate(("lower", "upper")):
            self._set_block(u, v, 0, name, self._w_facings[not self._divider.is_forward], half)
        self._draw_hint(u)
        if self._divider.axis == X and name == self._palette.door:
            self._draw_hint(u, w=1)
        return u

    def _draw_puzzle(self) -> None:
        lever_u = self._draw_door("iron_door", margin=2) + (-1 if self._rng.next_double() < 0.5 else 1)
        is_forward = self._divider.is_forward
        self._set_block(lever_u, 1, -1 if is_forward else 1, "lever", self._w_facings[not is_forward])

    def _draw_jump(self) -> None:
        self._draw_moat([u for u in range(self._length) if (self._origin[self._u_axis] + u) % 2 == 0])
        for w in (-1, 1):
            gap_u = self._rng.next_int(self._length - 3)
            self._fill_area(range(self._length), range(2), w, get_block_state(self._palette.wall))
            self._fill_area(range(gap_u, gap_u + 3), range(1, 2), w, AIR)
            self._draw_hint(gap_u + 1, 0, w)
