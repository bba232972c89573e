"""Greedy meshing of a section's visible faces, and a cache of the meshes keyed by content."""

import numpy as np

from blockstep.engine.jit.decorators import routine
from blockstep.engine.jit.memory import Record, create_record_getter
from blockstep.engine.jit.simd import LANE_COUNT, load_lanes, to_bitmask
from blockstep.engine.jit.words import count_trailing_zeros
from blockstep.engine.voxel.render.models import (
    CONNECTING_FAMILY,
    LAVA_FAMILY,
    MODEL,
    MODEL_QUAD,
    NO_SIDE,
    OPAQUE_FAMILY,
    WATER_FAMILY,
)
from blockstep.engine.voxel.render.quads import STEP_X, STEP_Y, STEP_Z, get_batch, get_box_face
from blockstep.engine.voxel.rng import hash_int64
from blockstep.engine.voxel.world.storage import (
    BLOCKS_PER_SECTION,
    WORLD_HEIGHT,
    find_section,
    get_section,
    get_section_key,
)

_MAX_QUADS_PER_BLOCK = 54  # a fence that connects on all four sides
MAX_BATCHES_PER_MESH = (BLOCKS_PER_SECTION + 1) * _MAX_QUADS_PER_BLOCK // LANE_COUNT + 16  # plus one model
LIQUID_SURFACE_OFFSET = 2  # texels below the top of the block
_ROW_COUNT = 16 * 16  # rows along x in a section

MESH_ENTRY = np.dtype([("key", "i8"), ("first_batch", "i8"), ("batch_count", "i8")])  # key 0 is empty
# A mesh's key is a hash of its section and of the six faces that touch it, so equal sections share a mesh,
# even across worlds. A full cache is cleared.
MESH_CACHE = np.dtype(
    [
        ("models", "i8"),  # address of `ModelTable.models`
        ("model_quads", "i8"),  # address of `ModelTable.quads`
        ("entries", "i8"),  # address of an open-addressing hash table of MESH_ENTRY
        ("entry_capacity", "i8"),  # a power of two
        ("entry_count", "i8"),
        ("batches", "i8"),  # address of the QUAD_BATCH array
        ("batch_capacity", "i8"),
        ("quad_count", "i8"),
        # Scratch space for the section that is being meshed.
        ("families", "i4", 18**3),  # per block, padded by one block from each adjacent section
        ("exposed_masks", "i8", _ROW_COUNT),  # for each row, a bitmask of the faces that still need a quad
    ]
)
get_model = create_record_getter(MODEL)
_get_model_quad = create_record_getter(MODEL_QUAD)
_get_entry = create_record_getter(MESH_ENTRY)

# The strides of x, y and z in a section's blocks, in `families`, and in a packed point.
_CELL_STRIDES = (1, 256, 16)
_PADDED_STRIDES = (1, 18 * 18, 18)
_POINT_STRIDES = (STEP_X, STEP_Y, STEP_Z)


@routine
def find_mesh(mesh_cache: Record, storage: Record, x: int, y: int, z: int) -> Record:
    """Return the MESH_ENTRY of the section at a position, built on a miss and valid until the next call."""
    key = get_section(find_section(storage, get_section_key(x, y, z)), 0).content_hash
    for side in range(6):
        address = _find_adjacent_section(storage, x, y, z, side)
        neighbour = get_section(address, 0)
        face_hash = neighbour.content_hash ^ neighbour.off_face_hashes[side ^ 1] if address else 0
        key = hash_int64(key) ^ face_hash
    key |= 1
    max_quad_count = (mesh_cache.batch_capacity - MAX_BATCHES_PER_MESH) * LANE_COUNT
    if mesh_cache.quad_count > max_quad_count or 2 * mesh_cache.entry_count > mesh_cache.entry_capacity:
        mesh_cache.quad_count = mesh_cache.entry_count = 0
        for index in range(mesh_cache.entry_capacity):
            _get_entry(mesh_cache.entries, index).key = 0
    index = key >> 8
    while True:
        entry = _get_entry(mesh_cache.entries, index & mesh_cache.entry_capacity - 1)
        if entry.key == key or not entry.key:
            break
        index += 1
    if not entry.key:
        entry.key = key
        entry.first_batch = mesh_cache.quad_count // LANE_COUNT
        mesh_cache.entry_count += 1
        _build_mesh(mesh_cache, storage, x, y, z)
        entry.batch_count = _close_batch(mesh_cache) - entry.first_batch
    return entry


@routine
def write_model_batches(mesh_cache: Record, model: Record) -> tuple[int, int]:
    """Write `model` to the cache's free space, until the next mesh. Return (first batch, batch count)."""
    quad_count = mesh_cache.quad_count
    for index in range(model.first_quad, model.first_quad + model.quad_count):
        quad = _get_model_quad(mesh_cache.model_quads, index)
        _append_quad(mesh_cache, quad.origin, quad.u_edge, quad.v_edge, quad.style)
    first_batch = quad_count // LANE_COUNT
    batch_count = _close_batch(mesh_cache) - first_batch
    mesh_cache.quad_count = quad_count
    return first_batch, batch_count


@routine
def _find_adjacent_section(storage: Record, x: int, y: int, z: int, side: int) -> int:
    """Return the address of the next section on `side`, or 0 above and below the world."""
    axis = side >> 1
    offset = (side & 1) * 32 - 16
    x, y, z = x + offset * (axis == 0), y + offset * (axis == 1), z + offset * (axis == 2)
    return find_section(storage, get_section_key(x, y, z)) if 0 <= y < WORLD_HEIGHT else 0


@routine
def _append_quad(mesh_cache: Record, origin: int, u_edge: int, v_edge: int, style: int) -> None:
    batch = get_batch(mesh_cache.batches, mesh_cache.quad_count >> 4)
    lane = mesh_cache.quad_count & 15
    batch.origin[lane] = origin
    batch.u_edge[lane] = u_edge
    batch.v_edge[lane] = v_edge
    batch.style[lane] = style
    mesh_cache.quad_count += 1


@routine
def _close_batch(mesh_cache: Record) -> int:
    """Pad the last batch with empty quads, and return the number of batches in use."""
    while mesh_cache.quad_count % LANE_COUNT:
        get_batch(mesh_cache.batches, mesh_cache.quad_count >> 4).u_edge[mesh_cache.quad_count & 15] = 0
        mesh_cache.quad_count += 1
    return mesh_cache.quad_count // LANE_COUNT  # type: ignore[no-any-return]


@routine
def _to_padded_index(cell: int) -> int:
    return ((cell >> 8) + 1) * 18 * 18 + ((cell >> 4 & 15) + 1) * 18 + (cell & 15) + 1


@routine
def _get_cell_corner(cell: int) -> int:
    """Return the minimum corner of `cell` as a packed point."""
    return 16 * ((cell & 15) * STEP_X + (cell >> 8) * STEP_Y + (cell >> 4 & 15) * STEP_Z)


@routine
def _get_padded_offset(side: int) -> int:
    """Return the offset in `families` from a block to its neighbour on `side`."""
    return _PADDED_STRIDES[side >> 1] * ((side & 1) * 2 - 1)


@routine
def _build_mesh(mesh_cache: Record, storage: Record, x: int, y: int, z: int) -> None:
    families = mesh_cache.families
    for side in range(6):
        address = _find_adjacent_section(storage, x, y, z, side)
        stride = _CELL_STRIDES[side >> 1]
        for index in range(16 * 16):
            low_cell = (index & stride - 1) | (index & -stride) << 4  # on the low face of this axis
            cell = low_cell + 15 * stride * (side & 1)
            adjacent_cell = low_cell + 15 * stride * (1 - (side & 1))
            block = get_section(address, 0).blocks[adjacent_cell] if address else 0
            families[_to_padded_index(cell) + _get_padded_offset(side)] = get_model(
                mesh_cache.models, block
            ).family
    section = get_section(find_section(storage, get_section_key(x, y, z)), 0)
    for row in range(_ROW_COUNT):
        row_start = _to_padded_index(row << 4)
        for column in range(16):
            families[row_start + column] = get_model(
                mesh_cache.models, section.blocks[row << 4 | column]
            ).family

    for side in range(6):
        for row in range(_ROW_COUNT):
            row_start = _to_padded_index(row << 4)
            family = load_lanes(families, row_start)
            neighbour_family = load_lanes(families, row_start + _get_padded_offset(side))
            is_exposed = (family > 0) & (neighbour_family != OPAQUE_FAMILY) & (neighbour_family != family)
            mesh_cache.exposed_masks[row] = to_bitmask(is_exposed)
        _merge_faces(mesh_cache, section, side)
    for row in range(_ROW_COUNT):
        non_cube_mask = to_bitmask(load_lanes(families, _to_padded_index(row << 4)) < 0)
        while non_cube_mask:
            _add_non_cube(mesh_cache, section, row << 4 | count_trailing_zeros(non_cube_mask))
            non_cube_mask &= non_cube_mask - 1


@routine
def _merge_faces(mesh_cache: Record, section: Record, side: int) -> None:
    """Cover the exposed faces on `side` with rectangles of equal blocks, grown in width, then height."""
    exposed_masks = mesh_cache.exposed_masks
    blocks = section.blocks
    u_axis = 2 if side >> 1 == 0 else 0
    v_axis = 2 if side >> 1 == 1 else 1
    u_stride, v_stride = _CELL_STRIDES[u_axis], _CELL_STRIDES[v_axis]
    for row in range(_ROW_COUNT):
        while exposed_masks[row]:
            cell = row << 4 | count_trailing_zeros(exposed_masks[row])
            block = blocks[cell]
            width, height = 1, 0
            # `cell & 15 * stride` is the coordinate on that axis, which wraps to 0 at the section's boundary.
            while (cell + width * u_stride) & 15 * u_stride and _is_exposed_face(
                mesh_cache, section, cell + width * u_stride, block
            ):
                width += 1
            while height == 0 or (cell + height * v_stride) & 15 * v_stride:
                start = cell + height * v_stride
                length = 0
                while length < width and _is_exposed_face(
                    mesh_cache, section, start + length * u_stride, block
                ):
                    length += 1
                if length < width:
                    break
                for index in range(width):
                    merged_cell = start + index * u_stride
                    exposed_masks[merged_cell >> 4] ^= 1 << (merged_cell & 15)
                height += 1
            size = 16 * (STEP_X + STEP_Y + STEP_Z)
            size += 16 * ((width - 1) * _POINT_STRIDES[u_axis] + (height - 1) * _POINT_STRIDES[v_axis])
            model = get_model(mesh_cache.models, block)
            family_above = mesh_cache.families[
                _to_padded_index(cell + (height - 1) * v_stride) + _PADDED_STRIDES[1]
            ]
            if WATER_FAMILY <= model.family <= LAVA_FAMILY and family_above != model.family:
                size -= LIQUID_SURFACE_OFFSET * STEP_Y
            origin, u_edge, v_edge = get_box_face(_get_cell_corner(cell), size, side)
            style = _get_model_quad(mesh_cache.model_quads, model.first_quad + side).style
            _append_quad(mesh_cache, origin, u_edge, v_edge, style)


@routine
def _is_exposed_face(mesh_cache: Record, section: Record, cell: int, block: int) -> bool:
    return bool(mesh_cache.exposed_masks[cell >> 4] >> (cell & 15) & (section.blocks[cell] == block))


@routine
def _add_non_cube(mesh_cache: Record, section: Record, cell: int) -> None:
    """Append the quads of the block at `cell`, except those that are hidden or have nothing to connect to."""
    model = get_model(mesh_cache.models, section.blocks[cell])
    for index in range(model.first_quad, model.first_quad + model.quad_count):
        quad = _get_model_quad(mesh_cache.model_quads, index)
        if quad.side != NO_SIDE:
            family = mesh_cache.families[_to_padded_index(cell) + _get_padded_offset(quad.side)]
            if quad.is_connector:
                is_visible = family in (OPAQUE_FAMILY, CONNECTING_FAMILY) or family > LAVA_FAMILY
            else:
                is_visible = family != OPAQUE_FAMILY
            if not is_visible:
                continue
        _append_quad(mesh_cache, _get_cell_corner(cell) + quad.origin, quad.u_edge, quad.v_edge, quad.style)
