"""Helpers that build a world from fragments of mission XML and inspect its blocks."""

from itertools import product

from support.missions import create_mission_xml

from blockstep.engine.voxel.content.blocks import BLOCK_NAMES
from blockstep.engine.voxel.world.builder import WorldBuilder
from blockstep.engine.voxel.world.storage import get_block
from blockstep.mission_xml.reader import parse_mission

VOID = '<FlatWorldGenerator generatorString="3;0;1"/>'
FOREST = '<BiomeGenerator biome="4"/>'


class BuiltWorld:
    def __init__(self, server="", seed=0, count=1, previous=None, **parts):
        self.worlds = WorldBuilder(parse_mission(create_mission_xml(server, **parts)), count, previous)
        self.world = self.worlds.array[0]
        self.scene = self.worlds.build_world(0, seed)

    def get_block_name(self, x, y, z):
        return BLOCK_NAMES[get_block(self.world, x, y, z) >> 4]

    def get_blocks(self, xs, ys, zs):
        """Return `{(x, y, z): block name}` for the non-air blocks in the given ranges."""
        return {cell: name for cell in product(xs, ys, zs) if (name := self.get_block_name(*cell)) != "air"}
