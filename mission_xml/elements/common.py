"""Value types and small elements that several handlers share."""

from typing import Annotated

from blockstep.mission_xml import names
from blockstep.mission_xml.elements.base import Between, Child, Element, Matching, OneOf, Since037

BlockName = Annotated[str, OneOf("block", names.BLOCKS)]
ItemName = Annotated[str, OneOf("block or item", names.BLOCKS_AND_ITEMS)]
MobName = Annotated[str, OneOf("mob", names.MOBS)]
Colour = Annotated[str, OneOf("colour", names.COLOURS)]
Variant = Annotated[str, OneOf("variant", names.VARIANTS)]
Face = Annotated[str, OneOf("face", names.FACES)]
NonNegativeInt = Annotated[int, Between(0)]
Seed = Annotated[str, Matching("random|[0-9]+", "a non-negative integer or 'random'")]


class Pos(Element):
    x: float
    y: float
    z: float


class Cell(Element):
    x: int
    y: int
    z: int


class Bounds(Element, ordered=True, camel_case=True):
    """A box of blocks that includes both corners."""

    min: Child[Cell]
    max: Child[Cell]


class Point(Pos):
    """A target position, which is reached within `tolerance` blocks."""

    tolerance: float = 0.5
    description: str = ""


class BlockSpec(Element):
    """Matches a block with one of the given types and, if specified, variants and colours."""

    type: tuple[BlockName, ...]
    amount: Since037[int] = 1
    variant: tuple[Variant, ...] = ()
    colour: tuple[Colour, ...] = ()


class ItemSpec(BlockSpec):
    type: tuple[ItemName, ...]


class AddQuitProducer(Element):
    description: str = ""
