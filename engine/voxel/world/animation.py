"""AnimationDecorator: a drawing that moves during the episode and leaves air in its previous position."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import (
    Record,
    call_by_address,
    create_record_getter,
    get_address,
    get_kernel_address,
)
from blockstep.engine.voxel.constants import WORLD_BORDER
from blockstep.engine.voxel.content.blocks import AIR
from blockstep.engine.voxel.rng import JavaRandom, parse_fixed_seed
from blockstep.engine.voxel.world.drawing import Canvas, Drawing, Fills
from blockstep.engine.voxel.world.formula import FORMULA, compile_formula, evaluate_formula
from blockstep.engine.voxel.world.storage import BlockStorageBatch, fill_blocks, get_block_storage
from blockstep.mission_xml.elements.decorators import AnimationDecorator, Linear
from blockstep.mission_xml.syntax.formula import MAX_FORMULA_TOKENS

_FILL = np.dtype([("low", "i8", 3), ("high", "i8", 3), ("block", "i8")])  # a row of `Fills`
_MOTION_FIELDS = [("origin", "f8", 3), ("velocity", "f8", 3), ("rng_state", "i8", 1)]
_ANIMATION = np.dtype(
    [
        ("storage", "i8"),  # address of the BLOCK_STORAGE
        ("last_tick", "i8"),  # passed to the latest `update_animations`
        ("period", "i8"),  # ticks per frame
        ("fills", "i8"),  # address
        ("fill_count", "i8"),
        ("formulas", "i8"),  # address of one FORMULA per axis, or 0 for linear motion
        ("min_origin", "f8", 3),  # the bounds at which linear motion reverses
        ("max_origin", "f8", 3),
        ("initial", _MOTION_FIELDS),
        *_MOTION_FIELDS,
        ("elapsed_ticks", "i8"),
        ("stack", "f4", MAX_FORMULA_TOKENS),  # for `evaluate_formula`
    ]
)
_get_animation = create_record_getter(_ANIMATION)
_get_fill = create_record_getter(_FILL)
_get_formula = create_record_getter(FORMULA)


def is_animation_random(decorator: AnimationDecorator) -> bool:
    """Return whether the motion of `decorator` depends on the episode's seed."""
    motion = decorator.motion
    if isinstance(motion, Linear):
        return False
    return "rand" in f"{motion.x} {motion.y} {motion.z}" and parse_fixed_seed(motion.seed) is None


class Animations:
    """Allocates the state of each of `decorators` in each world of `storage_batch`."""

    def __init__(self, storage_batch: BlockStorageBatch, decorators: Sequence[AnimationDecorator]) -> None:
        self._decorators = decorators
        self._drawings = [_create_drawing(decorator) for decorator in decorators]
        if not decorators:
            return
        allocator = storage_batch.allocator
        self._states = allocator.allocate_records((len(storage_batch.array), len(decorators)), _ANIMATION)
        for states, decorator, drawing in zip(self._states.T, decorators, self._drawings, strict=True):
            allocator.store_row_addresses(states, "storage", storage_batch.array)
            allocator.store_address(states, "fills", drawing.fills)
            states["fill_count"] = len(drawing.fills)
            states["period"] = decorator.get_period()
            motion = decorator.motion
            if isinstance(motion, Linear):
                _set_linear_motion(states, motion, drawing.fills)
            else:
                formulas = np.array([compile_formula(text) for text in (motion.x, motion.y, motion.z)])
                allocator.store_address(states, "formulas", formulas)
        allocator.store_row_addresses(storage_batch.array, "animations", self._states)
        storage_batch.array["animation_count"] = len(decorators)
        storage_batch.array["animation_kernel"] = get_kernel_address(_advance_animation)

    def draw_first_frame(
        self, decorator: AnimationDecorator, world_slice: slice, canvas: Canvas, seed: int
    ) -> None:
        """Draw the first frame of `decorator` on `canvas`, and restart it in the worlds `world_slice`."""
        index = [id(candidate) for candidate in self._decorators].index(id(decorator))
        states = self._states[world_slice, index]
        if not isinstance(decorator.motion, Linear):
            fixed_seed = parse_fixed_seed(decorator.motion.seed)
            states["rng_state"] = JavaRandom(seed if fixed_seed is None else fixed_seed).state
            states["origin"] = 0  # the default for an axis whose formula is undefined at t = 0
            _evaluate_origin(states[0], 0)
            for field in ("origin", "rng_state"):
                states["initial"][field] = states[field][0]
        states["last_tick"] = np.iinfo(np.int64).max  # so that the next tick restarts the animation
        origin = states["initial"]["origin"][0].tolist()
        fills, scene = self._drawings[index]
        offset = [math.floor(coordinate) for coordinate in origin]
        canvas.fill_boxes(fills + np.array([*offset, *offset, 0]))
        for element, (x, y, z) in scene.spawns:
            canvas.add_spawn(element, (x + origin[0], y + origin[1], z + origin[2]))


def _create_drawing(decorator: AnimationDecorator) -> Drawing:
    canvas = Canvas()
    canvas.draw_objects(decorator.drawing.objects)
    return canvas.to_drawing(movable=True)


def _set_linear_motion(states: NDArray[np.void], motion: Linear, fills: Fills) -> None:
    points = (motion.initial_pos, motion.initial_velocity, motion.canvas_bounds.min, motion.canvas_bounds.max)
    position, velocity, min_bound, max_bound = (np.array([point.x, point.y, point.z]) for point in points)
    states["initial"]["origin"] = position
    states["initial"]["velocity"] = velocity
    if len(fills):
        states["min_origin"] = min_bound - fills[:, :3].min(axis=0) + (0.5, 0, 0.5)
        states["max_origin"] = max_bound - fills[:, 3:6].max(axis=0) + (0.5, 0, 0.5)


@kernel(_nrt=False)
def update_animations(storage: Record, tick: int) -> None:
    """Advance the animations of `storage` by one tick. They restart if `tick` has not increased."""
    for index in range(storage.animation_count):
        animation = _get_animation(storage.animations, index)
        animation.elapsed_ticks = 1 if tick <= animation.last_tick else animation.elapsed_ticks + 1
        animation.last_tick = tick
        call_by_address(storage.animation_kernel, get_address(animation))


@kernel(_nrt=False)
def _advance_animation(address: int) -> None:
    animation = _get_animation(address, 0)
    origin, velocity = animation.origin, animation.velocity
    if animation.elapsed_ticks == 1:
        animation.rng_state[0] = animation.initial.rng_state[0]
        for axis in range(3):
            origin[axis] = animation.initial.origin[axis]
            velocity[axis] = animation.initial.velocity[axis]
    if animation.elapsed_ticks % animation.period:
        return
    old_origin = _get_block_origin(animation)
    if animation.formulas:
        _evaluate_origin(animation, animation.elapsed_ticks // animation.period)
    else:
        for axis in range(3):
            if (
                not animation.min_origin[axis]
                <= old_origin[axis] + velocity[axis]
                <= animation.max_origin[axis]
            ):
                velocity[axis] = -velocity[axis]
            origin[axis] += velocity[axis]
    new_origin = _get_block_origin(animation)
    if new_origin != old_origin:
        storage = get_block_storage(animation.storage, 0)
        for is_new, (x, y, z) in enumerate((old_origin, new_origin)):  # erase the old frame, draw the new one
            for index in range(animation.fill_count):
                fill = _get_fill(animation.fills, index)
                (x1, y1, z1), (x2, y2, z2) = fill.low, fill.high
                block = fill.block if is_new else AIR
                fill_blocks(storage, x + x1, y + y1, z + z1, x + x2, y + y2, z + z2, block)


@kernel(_nrt=False)
def _evaluate_origin(animation: Record, frame: int) -> None:
    for axis in range(3):
        value = evaluate_formula(_get_formula(animation.formulas, axis), frame, animation)
        if abs(value) < WORLD_BORDER:  # also false for NaN
            animation.origin[axis] = value


@routine
def _get_block_origin(animation: Record) -> tuple[int, int, int]:
    origin = animation.origin
    return math.floor(origin[0]), math.floor(origin[1]), math.floor(origin[2])
