"""MissionSpec, the binding's mission builder. Its setters edit the first agent; its getters take a role."""

from copy import deepcopy

from lxml import etree

from blockstep.bridge.drivers.malmo.video import VIDEO_STREAMS
from blockstep.malmo_compat.binding.argument_types import check_argument_types
from blockstep.malmo_compat.binding.enums import BindingError
from blockstep.malmo_compat.binding.mission_document import (
    add_child,
    copy_for_sending,
    find_children,
    find_element,
    parse_editable_document,
    set_element,
)
from blockstep.mission_xml.dialects import NAMESPACE
from blockstep.mission_xml.elements.commands import CommandHandler
from blockstep.mission_xml.elements.observations import FrameProducer, VideoProducer
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.reader import read_tree
from blockstep.mission_xml.syntax.document import Node, get_local_name

DEFAULT_MISSION = f"""<Mission xmlns="{NAMESPACE}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
  <About><Summary>Defaut Mission</Summary></About>
  <ServerSection><ServerHandlers>
    <FlatWorldGenerator generatorString="3;7,220*1,5*3,2;3;,biome_1"/>
    <ServerQuitFromTimeUp timeLimitMs="10000"/><ServerQuitWhenAnyAgentFinishes/>
  </ServerHandlers></ServerSection>
  <AgentSection>
    <Name>A default agent</Name><AgentStart/>
    <AgentHandlers><ObservationFromFullStats/><ContinuousMovementCommands/></AgentHandlers>
  </AgentSection>
</Mission>"""  # Malmo's default summary has the same typo

# Scripts number their actions by these lists, so they keep the binding's order and its omissions.
_LISTED_HANDLERS = (
    *("ContinuousMovement", "AbsoluteMovement", "DiscreteMovement", "Inventory", "Chat", "SimpleCraft"),
    *("NearbyCraft", "NearbySmelt", "Place", "MissionQuit", "HumanLevel"),
)
_UNREMOVED_HANDLERS = ("Inventory", "HumanLevel")  # the official removeAllCommandHandlers skips these
_VERBS_BY_HANDLER = {
    handler_type.tag.removesuffix("Commands"): handler_type.verbs
    for handler_type in CommandHandler.__subclasses__()
} | {
    "ContinuousMovement": ("jump", "move", "pitch", "strafe", "turn", "crouch", "attack", "use"),
    "HumanLevel": (
        *("forward", "left", "right", "jump", "sneak", "sprint", "inventory", "swapHands", "drop", "use"),
        *("attack", "moveMouse", *(f"hotbar.{slot}" for slot in range(1, 10))),
    ),
}


@check_argument_types
class MissionSpec:
    """An editable mission. `validate` checks only the namespace; the rest is validated at mission start."""

    def __init__(self, xml: str | bytes = DEFAULT_MISSION, validate: bool = True) -> None:
        self._document = parse_editable_document(xml, validate)

    def getAsXML(self, pretty: bool = False) -> str:
        """Return the XML. As in the official binding, `pretty` keeps line breaks but does not indent."""
        xml = '<?xml version="1.0" encoding="utf-8"?>\n' + etree.tostring(self._document, encoding="unicode")
        return xml if pretty else xml.replace("\n", "")

    def setSummary(self, summary: str) -> None:
        set_element(self._root, "About/Summary", summary)

    def timeLimitInSeconds(self, seconds: float) -> None:
        set_element(self._server_handlers, "ServerQuitFromTimeUp", timeLimitMs=round(seconds * 1000, 3))

    def createDefaultTerrain(self) -> None:
        for generator in self._generators:
            self._server_handlers.remove(generator)
        add_child(self._server_handlers, "DefaultWorldGenerator")

    def setWorldSeed(self, seed: str) -> None:
        for name in {"FlatWorldGenerator", "DefaultWorldGenerator"} & set(
            map(get_local_name, self._generators)
        ):
            set_element(self._server_handlers, name, seed=seed)

    def forceWorldReset(self) -> None:
        for generator in self._generators:
            generator.set("forceReset", "true")

    def setTimeOfDay(self, time: int, passes: bool) -> None:
        set_element(self._root, "ServerSection/ServerInitialConditions/Time/StartTime", time)
        set_element(self._root, "ServerSection/ServerInitialConditions/Time/AllowPassageOfTime", bool(passes))

    def drawBlock(self, x: int, y: int, z: int, block: str) -> None:
        self._add_shape("DrawBlock", type=block, x=x, y=y, z=z)

    def drawCuboid(self, x1: int, y1: int, z1: int, x2: int, y2: int, z2: int, block: str) -> None:
        self._add_shape("DrawCuboid", type=block, x1=x1, y1=y1, z1=z1, x2=x2, y2=y2, z2=z2)

    def drawItem(self, x: int, y: int, z: int, item: str) -> None:
        self._add_shape("DrawItem", type=item, x=x, y=y, z=z)

    def drawSphere(self, x: int, y: int, z: int, radius: int, block: str) -> None:
        self._add_shape("DrawSphere", type=block, x=x, y=y, z=z, radius=radius)

    def drawLine(self, x1: int, y1: int, z1: int, x2: int, y2: int, z2: int, block: str) -> None:
        self._add_shape("DrawLine", type=block, x1=x1, y1=y1, z1=z1, x2=x2, y2=y2, z2=z2)

    def startAt(self, x: float, y: float, z: float) -> None:
        set_element(self._root, "AgentSection/AgentStart/Placement", x=x, y=y, z=z)

    def startAtWithPitchAndYaw(self, x: float, y: float, z: float, pitch: float, yaw: float) -> None:
        set_element(self._root, "AgentSection/AgentStart/Placement", x=x, y=y, z=z, pitch=pitch, yaw=yaw)

    def endAt(self, x: float, y: float, z: float, tolerance: float) -> None:
        self._add_marker("AgentQuitFromReachingPosition", x=x, y=y, z=z, tolerance=tolerance)

    def setModeToCreative(self) -> None:
        set_element(self._root, "AgentSection", mode="Creative")

    def setModeToSpectator(self) -> None:
        set_element(self._root, "AgentSection", mode="Spectator")

    def requestVideo(self, width: int, height: int) -> None:
        set_element(self._agent_handlers, "VideoProducer/Width", width)
        set_element(self._agent_handlers, "VideoProducer/Height", height)

    def requestVideoWithDepth(self, width: int, height: int) -> None:
        self.requestVideo(width, height)
        set_element(self._agent_handlers, "VideoProducer", want_depth=True)

    def setViewpoint(self, viewpoint: int) -> None:
        if self.isVideoRequested(0):
            set_element(self._agent_handlers, "VideoProducer", viewpoint=viewpoint)

    def rewardForReachingPosition(
        self, x: float, y: float, z: float, reward: float, tolerance: float
    ) -> None:
        self._add_marker("RewardForReachingPosition", x=x, y=y, z=z, reward=reward, tolerance=tolerance)

    def observeRecentCommands(self) -> None:
        set_element(self._agent_handlers, "ObservationFromRecentCommands")

    def observeHotBar(self) -> None:
        set_element(self._agent_handlers, "ObservationFromHotBar")

    def observeFullInventory(self) -> None:
        set_element(self._agent_handlers, "ObservationFromFullInventory")

    def observeChat(self) -> None:
        set_element(self._agent_handlers, "ObservationFromChat")

    def observeGrid(self, x1: int, y1: int, z1: int, x2: int, y2: int, z2: int, name: str) -> None:
        grid = add_child(set_element(self._agent_handlers, "ObservationFromGrid"), "Grid", name=name)
        add_child(grid, "min", x=x1, y=y1, z=z1)
        add_child(grid, "max", x=x2, y=y2, z=z2)

    def observeDistance(self, x: float, y: float, z: float, name: str) -> None:
        self._add_marker("ObservationFromDistance", x=x, y=y, z=z, name=name)

    def removeAllCommandHandlers(self) -> None:
        for name in set(self.getListOfCommandHandlers(0)).difference(_UNREMOVED_HANDLERS):
            for handler in find_children(self._agent_handlers, f"{name}Commands"):
                self._agent_handlers.remove(handler)

    def allowAllContinuousMovementCommands(self) -> None:
        set_element(self._agent_handlers, "ContinuousMovementCommands")

    def allowContinuousMovementCommand(self, verb: str) -> None:
        self._allow_verb("ContinuousMovementCommands", verb)

    def allowAllDiscreteMovementCommands(self) -> None:
        set_element(self._agent_handlers, "DiscreteMovementCommands")

    def allowDiscreteMovementCommand(self, verb: str) -> None:
        self._allow_verb("DiscreteMovementCommands", verb)

    def allowAllAbsoluteMovementCommands(self) -> None:
        set_element(self._agent_handlers, "AbsoluteMovementCommands")

    def allowAbsoluteMovementCommand(self, verb: str) -> None:
        self._allow_verb("AbsoluteMovementCommands", verb)

    def allowAllInventoryCommands(self) -> None:
        set_element(self._agent_handlers, "InventoryCommands")

    def allowInventoryCommand(self, verb: str) -> None:
        self._allow_verb("InventoryCommands", verb)

    def allowAllChatCommands(self) -> None:
        set_element(self._agent_handlers, "ChatCommands")

    def getSummary(self) -> str:
        if (summary := find_element(self._root, "About/Summary")) is None:
            raise BindingError("The mission has no Summary. Add one to its About.")
        return summary.text or ""

    def getNumberOfAgents(self) -> int:
        return len(find_children(self._root, "AgentSection"))

    def isVideoRequested(self, role: int) -> bool:
        return self._find_handler(role, "VideoProducer") is not None

    def getVideoWidth(self, role: int) -> int:
        return self._get_first_producer(role).width

    def getVideoHeight(self, role: int) -> int:
        return self._get_first_producer(role).height

    def getVideoChannels(self, role: int) -> int:
        if not isinstance(video := self._get_first_producer(role), VideoProducer):
            raise BindingError(f"Role {role} has no VideoProducer. Call requestVideo first.")
        return 3 + video.want_depth

    def getListOfCommandHandlers(self, role: int) -> list[str]:
        return [name for name in _LISTED_HANDLERS if self._find_handler(role, f"{name}Commands") is not None]

    def getAllowedCommands(self, role: int, handler: str) -> list[str]:
        has_role = 0 <= role < self.getNumberOfAgents()
        if not has_role or (commands := self._find_handler(role, f"{handler}Commands")) is None:
            return []
        allowed: list[str] | None = None
        denied: list[str] = []
        for modifiers in find_children(commands, "ModifierList"):
            verbs = [command.text or "" for command in find_children(modifiers, "command")]
            if modifiers.get("type") == "allow-list":
                allowed = (allowed or []) + verbs
            else:
                denied += verbs
        if allowed is None:
            if handler not in _LISTED_HANDLERS:
                raise BindingError(f"Unknown command handler {handler!r}. See getListOfCommandHandlers.")
            allowed = list(_VERBS_BY_HANDLER.get(handler, ()))
        return [verb for verb in allowed if verb not in denied]

    def __str__(self) -> str:
        return f"MissionSpec:\n{self.getAsXML(True)}"

    def __copy__(self) -> "MissionSpec":
        return deepcopy(self)

    @property
    def _root(self) -> Node:
        return self._document.getroot()

    @property
    def _server_handlers(self) -> Node:
        return set_element(self._root, "ServerSection/ServerHandlers")

    @property
    def _agent_handlers(self) -> Node:
        return set_element(self._root, "AgentSection/AgentHandlers")

    @property
    def _generators(self) -> list[Node]:
        return [handler for handler in self._server_handlers if get_local_name(handler).endswith("Generator")]

    def _add_shape(self, shape: str, **attributes: object) -> None:
        add_child(set_element(self._server_handlers, "DrawingDecorator"), shape, **attributes)

    def _add_marker(self, handler: str, **attributes: object) -> None:
        add_child(set_element(self._agent_handlers, handler), "Marker", **attributes)

    def _allow_verb(self, handler: str, verb: str) -> None:
        modifiers = find_element(self._agent_handlers, f"{handler}/ModifierList")
        if modifiers is None:
            modifiers = add_child(
                set_element(self._agent_handlers, handler), "ModifierList", type="allow-list"
            )
        if modifiers.get("type") != "allow-list":
            raise BindingError(f"{handler} has a deny-list, so no verb can be allowed. Edit that list.")
        if verb not in [command.text for command in find_children(modifiers, "command")]:
            add_child(modifiers, "command", verb)

    def _find_handler(self, role: int, name: str) -> Node | None:
        if not 0 <= role < self.getNumberOfAgents():
            raise BindingError(
                f"The mission has no role {role}. A role is the 0-based index of an AgentSection."
            )
        return find_element(find_children(self._root, "AgentSection")[role], f"AgentHandlers/{name}")

    def _get_first_producer(self, role: int) -> FrameProducer:
        if not (producers := get_frame_producers(self, role)):
            raise BindingError(f"Role {role} has no frame producer. Call requestVideo first.")
        return producers[0]


def parse_spec(spec: MissionSpec) -> Mission:
    """Return the typed mission. Raise `MissionError` with line numbers from the script's original XML."""
    return read_tree(copy_for_sending(spec._root)).mission


def serialize_spec(spec: MissionSpec) -> str:
    """Return the XML to send to a client, on a single line."""
    return etree.tostring(copy_for_sending(spec._root), encoding="unicode").replace("\n", "")


def get_frame_producers(spec: MissionSpec, role: int) -> list[FrameProducer]:
    """Return the frame producers of `role`, with only the fields that are needed to decode frames.

    The rest of the mission is not validated, because a modified client may accept more than the schema does.
    """
    producers: list[FrameProducer] = []
    for handler_type in VIDEO_STREAMS:
        if (node := spec._find_handler(role, handler_type.tag)) is None:
            continue
        try:
            width, height = (int(node.findtext(f"{{*}}{side}", "")) for side in ("Width", "Height"))
        except ValueError:
            raise BindingError(f"The {handler_type.tag} needs an integer Width and Height.") from None
        if handler_type is VideoProducer and node.get("want_depth") in ("true", "1"):
            producers.append(VideoProducer(width=width, height=height, want_depth=True))
        else:
            producers.append(handler_type(width=width, height=height))
    return producers
