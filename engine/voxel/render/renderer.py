"""Rendering of a batch of simulations from the players' point of view."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record, check_signals, create_sparse_zeros
from blockstep.engine.voxel.constants import CODE_COUNT, DROP, EYE_HEIGHT, TICKS_PER_DAY
from blockstep.engine.voxel.content.blocks import BLOCK_STATE_COUNT
from blockstep.engine.voxel.content.items import ITEM_NAMES
from blockstep.engine.voxel.content.mobs import ENTITY_NAMES
from blockstep.engine.voxel.render.camera import SPRITE, Camera, draw_frame
from blockstep.engine.voxel.render.entity_models import get_model_index
from blockstep.engine.voxel.rules.table import is_minerl
from blockstep.engine.voxel.simulation import SimulationBatch
from blockstep.engine.voxel.state import get_agent_state, get_entity
from blockstep.engine.voxel.world.storage import get_block_storage
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.observations import VideoProducer
from blockstep.mission_xml.limits import MAX_LIVE_ENTITIES

FIELD_OF_VIEW, MINERL_FIELD_OF_VIEW = 70, 130  # vertical, in degrees: the defaults of Malmo and MineRL
VIEW_DISTANCE = 64  # blocks


class Renderer:
    """Renders the first agent's view in each world of `batch`, with one camera per frame size."""

    def __init__(self, batch: SimulationBatch, view_distance: int | None = None) -> None:
        mission = batch.mission
        self._batch = batch
        self._view_distance = VIEW_DISTANCE if view_distance is None else view_distance
        self._video_producer = mission.find(VideoProducer)
        default_fov = MINERL_FIELD_OF_VIEW if is_minerl(mission) else FIELD_OF_VIEW
        self._fov = mission.agent.start.fov_setting or default_fov
        self._cameras: dict[tuple[int, int], Camera] = {}
        # Twice the limit, because a dead mob and its loot both have a sprite until the next tick.
        self.sprites = create_sparse_zeros((1, 2 * MAX_LIVE_ENTITIES), SPRITE)[0]

    def get_camera(self, width: int, height: int) -> Camera:
        if (width, height) not in self._cameras:
            scaling = self._video_producer.depth_scaling if self._video_producer else None
            self._cameras[width, height] = Camera(width, height, self._fov, self._view_distance, scaling)
        return self._cameras[width, height]

    def render_frames(
        self, width: int | None, height: int | None, rows: slice = slice(None)
    ) -> NDArray[np.uint8]:
        """Return one frame for each of the worlds `rows`. The size defaults to that of the VideoProducer."""
        producer = self._video_producer
        if width is None or height is None:
            if not producer:
                raise UsageError("The mission has no VideoProducer. Add one, or pass a width and a height.")
            width, height = producer.width, producer.height
        channels = 4 if producer and producer.want_depth else 3
        worlds = self._batch.worlds[rows]
        camera_state = self.get_camera(width, height).prepare_state(len(worlds), channels)
        frames = np.empty((len(worlds), height, width, channels), np.uint8)
        _render_batch(worlds, get_model_indices(), camera_state, self.sprites, frames)
        return frames

    def render_depth(self, width: int, height: int) -> NDArray[np.float32]:
        """Return the depth map of the first world, in blocks."""
        self.render_frames(width, height, slice(0, 1))
        return self._cameras[width, height].get_depth()


@cache
def get_model_indices() -> NDArray[np.int64]:
    """Return the model index of each item code, followed by that of each mob code."""
    table = np.zeros((2, CODE_COUNT), np.int64)
    item_models = [get_model_index(ITEM_NAMES.get(item_id, "air")) for item_id in range(CODE_COUNT >> 4)]
    table[0] = np.repeat(item_models, 16)
    table[0, :BLOCK_STATE_COUNT] |= np.arange(BLOCK_STATE_COUNT) & 15  # each block state has its own model
    table[1, : len(ENTITY_NAMES)] = [get_model_index(name) for name in ENTITY_NAMES]
    return table.ravel()


@routine
def prepare_frame(
    world: Record, agent: Record, models: NDArray[np.int64], pose: Record, sprites: NDArray[np.void]
) -> None:
    """Set `pose` to the eye of the agent's player, and fill in one sprite per entity of `world`."""
    check_signals()  # once per frame
    player = agent.entity
    pose.x, pose.y, pose.z = player.x, player.y + EYE_HEIGHT, player.z
    pose.yaw, pose.pitch = player.yaw, player.pitch
    pose.time = world.time % TICKS_PER_DAY
    for index in range(world.entity_count):
        entity = get_entity(world.pointers.entities, index)
        sprite = sprites[index]
        sprite.x, sprite.y, sprite.z, sprite.yaw = entity.x, entity.y, entity.z, entity.yaw
        sprite.model = models[CODE_COUNT * (entity.kind > DROP) + entity.code] if entity.kind >= DROP else 0


@kernel(_nrt=False)
def _render_batch(
    worlds: NDArray[np.void],
    models: NDArray[np.int64],
    cameras: NDArray[np.void],
    sprites: NDArray[np.void],
    frames: NDArray[np.uint8],
) -> None:
    """Render the first agent's view in each of `worlds`."""
    camera = cameras[0]
    for index in range(len(worlds)):
        world = worlds[index]
        prepare_frame(world, get_agent_state(world.pointers.agents, 0), models, camera.pose, sprites)
        blocks = get_block_storage(world.pointers.blocks, 0)
        draw_frame(camera, blocks, sprites[: world.entity_count], frames[index])
