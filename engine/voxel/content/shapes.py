"""The boxes of each block shape. A box is (x0, y0, z0, x1, y1, z1), in units of 1/16 of a block."""

Box = tuple[float, float, float, float, float, float]

CUBE: Box = (0, 0, 0, 16, 16, 16)
PASSABLE_SHAPES = {"none", "plant", "liquid", "portal", "flat", "torch", "button", "sign", "wall_sign"}
CONNECTING_SHAPES = ("fence", "pane", "wall")  # two boxes, which extend to their neighbours in x and in z
BARRIER_HEIGHT = 24  # of fences, walls and gates, so that they cannot be jumped over

_OPEN_BIT = 4  # in the metadata of a door, trapdoor or gate
_UPSIDE_DOWN_BIT = 4  # of stairs
_TOP_HALF_BIT = 8  # of a slab or trapdoor
_SNOW_LAYER_MASK = 7  # the number of layers, minus 1
_CLOCKWISE_FACINGS = ("north", "east", "south", "west")
_FIXED_BOXES: dict[str, list[Box]] = {
    "none": [],
    "cube": [CUBE],
    "liquid": [CUBE],
    "portal": [CUBE],
    "plant": [(2, 0, 2, 14, 13, 14)],
    "flat": [(0, 0, 0, 16, 1, 16)],
    "torch": [(7, 0, 7, 9, 10, 9)],
    "button": [(5, 0, 6, 11, 2, 10)],
    "sign": [(0, 8, 7, 16, 16, 9), (7, 0, 7, 9, 8, 9)],
    "chest": [(1, 0, 1, 15, 14, 15)],
    "cactus": [(1, 0, 1, 15, 16, 15)],
    "pot": [(5, 0, 5, 11, 6, 11)],
    "rod": [(6, 0, 6, 10, 16, 10)],
    "fence": [(6, 0, 6, 10, 16, 10)] * 2,
    "pane": [(7, 0, 7, 9, 16, 9)] * 2,
    "wall": [(4, 0, 4, 12, 16, 12)] * 2,
}


def get_visible_boxes(shape: str, meta: int, facing: str) -> list[Box]:
    """Return the boxes that are drawn for a block of `shape` with the metadata `meta`."""
    if shape in _FIXED_BOXES:
        return _FIXED_BOXES[shape]
    if shape.startswith("low"):  # followed by the height
        return [(0, 0, 0, 16, float(shape[3:]), 16)]
    quarter_turns = _CLOCKWISE_FACINGS.index(facing) if facing in _CLOCKWISE_FACINGS else 0
    return [_rotate_box(box, quarter_turns) for box in _get_north_facing_boxes(shape, meta)]


def get_collision_boxes(shape: str, meta: int, facing: str) -> list[Box]:
    """Return the boxes that entities collide with, for a block of `shape` with the metadata `meta`."""
    is_open_gate = shape == "gate" and meta & _OPEN_BIT
    is_single_snow_layer = shape == "snow" and not meta & _SNOW_LAYER_MASK
    if shape in PASSABLE_SHAPES or is_open_gate or is_single_snow_layer:
        return []
    boxes = get_visible_boxes(shape, meta, facing)
    if shape == "snow":
        height = 2 * (meta & _SNOW_LAYER_MASK)
    elif shape == "cactus":
        height = 15
    elif shape in ("fence", "wall", "gate"):
        height = BARRIER_HEIGHT
    else:
        return boxes
    return [(x0, 0, z0, x1, height, z1) for x0, _, z0, x1, _, z1 in boxes]


def _get_north_facing_boxes(shape: str, meta: int) -> list[Box]:
    upper_half, lower_half = (0, 8, 0, 16, 16, 16), (0, 0, 0, 16, 8, 16)
    panel = (0, 0, 13, 16, 16, 16)
    closed_trapdoor = (0, 13, 0, 16, 16, 16) if meta & _TOP_HALF_BIT else (0, 0, 0, 16, 3, 16)
    is_upside_down = meta & _UPSIDE_DOWN_BIT
    boxes_by_shape: dict[str, list[Box]] = {
        "slab": [upper_half if meta & _TOP_HALF_BIT else lower_half],
        "stairs": [upper_half, (0, 0, 0, 16, 8, 8)] if is_upside_down else [lower_half, (0, 8, 0, 16, 16, 8)],
        "snow": [(0, 0, 0, 16, 2 + 2 * (meta & _SNOW_LAYER_MASK), 16)],
        "ladder": [panel],
        "wall_sign": [(0, 4, 14, 16, 12, 16)],
        "door": [(0, 0, 0, 3, 16, 16) if meta & _OPEN_BIT else panel],
        "trapdoor": [panel if meta & _OPEN_BIT else closed_trapdoor],
        "gate": [(0, 5, 6, 2 if meta & _OPEN_BIT else 16, 15, 10)],
    }
    return boxes_by_shape[shape]


def _rotate_box(box: Box, quarter_turns: int) -> Box:
    for _ in range(quarter_turns):
        x0, y0, z0, x1, y1, z1 = box
        box = (16 - z1, y0, x0, 16 - z0, y1, x1)
    return box
