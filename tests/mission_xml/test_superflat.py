from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blockstep.mission_xml.syntax.superflat import parse_superflat

DEFAULT_LAYERS = "1 bedrock:0, 2 dirt:0, 1 grass:0"


@pytest.mark.parametrize(
    ("text", "layers", "biome", "invalid_part"),
    [
        ("3;7,220*1,5*3,2;3;,biome_1", "1 bedrock:0, 220 stone:0, 5 dirt:0, 1 grass:0", 3, None),
        ("3;minecraft:bedrock,2*minecraft:wool:14,35:1;4", "1 bedrock:0, 2 wool:14, 1 wool:1", 4, None),
        ("2;7,2x35:3;12;", "1 bedrock:0, 2 wool:3", 12, None),
        ("7,3x1", "1 bedrock:0, 3 stone:0", 1, None),
        ("0;80;5", "1 snow:0", 1, None),
        ("3;999999*stone,7", "256 stone:0", 1, None),
        ("", DEFAULT_LAYERS, 1, None),
        ("2;7,2*3;4", DEFAULT_LAYERS, 1, "2*3"),
        ("3;7,rock;4", DEFAULT_LAYERS, 1, "rock"),
        ("4;7;4", DEFAULT_LAYERS, 1, "4"),
    ],
)
def test_parses_every_generator_string_version(text, layers, biome, invalid_part):
    world = parse_superflat(text)
    runs = ", ".join(f"{len(list(run))} {block}:{meta}" for (block, meta), run in groupby(world.layers))
    assert (runs, world.biome, world.invalid_part) == (layers, biome, invalid_part)


def test_feature_options_are_ignored():
    assert parse_superflat("3;7;1;Village(size=0 distance=9),,lake").features == {"village", "lake"}


@given(st.text("0123789;,*x:-air"))
def test_arbitrary_text_parses(text):
    assert len(parse_superflat(text).layers) <= 256
