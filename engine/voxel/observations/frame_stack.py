"""Observations that stack a greyscale frame from each of the last few repeats of an action."""

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import create_array_getter, create_record_getter, get_kernel_address
from blockstep.engine.voxel.constants import CODE_COUNT
from blockstep.engine.voxel.records import define_record
from blockstep.engine.voxel.render.camera import CAMERA_STATE, SPRITE, draw_frame
from blockstep.engine.voxel.render.renderer import Renderer, get_model_indices, prepare_frame
from blockstep.engine.voxel.simulation import SimulationBatch
from blockstep.engine.voxel.state import get_agent_state, get_world_state
from blockstep.engine.voxel.tick import STEP_CALLBACK
from blockstep.engine.voxel.world.storage import get_block_storage

_FRAME_STACK = define_record(
    ("callback", STEP_CALLBACK),
    ("camera models sprites rgb_frame output", "i8"),  # addresses
    ("pixel_count stack_size", "i8"),
    ("first_repeat", "i8"),  # the index of the repeat that is drawn into slot 0
)
_get_frame_stack = create_record_getter(_FRAME_STACK)
_get_camera = create_record_getter(CAMERA_STATE)
_get_sprites = create_array_getter(SPRITE)
_get_int64s = create_array_getter(np.int64)
_get_bytes = create_array_getter(np.uint8)


class FrameStacker:
    """Installs a step callback that renders the first agent's view after each repeat of an action.

    `shape` is (stack size, height, width), and the stack size is at most `action_repeat`. If a reset or the
    end of an episode shortens a step, its last frame fills the rest of the stack.
    """

    def __init__(self, batch: SimulationBatch, action_repeat: int, shape: tuple[int, int, int]) -> None:
        stack_size, height, width = shape
        if stack_size > action_repeat:
            raise ValueError(
                f"The stack size ({stack_size}) must not exceed action_repeat ({action_repeat})."
            )
        env_count = len(batch.worlds)
        renderer = Renderer(batch)
        self._camera = renderer.get_camera(width, height)  # owns the buffers that its state points to
        self._output_shape = (env_count, *shape)
        self._allocator = allocator = batch.allocator
        self._state = state = allocator.allocate_records(1, _FRAME_STACK)
        state["callback"]["kernel"] = get_kernel_address(_render_into_stack)
        state["pixel_count"] = height * width
        state["stack_size"] = stack_size
        state["first_repeat"] = action_repeat - stack_size
        allocator.store_address(state, "camera", self._camera.prepare_state(env_count))
        allocator.store_address(state, "models", get_model_indices())
        allocator.store_address(state, "sprites", renderer.sprites)
        allocator.store_address(state, "rgb_frame", np.zeros((height, width, 3), np.uint8))
        allocator.store_address(batch.worlds["pointers"], "step_callback", state)
        self.allocate_output()

    def allocate_output(self) -> NDArray[np.uint8]:
        """Return a new (env, slot, height, width) array, into which the following steps render."""
        output = np.empty(self._output_shape, np.uint8)
        self._allocator.store_address(self._state, "output", output)
        return output


@kernel(_nrt=False)
def _render_into_stack(frame_stack_address: int) -> None:
    stack = _get_frame_stack(frame_stack_address, 0)
    callback = stack.callback
    slot = callback.repeat_index - stack.first_repeat
    start_slot = max(slot, 0)
    stop_slot = stack.stack_size if callback.is_cut_short else slot + 1
    if start_slot >= stop_slot:
        return
    world = get_world_state(callback.world, 0)
    camera = _get_camera(stack.camera, 0)
    sprites = _get_sprites(stack.sprites, world.entity_count)
    rgb_frame = _get_bytes(stack.rgb_frame, 3 * stack.pixel_count)
    models = _get_int64s(stack.models, 2 * CODE_COUNT)
    prepare_frame(world, get_agent_state(world.pointers.agents, 0), models, camera.pose, sprites)
    draw_frame(camera, get_block_storage(world.pointers.blocks, 0), sprites, rgb_frame)
    for slot in range(start_slot, stop_slot):
        offset = (callback.env_index * stack.stack_size + slot) * stack.pixel_count
        _convert_to_greyscale(rgb_frame, _get_bytes(stack.output + offset, stack.pixel_count))


@routine
def _convert_to_greyscale(rgb: NDArray[np.uint8], luma: NDArray[np.uint8]) -> None:
    """Write the BT.601 luma of each pixel, in 16-bit fixed point and rounded like Pillow's."""
    for pixel in range(len(luma)):
        offset = np.uint64(3 * pixel)  # unsigned, so that numba omits its check for a negative index
        red, green, blue = rgb[offset], rgb[offset + np.uint64(1)], rgb[offset + np.uint64(2)]
        luma[np.uint64(pixel)] = np.uint32(19595 * red + 38470 * green + 7471 * blue + 32768) >> 16
