"""World generators, and the shapes of a `DrawingDecorator`."""

from typing import Annotated

from blockstep.mission_xml import names
from blockstep.mission_xml.elements.base import SINCE_0_37, Element, MineRL, OneOf
from blockstep.mission_xml.elements.common import BlockName, Cell, Colour, Face, ItemName, Pos, Variant


class WorldGenerator(Element):
    force_reset: bool = False
    destroy_after_use: bool = True


class FlatWorldGenerator(WorldGenerator):
    generator_string: str = "3;7,2*3,2;1;village"
    seed: str = ""


class DefaultWorldGenerator(WorldGenerator):
    seed: str = ""
    generator_options: MineRL[str] = ""  # JSON


class FileWorldGenerator(WorldGenerator):
    src: str


class BiomeGenerator(WorldGenerator, dialects=SINCE_0_37):
    biome: int | None = None


class Appearance(Element):
    variant: Variant | None = None
    colour: Colour | None = None
    face: Face | None = None


class BlockState(Appearance):
    type: BlockName


class DrawBlock(BlockState, Cell):
    pass


class Span(BlockState):
    """A shape between two blocks, both of which are included."""

    x1: int
    y1: int
    z1: int
    x2: int
    y2: int
    z2: int


class DrawCuboid(Span):
    pass


class DrawLine(Span):
    steptype: BlockName | None = None


class DrawSphere(BlockState, Cell):
    radius: int


class DrawItem(Appearance, Cell):
    type: ItemName


class DrawEntity(Pos):
    type: Annotated[str, OneOf("entity", names.MOBS + names.NON_LIVING_ENTITIES)]
    yaw: float = 0
    pitch: float = 0
    x_vel: float = 0
    y_vel: float = 0
    z_vel: float = 0


class ContainedObject(Element, tag="Object"):
    type: ItemName
    variant: Variant | None = None
    colour: Colour | None = None
    quantity: int = 1


class DrawContainer(Appearance, Cell):
    type: Annotated[str, OneOf("container", names.CONTAINERS)]
    objects: tuple[ContainedObject, ...]


class DrawSign(Appearance, Cell):
    type: Annotated[str, OneOf("sign", ("standing_sign", "wall_sign"))]
    line1: str | None = None
    line2: str | None = None
    line3: str | None = None
    line4: str | None = None
    rotation: int | None = None


DrawObject = DrawBlock | DrawCuboid | DrawLine | DrawSphere | DrawItem | DrawEntity | DrawContainer | DrawSign


class DrawingDecorator(Element):
    objects: tuple[DrawObject, ...]
