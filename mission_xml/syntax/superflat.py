"""A parser for a FlatWorldGenerator's generator string, compatible with Minecraft 1.11."""

import re
from typing import NamedTuple

from blockstep.mission_xml.names import BLOCK_IDS

WORLD_HEIGHT = 256
PLAINS_BIOME = 1

_NUMBER = r"[+-]?[0-9]{1,9}"
_NUMBERED_LAYER = re.compile(rf"(?:({_NUMBER})x)?({_NUMBER})(?::({_NUMBER}))?")  # versions 0 to 2
_NAMED_LAYER = re.compile(rf"(?:({_NUMBER})\*)?(?:minecraft:)?(\w{{1,40}})(?::({_NUMBER}))?", re.ASCII | re.I)
_BLOCK_NAMES = {block_id: name for name, block_id in BLOCK_IDS.items()}


class Layer(NamedTuple):
    block: str
    meta: int = 0


class Superflat(NamedTuple):
    layers: tuple[Layer, ...]  # one per y level, starting at 0
    biome: int = PLAINS_BIOME
    features: frozenset[str] = frozenset()
    invalid_part: str | None = None  # the text that caused the fallback to the default world


_DEFAULT_WORLD = Superflat(tuple(map(Layer, ("bedrock", "dirt", "dirt", "grass"))))


def parse_superflat(text: str) -> Superflat:
    """Parse `version;layers;biome;features`, or the layers alone. Invalid text gives the default world."""
    parts = (text if ";" in text else f"0;{text}").split(";")
    version_text, layers_text, biome, features, *_ = [*parts, "", ""]
    version = _parse_integer(version_text, 0)
    if not 0 <= version <= 3:
        return _DEFAULT_WORLD._replace(invalid_part=version_text)
    if not layers_text:
        return _DEFAULT_WORLD
    layers: list[Layer] = []
    for part in layers_text.rstrip(",").split(","):
        match = (_NAMED_LAYER if version == 3 else _NUMBERED_LAYER).fullmatch(part)
        block = match and _get_block_name(match[2])
        if not match or not block:
            return _DEFAULT_WORLD._replace(invalid_part=part)
        meta = int(match[3] or 0)
        layer = Layer(block, meta if 0 <= meta < 16 and block != "air" else 0)
        layers += [layer] * min(int(match[1] or 1), WORLD_HEIGHT - len(layers))
    if version == 0:
        return Superflat(tuple(layers))
    feature_names = frozenset(feature.partition("(")[0] for feature in features.lower().split(",")) - {""}
    return Superflat(tuple(layers), _parse_integer(biome, PLAINS_BIOME), feature_names)


def _parse_integer(text: str, default: int) -> int:
    return int(text) if re.fullmatch(_NUMBER, text) else default


def _get_block_name(name_or_id: str) -> str | None:
    if re.fullmatch(_NUMBER, name_or_id):
        return _BLOCK_NAMES.get(int(name_or_id), "air")
    return name_or_id.lower() if name_or_id.lower() in BLOCK_IDS else None
