"""A procedural generator of hills and forests, used in place of Minecraft's terrain.

Sections are generated on first access, as a pure function of the seed, the biome and the position.
"""

import json
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockstep.engine.jit.decorators import kernel, routine
from blockstep.engine.jit.memory import Record, get_kernel_address
from blockstep.engine.voxel.content.blocks import AIR, get_block_state
from blockstep.engine.voxel.rng import hash_int64
from blockstep.engine.voxel.world.storage import (
    WORLD_HEIGHT,
    BlockStorageBatch,
    add_generated_section,
    get_block,
    get_block_storage,
    get_cell_index,
    get_section_origin,
    get_traits,
)
from blockstep.mission_xml.elements.world import BiomeGenerator, DefaultWorldGenerator

SEA_LEVEL = 63  # the lowest y that is not under water
SOIL_DEPTH = 3
MIN_TRUNK_HEIGHT, MAX_TRUNK_HEIGHT = 4, 6
CROWN_RADIUS = 2
SPAWN_SEARCH_RADIUS = 256
_DIRECTIONS = ((1, 0), (0, 1), (-1, 0), (0, -1))
_ID_MASK = ~15  # clears the metadata of a block state

_STONE, _DIRT, _GRASS, _SAND, _SNOW = map(get_block_state, ("stone", "dirt", "grass", "sand", "snow"))
_WATER, _LOG, _LEAVES, _LEAVES_2 = map(get_block_state, ("water", "log", "leaves", "leaves2"))
_TALL_GRASS = get_block_state("tallgrass") | 1
_DANDELION, _POPPY, _DEAD_BUSH = map(get_block_state, ("yellow_flower", "red_flower", "deadbush"))
_OAK, _SPRUCE, _BIRCH, _JUNGLE = range(4)  # the metadata of logs and leaves
# Name: (maximum y, frequency per 1,000 blocks)
_ORES = {
    "coal_ore": (47, 12),
    "iron_ore": (47, 7),
    "gold_ore": (31, 2),
    "redstone_ore": (15, 8),
    "diamond_ore": (15, 1.5),
}


class Biome(NamedTuple):
    """The parameters of one type of terrain."""

    base_height: int  # the y of the lowest ground
    height_range: int  # blocks from the lowest ground to the highest
    tree_count: int  # per chunk, at most 16
    plant_count: int  # per chunk, on average
    surface_block: int = _GRASS
    wood: int = _OAK
    secondary_wood: int = _OAK  # used for 25% of the trees


# Keyed by Minecraft's biome ids. The first entry is the default.
_BIOMES = {
    (-1,): Biome(58, 14, 2, 12, secondary_wood=_BIRCH),  # hills
    (4, 18, 29): Biome(64, 8, 8, 6, secondary_wood=_BIRCH),  # forest
    (27, 28): Biome(64, 8, 8, 6, wood=_BIRCH, secondary_wood=_BIRCH),  # birch forest
    (5, 19, 32, 33): Biome(64, 8, 8, 4, wood=_SPRUCE, secondary_wood=_SPRUCE),  # taiga
    (21, 22, 23): Biome(64, 8, 12, 24, wood=_JUNGLE),  # jungle
    (1, 35, 36): Biome(64, 4, 0, 24),  # plains, savanna
    (2, 17, 37, 38, 39): Biome(64, 6, 0, 1, _SAND),  # desert, mesa
    (12, 13): Biome(64, 6, 0, 0, _SNOW),  # ice plains
    (30, 31): Biome(64, 8, 6, 0, _SNOW, _SPRUCE, _SPRUCE),  # cold taiga
    (3, 20, 34): Biome(64, 24, 1, 4, secondary_wood=_SPRUCE),  # extreme hills
    (0, 6, 7, 10, 11, 16, 24, 25, 26): Biome(54, 12, 1, 4),  # ocean, swamp, river, beach
}
_BIOME_TABLE = np.array(list(_BIOMES.values()))
_MUTATED_BIOME_OFFSET = 128  # added to the id of a biome for its rare variant


def get_biome_index(generator: DefaultWorldGenerator | BiomeGenerator) -> int:
    """Return the index in the biome table of `generator`'s biome, or 0 if it specifies no known biome."""
    if isinstance(generator, BiomeGenerator):
        biome_id = generator.biome
    else:
        try:
            biome_id = json.loads(generator.generator_options)["fixedBiome"]
        except (ValueError, KeyError, TypeError, RecursionError):  # Minecraft also ignores invalid options
            return 0
    if not isinstance(biome_id, int) or biome_id < 0:
        return 0
    return next((index for index, ids in enumerate(_BIOMES) if biome_id % _MUTATED_BIOME_OFFSET in ids), 0)


def create_terrain_worlds(world_count: int, biome_index: int) -> BlockStorageBatch:
    """Return worlds whose surface is generated on demand, above underground layers that they share."""
    biome = Biome(*_BIOME_TABLE[biome_index])
    max_y = biome.base_height + biome.height_range + MAX_TRUNK_HEIGHT
    levels = range(biome.base_height // 16, max_y // 16 + 1)
    storage_batch = BlockStorageBatch(world_count, _create_underground_layers())
    storage_batch.array["generated_levels"] = sum(1 << level for level in levels)
    storage_batch.array["biome"] = biome_index
    storage_batch.array["generate_kernel"] = get_kernel_address(_generate_section)
    return storage_batch


@cache
def _create_underground_layers() -> NDArray[np.int64]:
    layers = np.full((SEA_LEVEL + 1, 16 * 16), _STONE)
    rng = np.random.default_rng(0)
    for name, (max_y, frequency) in _ORES.items():
        ore_layers = layers[: max_y + 1]
        ore_layers[rng.random(ore_layers.shape) < frequency / 1000] = get_block_state(name)
    layers[0] = get_block_state("bedrock")
    layers[-SOIL_DEPTH:] = _DIRT
    return layers


@kernel(_nrt=False)
def get_surface_height(storage: Record, x: int, z: int) -> int:
    """Return the y just above the column's highest solid or liquid block other than leaves, or 0."""
    for y in range(WORLD_HEIGHT, 0, -1):
        block = get_block(storage, x, y - 1, z)
        traits = get_traits(storage, block)
        if (traits.solid or traits.liquid) and block & _ID_MASK != _LEAVES and block & _ID_MASK != _LEAVES_2:
            return y
    return 0


def find_safe_spawn(storage: Record, x: int = 0, z: int = 0) -> tuple[float, float, float]:
    """Return a position on dry ground with two free blocks above it, at or near the column (`x`, `z`)."""
    x, y, z = _find_dry_ground(storage, x, z)
    return x + 0.5, y, z + 0.5


@kernel(_nrt=False)
def _find_dry_ground(storage: Record, centre_x: int, centre_z: int) -> tuple[int, int, int]:
    for attempt in range(4 * SPAWN_SEARCH_RADIUS):
        dx, dz = _DIRECTIONS[attempt & 3]
        distance = attempt >> 2
        x, z = centre_x + dx * distance, centre_z + dz * distance
        y = get_surface_height(storage, x, z)
        ground_block = get_block(storage, x, y - 1, z)
        feet_block = get_block(storage, x, y, z)
        head_block = get_block(storage, x, y + 1, z)
        is_ground = get_traits(storage, ground_block).solid and ground_block & _ID_MASK != _LOG
        if is_ground and not (get_traits(storage, feet_block).solid or get_traits(storage, head_block).solid):
            return x, y, z
    return centre_x, get_surface_height(storage, centre_x, centre_z) or SEA_LEVEL + 1, centre_z


@routine
def _hash_column(seed: int, x: int, z: int) -> int:
    """Return 63 random bits that depend only on the arguments."""
    return hash_int64(seed + x * 0x1F123BB5159A55E5 + z * 0x2545F4914F6CDD1D) & 0x7FFFFFFFFFFFFFFF


@routine
def _sample_noise(seed: int, x: int, z: int, log_spacing: int) -> float:
    """Return value noise in [0, 1), interpolated on a lattice with a spacing of `2**log_spacing` blocks."""
    spacing = 1 << log_spacing
    u, v = (x & spacing - 1) / spacing, (z & spacing - 1) / spacing
    u, v = u * u * (3 - 2 * u), v * v * (3 - 2 * v)  # smoothstep
    total = 0.0
    for corner in range(4):
        weight = (u if corner & 1 else 1 - u) * (v if corner & 2 else 1 - v)
        lattice_x, lattice_z = (x >> log_spacing) + (corner & 1), (z >> log_spacing) + (corner >> 1)
        total += weight * (_hash_column(seed + log_spacing, lattice_x, lattice_z) & 1023)
    return total / 1024


@routine
def _get_ground_height(seed: int, biome: Biome, x: int, z: int) -> int:
    noise = 0.75 * _sample_noise(seed, x, z, 5) + 0.25 * _sample_noise(seed, x, z, 3)
    return biome.base_height + int(biome.height_range * noise)


@kernel(_nrt=False)
def _generate_section(storage_address: int) -> None:
    """Generate the section `last_key` of the BLOCK_STORAGE at `storage_address`."""
    storage = get_block_storage(storage_address, 0)
    seed = hash_int64(storage.seed)
    row = _BIOME_TABLE[storage.biome]
    biome = Biome(row[0], row[1], row[2], row[3], row[4], row[5], row[6])
    min_x, min_y, min_z = get_section_origin(storage.last_key)
    section = add_generated_section(storage)
    section.content_hash = hash_int64(hash_int64(seed + storage.biome) ^ storage.last_key)
    for z in range(min_z, min_z + 16):
        for x in range(min_x, min_x + 16):
            ground_y = _get_ground_height(seed, biome, x, z)
            surface = biome.surface_block if ground_y >= SEA_LEVEL else _SAND
            soil = _SAND if surface == _SAND else _DIRT
            plant = _choose_plant(_hash_column(seed, x, z), biome) if ground_y >= SEA_LEVEL else AIR
            for y in range(min_y, min_y + 16):
                if y <= ground_y:
                    block = surface if y == ground_y else soil if y >= ground_y - SOIL_DEPTH else _STONE
                else:
                    block = _WATER if y < SEA_LEVEL else plant if y == ground_y + 1 else AIR
                section.blocks[get_cell_index(x, y, z)] = block
    for chunk in range(9):  # the crowns of trees in the 8 adjacent chunks can overlap this one
        _place_trees(section, seed, biome, min_x, min_y, min_z, chunk % 3 - 1, chunk // 3 - 1)


@routine
def _choose_plant(random_bits: int, biome: Biome) -> int:
    if random_bits & 255 >= biome.plant_count:
        return AIR
    if biome.surface_block == _SAND:
        return _DEAD_BUSH
    choice = random_bits >> 8 & 15
    return _POPPY if choice == 0 else _DANDELION if choice == 1 else _TALL_GRASS


@routine
def _place_trees(
    section: Record, seed: int, biome: Biome, min_x: int, min_y: int, min_z: int, chunk_dx: int, chunk_dz: int
) -> None:
    """Place in `section` the trees of the chunk at the offset (`chunk_dx`, `chunk_dz`) from its own.

    Each tree gets one of the chunk's sixteen 4x4 plots, by selection sampling, so no two trunks touch.
    """
    remaining_count = biome.tree_count
    for plot in range(16):
        x, z = 16 * chunk_dx + 4 * (plot & 3), 16 * chunk_dz + 4 * (plot >> 2)
        random_bits = _hash_column(seed + 1, min_x + x, min_z + z)
        if (random_bits & 0xFFFF) * (16 - plot) >> 16 >= remaining_count:
            continue
        remaining_count -= 1
        x += (random_bits >> 16 & 255) % 3
        z += (random_bits >> 24 & 255) % 3
        if not (min(x, z) >= -CROWN_RADIUS and max(x, z) < 16 + CROWN_RADIUS):
            continue
        ground_y = _get_ground_height(seed, biome, min_x + x, min_z + z)
        if ground_y >= SEA_LEVEL:
            height = MIN_TRUNK_HEIGHT + (random_bits >> 32 & 255) % (MAX_TRUNK_HEIGHT - MIN_TRUNK_HEIGHT + 1)
            wood = biome.wood if random_bits >> 40 & 3 else biome.secondary_wood
            _place_tree(section, x, ground_y + 1 - min_y, z, height, wood, random_bits >> 42)


@routine
def _place_tree(
    section: Record, x: int, base_y: int, z: int, trunk_height: int, wood: int, corner_bits: int
) -> None:
    """Place Minecraft's small tree, which has two wide layers of leaves under two narrow ones.

    Coordinates are relative to `section`. Each bit of `corner_bits` removes one corner of one layer.
    """
    top_y = base_y + trunk_height
    for y in range(max(base_y, 0), min(top_y + 1, 16)):
        radius = 0 if y < top_y - 3 else CROWN_RADIUS if y < top_y - 1 else 1
        for dz in range(max(-radius, -z), min(radius, 15 - z) + 1):
            for dx in range(max(-radius, -x), min(radius, 15 - x) + 1):
                cell = get_cell_index(x + dx, y, z + dz)
                omits_corner = y == top_y or corner_bits >> (4 * (top_y - y) + 2 * (dx > 0) + (dz > 0)) & 1
                if dx == dz == 0 and y < top_y:
                    section.blocks[cell] = _LOG | wood
                elif section.blocks[cell] == AIR and not (abs(dx) == abs(dz) == radius and omits_corner):
                    section.blocks[cell] = _LEAVES | wood
