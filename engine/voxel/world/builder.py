"""Construction of a mission's world for a seed: the generator first, then each decorator in order."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from random import Random
from zlib import crc32

from blockstep.engine.jit.memory import Record
from blockstep.engine.seeds import SEED_LIMIT
from blockstep.engine.voxel.content.blocks import BLOCK_IDS, BLOCK_NAMES, BLOCK_TRAITS, get_block_state
from blockstep.engine.voxel.rng import parse_fixed_seed
from blockstep.engine.voxel.world.animation import Animations, is_animation_random
from blockstep.engine.voxel.world.classroom import draw_classroom, is_classroom_random
from blockstep.engine.voxel.world.drawing import Canvas, Drawing, apply_fills
from blockstep.engine.voxel.world.maze import draw_maze, is_maze_random
from blockstep.engine.voxel.world.scene import Position, Scene
from blockstep.engine.voxel.world.storage import BlockStorageBatch, copy_edits, get_block, reseed_world
from blockstep.engine.voxel.world.terrain import (
    create_terrain_worlds,
    find_safe_spawn,
    get_biome_index,
    get_surface_height,
)
from blockstep.errors import UsageError
from blockstep.mission_xml.elements.decorators import (
    AnimationDecorator,
    ClassroomDecorator,
    Decorator,
    MazeDecorator,
    NavigationDecorator,
)
from blockstep.mission_xml.elements.world import (
    BiomeGenerator,
    DefaultWorldGenerator,
    DrawingDecorator,
    FlatWorldGenerator,
)
from blockstep.mission_xml.limits import require_within_limits
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.syntax.layout import iter_elements
from blockstep.mission_xml.syntax.superflat import parse_superflat

SAFE_FALL_DISTANCE = 3  # blocks that the agent can fall without damage
_FIXED_SURFACE_X_FRACTION = -0.16  # of the radius: the x offset of a `fixed_surface` navigation target


class WorldBuilder:
    """Builds a mission's world for each env. The seed-independent parts are computed once.

    `array` holds one BLOCK_STORAGE record per world. If `depends_on_seed` is false, the worlds are complete
    after construction, and `reset_world` is enough to start a new episode.

    `previous` is the builder of an earlier mission with the same generator. If it is passed, the worlds start
    from the current state of its first world.
    """

    def __init__(self, mission: Mission, world_count: int, previous: "WorldBuilder | None" = None) -> None:
        require_within_limits([element for root in mission.decorators for element in iter_elements(root)])
        self._mission = mission
        self._storage_batch, terrain_seed = _create_worlds(mission, world_count)
        self.array = self._storage_batch.array
        self._animations = Animations(self._storage_batch, mission.find_all(AnimationDecorator))
        if previous:
            terrain_seed = int(previous.array["seed"][0])
            copy_edits(self.array[0], previous.array[0])
        self._terrain_seed = terrain_seed
        self.array["seed"] = terrain_seed or 0

        # Consecutive constant decorators form one group with a precomputed drawing. Random ones have None.
        self._groups: list[tuple[list[Decorator], Drawing | None]] = []
        for is_constant, group in groupby(mission.decorators, _is_constant):
            decorators = list(group)
            if is_constant:
                self._groups.append((decorators, self._draw_decorators(decorators, slice(0, world_count), 0)))
            else:
                self._groups += [([decorator], None) for decorator in decorators]

        # On fixed terrain, a leading constant group is drawn once and shared by all worlds.
        self._shared_scene = Scene()
        if terrain_seed is not None and self._groups and (drawing := self._groups[0][1]):
            del self._groups[0]
            apply_fills(self.array[0], drawing.fills)
            self._shared_scene = _remove_overwritten_containers(self.array[0], drawing.scene)
        self._storage_batch.share_first_world()
        self.depends_on_seed = terrain_seed is None or bool(self._groups)
        if not self.depends_on_seed:
            self._shared_scene = self._resolve_start(self.array[0], self._shared_scene)

    def build_world(self, index: int, seed: int) -> Scene:
        """Reset the world `index` to the start of the episode with `seed`, and return its scene."""
        storage = self.array[index]
        terrain_seed, rng = split_seed(seed)
        reseed_world(storage, terrain_seed if self._terrain_seed is None else self._terrain_seed)
        scene = self._shared_scene
        if not self.depends_on_seed:
            return scene
        for decorators, constant_drawing in self._groups:
            seeds = [rng.getrandbits(48) for _ in decorators]  # constant decorators also consume one each
            drawing = constant_drawing or self._draw_decorators(decorators, slice(index, index + 1), seeds[0])
            apply_fills(storage, drawing.fills)
            scene = scene.merge_with(drawing.scene)
        return self._resolve_start(storage, _remove_overwritten_containers(storage, scene))

    def _draw_decorators(self, decorators: Sequence[Decorator], world_slice: slice, seed: int) -> Drawing:
        canvas = Canvas()
        for decorator in decorators:
            match decorator:
                case DrawingDecorator():
                    canvas.draw_objects(decorator.objects)
                case MazeDecorator():
                    draw_maze(decorator, canvas, seed)
                case ClassroomDecorator():
                    draw_classroom(decorator, canvas, seed)
                case AnimationDecorator():
                    self._animations.draw_first_frame(decorator, world_slice, canvas, seed)
                case NavigationDecorator():
                    target = _place_target(decorator, self.array[world_slice.start], canvas, Random(seed))
                    canvas.scene = Scene(compass_target=target)
                case _:
                    raise UsageError(
                        f"The embedded engine does not support {decorator.tag}. Remove it, or use Minecraft."
                    )
        return canvas.to_drawing()

    def _resolve_start(self, storage: Record, scene: Scene) -> Scene:
        """Set a safe start if the mission has no Placement, or one that is invalid on this terrain."""
        placement = self._mission.agent.start.placement
        if scene.start:
            return scene
        if not placement:
            return replace(scene, start=find_safe_spawn(storage))
        x, y, z = map(math.floor, (placement.x, placement.y, placement.z))
        if isinstance(self._mission.generator, FlatWorldGenerator) or _is_valid_start(
            storage, scene, x, y, z
        ):
            return scene
        return replace(scene, start=find_safe_spawn(storage, x, z))


def split_seed(seed: int) -> tuple[int, Random]:
    """Derive from an episode's `seed` its terrain seed, and the generator of its decorators' seeds."""
    rng = Random(seed)
    return rng.getrandbits(63), rng


def _create_worlds(mission: Mission, world_count: int) -> tuple[BlockStorageBatch, int | None]:
    """Return the undecorated worlds and their terrain seed, which is None if each episode has its own."""
    generator = mission.generator
    if isinstance(generator, FlatWorldGenerator):
        layers = parse_superflat(generator.generator_string).layers
        return BlockStorageBatch(world_count, [BLOCK_IDS[name] << 4 | meta for name, meta in layers]), 0
    if not isinstance(generator, DefaultWorldGenerator | BiomeGenerator):
        raise UsageError(
            "The embedded engine cannot load a saved world. Draw the scene with a DrawingDecorator, "
            "or use Minecraft."
        )
    seed = mission.agent.start.world_seed
    if isinstance(generator, DefaultWorldGenerator) and generator.seed:
        fixed_seed = parse_fixed_seed(generator.seed)
        seed = crc32(generator.seed.encode()) if fixed_seed is None else fixed_seed
    terrain_seed = seed % SEED_LIMIT if seed else None  # Minecraft treats 0 as no seed
    return create_terrain_worlds(world_count, get_biome_index(generator)), terrain_seed


def _is_constant(decorator: Decorator) -> bool:
    """Return whether `decorator` draws the same for every seed."""
    match decorator:
        case MazeDecorator():
            return not is_maze_random(decorator)
        case ClassroomDecorator():
            return not is_classroom_random(decorator)
        case AnimationDecorator():
            return not is_animation_random(decorator)
    return not isinstance(decorator, NavigationDecorator)


def _is_valid_start(storage: Record, scene: Scene, x: int, y: int, z: int) -> bool:
    """Return whether the agent fits at a position, and lands unharmed or on blocks that the mission drew."""
    levels = range(y - SAFE_FALL_DISTANCE - 1, y + 2)
    *below, feet, head = (BLOCK_TRAITS[get_block(storage, x, level, z)] for level in levels)
    if feet["cube"] or head["cube"]:
        return False
    if any(traits["solid"] for traits in below):
        return True
    return scene.is_entity_cleared(x + 0.5, get_surface_height(storage, x, z) - 1, z + 0.5)


def _remove_overwritten_containers(storage: Record, scene: Scene) -> Scene:
    containers = tuple(
        container
        for container in scene.containers
        if BLOCK_NAMES[get_block(storage, container.x, container.y, container.z) >> 4] == container.type
    )
    return replace(scene, containers=containers)


def _place_target(decorator: NavigationDecorator, storage: Record, canvas: Canvas, rng: Random) -> Position:
    """Draw the target block of `decorator`, and return the position that the compass points to."""
    options = decorator.random_placement_properties
    origin = options.origin
    x, y, z = (origin.x, origin.y, origin.z) if origin else map(math.floor, find_safe_spawn(storage))
    radius = int(rng.uniform(options.min_randomized_radius, options.max_randomized_radius))
    is_fixed = options.placement == "fixed_surface"
    dx = radius * (_FIXED_SURFACE_X_FRACTION if is_fixed else rng.uniform(-1, 1))
    yz_radius = math.sqrt(radius**2 - dx**2)
    dy = yz_radius * rng.uniform(-1, 1) if options.placement in ("sphere", None) else 0
    dz = math.sqrt(max(yz_radius**2 - dy**2, 0)) * (1 if is_fixed else rng.choice((-1, 1)))
    x, y, z = math.floor(x + dx), math.floor(y + dy), math.floor(z + dz)
    if options.placement in ("surface", "fixed_surface"):
        y = get_surface_height(storage, x, z) - 1
    canvas.set_block(x, y, z, get_block_state(options.block))
    if not decorator.randomize_compass_location:
        return x, y, z
    # The mod samples until the offset is outside the specified range of distances, rather than inside it.
    min_distance, max_distance = decorator.min_randomized_distance, decorator.max_randomized_distance
    while True:
        dx, dz = rng.uniform(-max_distance, max_distance), rng.uniform(-max_distance, max_distance)
        if not max_distance or not min_distance <= math.hypot(dx, dz) <= max_distance:
            return int(x + dx), y, int(z + dz)
