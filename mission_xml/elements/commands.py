"""Command handlers, which define the commands that the agent may send."""

from typing import Annotated, ClassVar, Literal

from blockstep.mission_xml.elements.base import (
    MINERL,
    SINCE_0_37,
    AgentHandler,
    Between,
    Child,
    Distinct,
    Element,
    Long,
    Repeated,
    Since037,
    XmlName,
)

HOTBAR_VERBS = tuple(f"hotbar.{slot}" for slot in range(1, 10))


class ModifierList(Element):
    type: Literal["deny-list", "allow-list"] = "deny-list"
    commands: Annotated[Repeated[tuple[str, ...]], XmlName("command")] = ()  # a subset of the handler's verbs


class CommandHandler(AgentHandler):
    verbs: ClassVar[tuple[str, ...]] = ()

    modifier_list: ModifierList | None = None

    @property
    def allowed_verbs(self) -> tuple[str, ...]:
        """The verbs that pass `modifier_list`.

        The mod lower-cases a verb but not the list's entries, so a listed `setYaw` matches nothing.
        """
        if self.modifier_list is None:
            return self.verbs
        listed_verbs = self.modifier_list.commands
        is_allow_list = self.modifier_list.type == "allow-list"
        return tuple(verb for verb in self.verbs if (verb.lower() in listed_verbs) == is_allow_list)


class ContinuousMovementCommands(CommandHandler):
    verbs = ("move", "strafe", "pitch", "turn", "jump", "crouch", "attack", "use")

    turn_speed_degs: float = 180  # per second


class AbsoluteMovementCommands(CommandHandler):
    verbs = ("tpx", "tpy", "tpz", "tp", "setYaw", "setPitch")


class DiscreteMovementCommands(CommandHandler):
    verbs = (
        *("move", "jumpmove", "strafe", "jumpstrafe", "turn"),
        *("movenorth", "moveeast", "movesouth", "movewest"),
        *("jumpnorth", "jumpeast", "jumpsouth", "jumpwest"),
        *("jump", "look", "attack", "use", "jumpuse"),
    )

    auto_fall: bool = False
    auto_jump: bool = False


class InventoryCommands(CommandHandler):
    verbs = ("swapInventoryItems", "combineInventoryItems", "discardCurrentItem", *HOTBAR_VERBS)


class ChatCommands(CommandHandler):
    verbs = ("chat",)


class SimpleCraftCommands(CommandHandler):
    verbs = ("craft",)

    view_to_craft: Since037[Child[bool]] = False


class NearbyCraftCommands(CommandHandler, dialects=SINCE_0_37):
    verbs = ("craftNearby",)

    view_to_craft: Child[bool] = False


class NearbySmeltCommands(CommandHandler, dialects=SINCE_0_37):
    verbs = ("smeltNearby",)

    view_to_smelt: Child[bool] = False


class PlaceCommands(CommandHandler, dialects=SINCE_0_37):
    verbs = ("place",)


class EquipCommands(CommandHandler, dialects=MINERL):
    verbs = ("equip",)


class MissionQuitCommands(CommandHandler):
    verbs = ("quit",)

    quit_description: str = ""


class HumanLevelCommands(CommandHandler):
    verbs = (
        *("forward", "left", "back", "right", "jump", "sneak", "sprint"),
        *("inventory", "swapHands", "drop", "use", "attack", "pickItem", *HOTBAR_VERBS, "moveMouse"),
    )


class UnfilteredCommandHandler(AgentHandler):
    """The family of command handlers that take no `ModifierList`."""


class CameraCommands(UnfilteredCommandHandler, dialects=MINERL):
    """Enables `camera PITCH YAW`, which rotates the view by angles in degrees."""


class PauseCommand(UnfilteredCommandHandler, dialects=MINERL):
    pass


TurnBasedHandler = (
    AbsoluteMovementCommands
    | DiscreteMovementCommands
    | InventoryCommands
    | ChatCommands
    | SimpleCraftCommands
    | MissionQuitCommands
)


class TurnBasedCommands(UnfilteredCommandHandler):
    handlers: Distinct[tuple[TurnBasedHandler, ...]] = ()
    requested_position: Annotated[Long, Between(0)] | None = None
