"""Observation handlers, which produce JSON observations or video frames."""

from typing import Annotated

from blockstep.mission_xml.elements.base import (
    MINERL,
    MINERL_0_4,
    SINCE_0_37,
    AgentHandler,
    Between,
    Child,
    Element,
    Matching,
    MineRL,
    XmlName,
)
from blockstep.mission_xml.elements.common import MobName, Point, Pos

Key = Annotated[str, Matching(r"\s*((?!\d)[\w:][\w:.-]*)\s*", "one word that starts with a letter")]
HexColour = Annotated[str, Matching(r"\s*([0-9a-fA-F]{6})\s*", "six hexadecimal digits")]


class Observation(AgentHandler):
    pass


class ObservationFromFullStats(Observation):
    pass


class ObservationFromRecentCommands(Observation):
    pass


class ObservationFromHotBar(Observation):
    pass


class ObservationFromDiscreteCell(Observation):
    pass


class ObservationFromChat(Observation):
    pass


class ObservationFromTurnScheduler(Observation):
    pass


class ObservationFromHuman(Observation):
    pass


class ObservationFromSystem(Observation):
    pass


class ObservationFromCompass(Observation, dialects=SINCE_0_37):
    pass


class ObservationFromAchievements(Observation, dialects=MINERL):
    pass


class ObservationFromEquippedItem(Observation, dialects=MINERL):
    pass


class ObservationFromDamage(Observation, dialects=MINERL_0_4):
    pass


class FileBasedPerformanceProducer(Observation, dialects=MINERL):
    """Makes the client log its rewards to a file."""


class ObservationFromFullInventory(Observation):
    flat: bool = True


class ObservationFromRay(Observation):
    include_nbt: Annotated[bool, XmlName("includeNBT")] = False


class ObservationFromSubgoalPositionList(Observation):
    points: tuple[Point, ...]


class NamedPoint(Pos, tag="Marker"):
    name: Key


class ObservationFromDistance(Observation):
    markers: tuple[NamedPoint, ...]


class Grid(Element, ordered=True, camel_case=True):
    name: Key
    min: Child[Pos]
    max: Child[Pos]
    absolute_coords: bool = False
    project_down: MineRL[bool] = False
    at_spawn: MineRL[bool] = False


class ObservationFromGrid(Observation):
    grids: tuple[Grid, ...]


class Range(Element):
    name: Key
    xrange: float
    yrange: float
    zrange: float
    update_frequency: Annotated[int, XmlName("update_frequency")] = 1  # ticks


class ObservationFromNearbyEntities(Observation):
    ranges: tuple[Range, ...]


class FrameProducer(AgentHandler, ordered=True):
    width: Child[int]
    height: Child[int]


class DepthScaling(Element):
    min: Annotated[float, Between(0, 1)] = 0
    max: Annotated[float, Between(0, 1)] = 1
    autoscale: bool = True


class VideoProducer(FrameProducer):
    depth_scaling: DepthScaling | None = None
    want_depth: Annotated[bool, XmlName("want_depth")] = False
    viewpoint: Annotated[int, Between(0, 2)] = 0  # 0: first person, 1: from behind, 2: facing the agent


class DepthProducer(FrameProducer):
    pass


class LuminanceProducer(FrameProducer):
    pass


class ColourSpec(Element):
    type: tuple[MobName, ...]
    colour: HexColour


class ColourMapProducer(FrameProducer):
    colour_specs: tuple[ColourSpec, ...] = ()
    sky_colour: HexColour = "fbceb1"
