"""The quads and textures of every block, item and mob."""

from functools import cache
from typing import NamedTuple

import numpy as np

from blockstep.engine.voxel.content.block_table import DYE_COLOURS
from blockstep.engine.voxel.content.blocks import (
    BLOCK_STATE_COUNT,
    BLOCK_TRAITS,
    BlockType,
    describe_block,
    get_block_type,
)
from blockstep.engine.voxel.content.shapes import CONNECTING_SHAPES, CUBE, Box, get_visible_boxes
from blockstep.engine.voxel.render.entity_models import (
    FIRST_ITEM_MODEL,
    FIRST_MOB_MODEL,
    ITEM_TEXTURES,
    MOB_MODELS,
    MODEL_COUNT,
    ModelPart,
)
from blockstep.engine.voxel.render.quads import (
    ALPHA_MODE_SHIFT,
    CUTOUT,
    DOWN,
    EAST,
    EMISSIVE,
    FACE_LIGHT,
    FULL_LIGHT,
    LIGHT_SHIFT,
    NORTH,
    OPAQUE,
    SOUTH,
    TEXTURE_SHIFT,
    TRANSLUCENT,
    UP,
    WEST,
    get_box_face,
    pack_point,
)
from blockstep.engine.voxel.render.textures import CUTOUT_PATTERNS, generate_mipmaps, generate_texture

NO_SIDE = -1
# A block's family determines how it is meshed. Cubes have a positive family and six quads, in the order of
# the sides. No face is drawn between two cubes of the same family.
(
    CONNECTING_FAMILY,
    SHAPED_FAMILY,
    INVISIBLE_FAMILY,
    OPAQUE_FAMILY,
    WATER_FAMILY,
    LAVA_FAMILY,
    FIRST_TRANSPARENT_FAMILY,
) = range(-2, 5)


class ModelQuad(NamedTuple):
    """One quad of a model. If it has a `side`, its visibility depends on the adjacent block on that side."""

    origin: int
    u_edge: int
    v_edge: int
    style: int
    side: int = NO_SIDE
    is_connector: bool = False  # True: drawn only next to a connectable block. False: culled by opaque ones


MODEL_QUAD = np.dtype([(name, "i4") for name in ModelQuad._fields])
# `scale` applies where the model is drawn as an entity.
MODEL = np.dtype([("family", "i4"), ("first_quad", "i4"), ("quad_count", "i4"), ("scale", "f4")])

Texture = tuple[str, tuple[str, ...]]  # the arguments of `generate_texture`: a pattern and its colours

_DROPPED_BLOCK_SCALE, _DROPPED_ITEM_SCALE = 0.25, 0.45
_CROSS_LIGHT = 0.95
# By texture pattern, then by block variant.
_VARIANT_COLOURS = {
    "planks": {
        "spruce": "684e2f", "birch": "c4b37b", "jungle": "9a6e4d", "acacia": "ad5d32", "dark_oak": "3d2812",
    },
    "bark": {"spruce": "3a2714", "birch": "dcdcd4", "jungle": "57441b", "dark_oak": "342817"},
    "foliage": {"spruce": "3a5f3a", "birch": "5f8a3c", "jungle": "35921a"},
    "rough": {"granite": "9a7162", "diorite": "bcbcbe", "andesite": "848786"},
    "grain": {"red_sand": "a95821"},
    "masonry": {"mossy_stonebrick": "6c7c64"},
    "metal": {"sandstone": "d9d19d", "wood_old": "a2834f", "brick": "985440", "quartz": "ece9e2"},
    "flower": {
        "blue_orchid": "28a8f0", "allium": "b868f0", "houstonia": "e4eaf2", "orange_tulip": "e87820",
        "white_tulip": "f0f0f0", "pink_tulip": "eab0d8", "oxeye_daisy": "f4f4d8",
    },
}  # fmt: skip
_CLAY_COLOUR = "74503c"
_EMISSIVE_PATTERNS = {"molten", "torch"}
# The pattern on the top and bottom of a block, where it differs from that on the sides.
_END_PATTERNS = {"bark": "rings", "strata": "grain", "books": "planks", "hatch": "rough", "band": "metal"}
_SIDE_NAMES = ("west", "east", "down", "up", "north", "south")
# The parts that connect a fence, pane or wall to its neighbours: their boxes by side, and their y ranges.
_CONNECTOR_BOXES: dict[int, Box] = {
    WEST: (0, 0, 7, 7, 16, 9),
    EAST: (9, 0, 7, 16, 16, 9),
    NORTH: (7, 0, 0, 9, 16, 7),
    SOUTH: (7, 0, 9, 9, 16, 16),
}
_CONNECTOR_Y_RANGES = {"fence": ((6, 9), (12, 15)), "pane": ((0, 16),), "wall": ((0, 13),)}
_WALL_TORCH_OFFSETS = {"east": (-7, 3, 0), "west": (7, 3, 0), "south": (0, 3, -7), "north": (0, 3, 7)}


class ModelTable:
    """The arrays `models` (MODEL), `quads` (MODEL_QUAD) and `textures` ([texture, mip level, y, x, RGBA]).

    `models` is indexed by a block state, or by the result of `entity_models.get_model_index`.
    """

    def __init__(self) -> None:
        self._texture_indices: dict[Texture, int] = {}
        self._quads: list[ModelQuad] = []
        self.models = np.zeros(MODEL_COUNT, MODEL)
        self._add_block_models()
        for index, texture in enumerate(ITEM_TEXTURES, FIRST_ITEM_MODEL):
            self._add_model(index, SHAPED_FAMILY, self._create_cross_quads(texture), _DROPPED_ITEM_SCALE)
        for index, parts in enumerate(MOB_MODELS, FIRST_MOB_MODEL):
            quads = [quad for part in parts for quad in self._create_part_quads(part)]
            self._add_model(index, SHAPED_FAMILY, quads, scale=1)
        self.quads = np.array(self._quads, MODEL_QUAD)
        self.textures = generate_mipmaps(
            np.array([generate_texture(*texture) for texture in self._texture_indices])
        )

    def _add_block_models(self) -> None:
        first_states: dict[object, int] = {}  # by appearance; states that look the same share their quads
        for block in range(BLOCK_STATE_COUNT):
            block_type = get_block_type(block)
            if block_type.shape == "none" or block_type.texture == "invisible":
                continue
            attributes = describe_block(block)
            boxes = get_visible_boxes(block_type.shape, block & 15, attributes.get("facing", "").lower())
            first_state = first_states.setdefault((*attributes.values(), *boxes), block)
            if first_state == block:
                quads = self._create_block_quads(block_type, attributes, boxes)
                self._add_model(block, _get_family(block_type, block), quads, _DROPPED_BLOCK_SCALE)
            else:
                self.models[block] = self.models[first_state]

    def _add_model(self, index: int, family: int, quads: list[ModelQuad], scale: float) -> None:
        self.models[index] = (family, len(self._quads), len(quads), scale)
        self._quads += quads

    def _encode_style(self, texture: Texture, light: float, is_translucent: bool = False) -> int:
        pattern, _ = texture
        texture_index = self._texture_indices.setdefault(texture, len(self._texture_indices))
        alpha_mode = TRANSLUCENT if is_translucent else CUTOUT if pattern in CUTOUT_PATTERNS else OPAQUE
        light_level = EMISSIVE if pattern in _EMISSIVE_PATTERNS else round(light * FULL_LIGHT)
        return light_level << LIGHT_SHIFT | alpha_mode << ALPHA_MODE_SHIFT | texture_index << TEXTURE_SHIFT

    def _create_block_quads(
        self, block_type: BlockType, attributes: dict[str, str], boxes: list[Box]
    ) -> list[ModelQuad]:
        textures = [_get_texture(block_type, attributes, side) for side in range(6)]
        if block_type.shape == "plant":
            return self._create_cross_quads(textures[NORTH])
        is_translucent = block_type.texture == "tinted" or block_type.name in (
            "water",
            "flowing_water",
            "portal",
        )
        styles = [
            self._encode_style(texture, light, is_translucent)
            for texture, light in zip(textures, FACE_LIGHT, strict=True)
        ]
        quads = [quad for box in dict.fromkeys(boxes) for quad in _create_box_quads(box, styles)]
        facing = attributes.get("facing", "").lower()
        if block_type.shape == "torch" and facing in _WALL_TORCH_OFFSETS:
            offset = pack_point(*_WALL_TORCH_OFFSETS[facing])
            quads = [quad._replace(origin=quad.origin + offset, side=NO_SIDE) for quad in quads]
        for y0, y1 in _CONNECTOR_Y_RANGES.get(block_type.shape, ()):
            for side, (x0, _, z0, x1, _, z1) in _CONNECTOR_BOXES.items():
                connector_quads = _create_box_quads((x0, y0, z0, x1, y1, z1), styles)
                quads += [quad._replace(side=side, is_connector=True) for quad in connector_quads]
        return quads

    def _create_cross_quads(self, texture: Texture) -> list[ModelQuad]:
        """Return two vertical, double-sided rectangles that cross diagonally."""
        style = self._encode_style(texture, _CROSS_LIGHT)
        return [
            ModelQuad(
                pack_point(x, 16, z), pack_point(15 - 2 * x, 0, 15 - 2 * z), pack_point(0, -16, 0), style
            )
            for x, z in ((2, 2), (13, 2), (2, 13), (13, 13))
        ]

    def _create_part_quads(self, part: ModelPart) -> list[ModelQuad]:
        textures: list[Texture] = [(part.pattern, (part.colour,))] * 6
        if part.face:
            decal, decal_colour = part.face
            textures[SOUTH] = (decal, (part.colour, decal_colour))
        min_corner, size = pack_point(*part.min_corner), pack_point(*part.size)
        return [
            ModelQuad(*get_box_face(min_corner, size, side), self._encode_style(texture, FACE_LIGHT[side]))
            for side, texture in enumerate(textures)
        ]


@cache
def get_model_table() -> ModelTable:
    return ModelTable()


def _get_family(block_type: BlockType, block: int) -> int:
    if block_type.shape == "liquid":
        return WATER_FAMILY if "water" in block_type.name else LAVA_FAMILY
    if block_type.shape in ("cube", "portal"):
        return OPAQUE_FAMILY if BLOCK_TRAITS[block]["opaque"] else FIRST_TRANSPARENT_FAMILY + (block >> 4)
    return CONNECTING_FAMILY if block_type.shape in (*CONNECTING_SHAPES, "gate") else SHAPED_FAMILY


def _get_texture(block_type: BlockType, attributes: dict[str, str], side: int) -> Texture:
    """Return the texture on one `side` of a block. `attributes` is the result of `describe_block`."""
    pattern = block_type.texture
    colours = block_type.colours
    variant = attributes.get("variant", "").removeprefix("smooth_")
    if dye := DYE_COLOURS.get(attributes.get("colour", "").lower()):
        colours = (
            _average_colours(dye, _CLAY_COLOUR) if block_type.name == "stained_hardened_clay" else dye,
        )
    elif colour := _VARIANT_COLOURS.get(pattern, {}).get(variant):
        colours = (colours[0], colour) if pattern == "flower" else (colour, *colours[1:])
    if side not in (UP, DOWN):
        is_front = attributes.get("facing", "").lower() == _SIDE_NAMES[side]
        if pattern == "hatch" and not is_front:
            return "cobbles", colours
        if pattern == "bark" and variant == "birch":
            return "birch", colours
        return pattern, colours
    if pattern == "turf":
        return ("lawn", colours[1:]) if side == UP else ("soil", colours[:1])
    if pattern == "torch":
        return pattern, colours[1:] if side == UP else colours[:1]
    return _END_PATTERNS.get(pattern, pattern), colours


def _average_colours(first: str, second: str) -> str:
    return bytes((a + b) // 2 for a, b in zip(bytes.fromhex(first), bytes.fromhex(second), strict=True)).hex()


def _create_box_quads(box: Box, styles: list[int]) -> list[ModelQuad]:
    """Return the six faces of `box`. Each shows the part of the texture that a full cube has there."""
    x0, y0, z0, x1, y1, z1 = bounds = [round(bound) for bound in box]
    first_columns = (z0, -z1, x0, x0, -x1, x0)
    first_rows = (-y1, -y1, -z1, z0, -y1, -y1)
    quads = []
    for side, style in enumerate(styles):
        face = get_box_face(pack_point(x0, y0, z0), pack_point(x1 - x0, y1 - y0, z1 - z0), side)
        first_texel = first_rows[side] % 16 << 4 | first_columns[side] % 16
        bound_index = side // 2 + side % 2 * 3
        touches_neighbour = bounds[bound_index] == CUBE[bound_index]
        quads.append(ModelQuad(*face, style | first_texel, side if touches_neighbour else NO_SIDE))
    return quads
