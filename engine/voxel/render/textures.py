"""Procedural 16x16 textures, each generated from a pattern name and one or two colours.

The name also seeds the pattern's noise, so renaming a pattern changes the rendered frames.
"""

from collections.abc import Callable
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

ScalarField = NDArray[np.float64]
Mask = NDArray[np.bool_]
TEXTURE_SIZE = 16
MIP_LEVEL_COUNT = 4  # with texels of 1x1, 2x2, 4x4 and 8x8

_Y, _X = np.mgrid[:TEXTURE_SIZE, :TEXTURE_SIZE]
_RING = np.maximum(abs(_X - 7.5), abs(_Y - 7.5)).astype(int)  # 0 at the centre, 7 on the border
_BORDER = _RING == 7
_BEVEL = 0.14 * ((_X == 0) | (_Y == 0)) - 0.2 * ((_X == 15) | (_Y == 15))
_EMPTY_MASK = _X < 0

# Mob faces, with one word per row. `#` is the second colour, `o` white, `x` black, and `-` and `=` shadows.
_DECALS = {
    "undead": "======== =------= ........ ........ .xx..xx. ...--... ..-..-.. ..----..",
    "person": "######## ######## #......# ........ .ox..xo. ...--... ..=..=.. ..====..",
    "villager": "........ ........ ........ ........ .======. .o#..#o. ........ ..=..=.. ........ ........",
    "creeper": "........ ........ .xx..xx. .xx..xx. ...xx... ..xxxx.. ..xxxx.. ..x..x..",
    "beast": "........ ........ ........ xo....ox ..####.. ..=##=.. ..####.. ........",
    "cow": "...oo... ...oo... ...o.... xo....ox ........ ..####.. .#=##=#. .######.",
    "sheep": "###### ...... xo..ox ...... #.--.# #.--.#",
    "bird": ".... x..x .... .... .... ....",
}


class _PatternGenerator:
    """The seeded noise functions and masks from which one pattern is composed."""

    def __init__(self, pattern: str) -> None:
        self.rng = np.random.default_rng(crc32(pattern.encode()))

    def sample_noise(self, strength: float, width: int = 1, height: int = 1) -> ScalarField:
        """Return four-level noise of amplitude `strength`, in `width` x `height` patches, offset per row."""
        levels = (self.rng.integers(4, size=(TEXTURE_SIZE, TEXTURE_SIZE)) - 1.5) / 1.5
        shift = self.rng.integers(width, size=TEXTURE_SIZE)[_Y // height]
        return strength * levels[_Y // height, (_X + shift) % TEXTURE_SIZE // width]  # type: ignore[no-any-return]

    def sample_voronoi(self) -> tuple[ScalarField, Mask]:
        """Return a tileable Voronoi pattern: the brightness of its cells, and a mask of their edges."""
        x, y = np.mgrid[:TEXTURE_SIZE:4, :TEXTURE_SIZE:5.4].reshape(2, -1) + self.rng.uniform(0, 3.5, (2, 12))
        distances = np.hypot(
            (_X[..., None] - x + 8) % TEXTURE_SIZE - 8, (_Y[..., None] - y + 8) % TEXTURE_SIZE - 8
        )
        sorted_distances = np.sort(distances)
        levels = self.rng.uniform(-0.1, 0.25, 12)[distances.argmin(-1)] - 0.05 * sorted_distances[..., 0]
        return levels, sorted_distances[..., 1] - sorted_distances[..., 0] < 0.7

    def create_mortar_mask(self, width: int, height: int) -> Mask:
        """Return the mortar lines between bricks of `width` x `height` texels."""
        return (_Y % height == height - 1) | ((_X + _Y // height % 2 * width // 2) % width == width - 1)  # type: ignore[no-any-return]

    def sample_cobbles(self) -> ScalarField:
        levels, edge_mask = self.sample_voronoi()
        return np.where(edge_mask, -0.34, levels + 0.1) + self.sample_noise(0.05)

    def sample_planks(self) -> ScalarField:
        return self.sample_noise(0.07, 4) - np.where(_Y % 4 == 3, 0.44, 0.14 * self.create_mortar_mask(16, 4))


# A pattern may have an entry in each table: a brightness offset, a mask of the texels that use its second
# colour, and a mask of its opaque texels.
_BRIGHTNESS: dict[str, Callable[[_PatternGenerator], ScalarField | float]] = {
    "rough": lambda generator: generator.sample_noise(0.1, 3),
    "ore": lambda generator: generator.sample_noise(0.1, 3),
    "soil": lambda generator: generator.sample_noise(0.2),
    "turf": lambda generator: generator.sample_noise(0.15),
    "lawn": lambda generator: generator.sample_noise(0.11),
    "grain": lambda generator: generator.sample_noise(0.04),
    "blotches": lambda generator: generator.sample_noise(0.5, 3) + generator.sample_noise(0.15),
    "cobbles": _PatternGenerator.sample_cobbles,
    "hatch": _PatternGenerator.sample_cobbles,
    "planks": _PatternGenerator.sample_planks,
    "books": lambda generator: np.where(_Y % 8 < 2, 0, generator.sample_noise(0.45, 1, 8) - 0.1),
    "crate": lambda generator: generator.sample_planks() / 2 - 0.5 * (_BORDER | (_Y == 5)),
    "door": lambda generator: generator.sample_noise(0.06, 1, 4) - 0.3 * (_BORDER | (_RING == 4)),
    "bark": lambda generator: (
        generator.sample_noise(0.12, 1, 4)
        + 0.22 * np.sin(_X * 2.36 + generator.sample_noise(0.7, 2, 5))
        - 0.05
    ),
    "birch": lambda generator: (
        generator.sample_noise(0.05) - 0.7 * (generator.sample_noise(1, 3) + generator.sample_noise(1, 4) > 1)
    ),
    "rings": lambda generator: -0.16 * (_RING % 2),
    "foliage": lambda generator: generator.sample_noise(0.24) - 0.42 * (generator.sample_noise(1) > 0.5),
    "ripples": lambda generator: generator.sample_noise(0.09, 4),
    "molten": lambda generator: generator.sample_noise(0.06, 2),
    "metal": lambda generator: generator.sample_noise(0.04, 4) + _BEVEL,
    "strata": lambda generator: (
        generator.sample_noise(0.05, 3) - 0.13 * ((_Y % 6 == 4) & (generator.sample_noise(1, 4) > -0.5))
    ),
    "cloth": lambda generator: generator.sample_noise(0.06, 2) - 0.04 * (_Y % 2),
    "bricks": lambda generator: generator.sample_noise(0.09, 2),
    "masonry": lambda generator: (
        generator.sample_noise(0.06, 2) - 0.33 * generator.create_mortar_mask(16, 8) + 0.12 * (_Y % 8 == 0)
    ),
    "band": lambda generator: -0.18 * (_X % 4 == 3),
    "blades": lambda generator: generator.sample_noise(0.2, 1, 4),
    "bush": lambda generator: generator.sample_noise(0.25),
    "lump": lambda generator: (15 - _X - _Y) / 40 - 0.35 * (np.hypot(_X - 7.5, _Y - 8.5) > 5),
}
_ACCENT_MASKS: dict[str, Callable[[_PatternGenerator], Mask]] = {
    "turf": lambda generator: 3 + generator.sample_noise(1.2, 1, TEXTURE_SIZE) > _Y,
    "ore": lambda generator: (
        (generator.sample_noise(1, 2, 2) > 0.5) & (generator.sample_noise(1) > -0.5) & (_RING < 7)
    ),
    "molten": lambda generator: generator.sample_noise(1, 4, 2) + generator.sample_noise(0.7, 2) > 0.6,
    "bricks": lambda generator: generator.create_mortar_mask(8, 4),
    "hatch": lambda generator: (abs(_X - 7.5) < 4) & (abs(_Y - 10.5) < 3),
    "band": lambda generator: abs(_Y - 7.5) < 3,
    "books": lambda generator: _Y % 8 >= 2,
    "rings": lambda generator: ~_BORDER,
    "rails": lambda generator: abs(abs(_X - 7.5) - 5) < 1,
    "flower": lambda generator: np.hypot(_X - 7.5, _Y - 7) < 2.6,
    "torch": lambda generator: _Y < 9,
    "tool": lambda generator: (_X - _Y > 3) & (_RING < 7),
}
_ALPHA_MASKS: dict[str, Callable[[_PatternGenerator], Mask]] = {
    "glass": lambda generator: _BORDER | (np.isin(_X + _Y, (7, 24)) & (abs(_X - _Y) < 4)),
    "bars": lambda generator: (_X % 4 == 1) | (_X % 4 == 2) & (_Y % 5 == 0) | (_Y % 8 == 0),
    "rails": lambda generator: _ACCENT_MASKS["rails"](generator) | (_Y % 4 < 2) & (abs(_X - 7.5) < 7),
    "web": lambda generator: (
        (_X == _Y) | (_X + _Y == 15) | (_RING % 3 == 0) & (generator.sample_noise(1) > -0.5)
    ),
    "blades": lambda generator: (
        ((_X + _Y // 6) % 2 == 0) & (5 + generator.sample_noise(4, 1, TEXTURE_SIZE) + abs(_X - 7.5) / 2 < _Y)
    ),
    "bush": lambda generator: (
        (np.hypot(_X - 7.5, _Y - 7) < 7) & (generator.sample_noise(1) > -0.5) | (_X == 7)
    ),
    "flower": lambda generator: (
        _ACCENT_MASKS["flower"](generator) | (_Y > 8) & ((_X == 7) | (abs(_X - 7) == 15 - _Y) & (_Y > 11))
    ),
    "lump": lambda generator: np.hypot(_X - 7.5, _Y - 8.5) < 6,
    "tool": lambda generator: (abs(_X + _Y - 15) < 2) | (abs(_X - _Y - 7) < 3) & (_RING < 7),
}
CUTOUT_PATTERNS = frozenset(_ALPHA_MASKS)


def generate_texture(pattern: str, colours: tuple[str, ...]) -> NDArray[np.uint8]:
    """Return an RGBA texture, top row first. `colours` are hexadecimal RGB strings."""
    generator = _PatternGenerator(pattern)
    brightness = (
        1 + generator.sample_noise(0.03) + (_BRIGHTNESS[pattern](generator) if pattern in _BRIGHTNESS else 0)
    )
    is_accent = _ACCENT_MASKS[pattern](generator) if pattern in _ACCENT_MASKS else _EMPTY_MASK
    base_colour, accent_colour = (np.array([*bytes.fromhex(colour)]) for colour in (colours[0], colours[-1]))
    rgb = np.where(is_accent[..., None], accent_colour, base_colour) * brightness[..., None]
    decal_colours = {"#": accent_colour, "o": 240, "x": 16, "-": 0.7 * base_colour, "=": 0.5 * base_colour}
    for y, row in enumerate(_DECALS.get(pattern, "").split()):
        for x, symbol in enumerate(row):
            rgb[y, x] = decal_colours.get(symbol, rgb[y, x])
    alpha = 255 * (_ALPHA_MASKS[pattern](generator) if pattern in _ALPHA_MASKS else ~_EMPTY_MASK)
    return np.dstack([rgb.clip(0, 255), alpha]).astype(np.uint8)


def generate_mipmaps(textures: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return every mip level of `textures` at full size, indexed by [texture, level, y, x, channel]."""
    levels = []
    for level in range(MIP_LEVEL_COUNT):
        patch_size = 1 << level
        patches = textures.reshape(
            -1, TEXTURE_SIZE // patch_size, patch_size, TEXTURE_SIZE // patch_size, patch_size, 4
        )
        means = patches.mean(axis=(2, 4), keepdims=True, dtype=np.float32)
        levels.append(np.broadcast_to(means.astype(np.uint8), patches.shape).reshape(textures.shape))
    return np.stack(levels, axis=1)
