"""Parsing of text commands into engine commands, with the syntax of an agent's command handlers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from blockstep.engine.voxel import opcodes
from blockstep.engine.voxel.constants import HOTBAR_SLOT_COUNT, WORLD_BORDER
from blockstep.engine.voxel.content.items import ANY_META, EXACT_META, ITEM_IDS, get_item_code
from blockstep.mission_xml.diagnostics.compatibility import find_dialects
from blockstep.mission_xml.elements import commands as handlers
from blockstep.mission_xml.model import Mission
from blockstep.mission_xml.names import COLOURS

UNCHANGED = math.nan  # as a coordinate or an angle
DEGREES_PER_PIXEL = 0.15  # of mouse movement, at the default sensitivity
COMPASS_DIRECTIONS = {"north": (0, -1), "south": (0, 1), "east": (1, 0), "west": (-1, 0)}  # (dx, dz)

# The verbs of the handlers that have no ModifierList.
_UNFILTERED_VERBS: dict[type, list[str]] = {
    handlers.CameraCommands: ["camera"],
    handlers.PauseCommand: ["pause"],
}
_AXES = {
    "move": opcodes.AXIS_MOVE,
    "strafe": opcodes.AXIS_STRAFE,
    "turn": opcodes.AXIS_TURN,
    "pitch": opcodes.AXIS_PITCH,
}
_HOTBAR_KEYS = {f"hotbar.{slot + 1}": opcodes.KEY_FIRST_HOTBAR + slot for slot in range(HOTBAR_SLOT_COUNT)}
_KEYS = _HOTBAR_KEYS | {
    "forward": opcodes.KEY_FORWARD,
    "back": opcodes.KEY_BACK,
    "left": opcodes.KEY_LEFT,
    "right": opcodes.KEY_RIGHT,
    "jump": opcodes.KEY_JUMP,
    "sneak": opcodes.KEY_SNEAK,
    "sprint": opcodes.KEY_SPRINT,
    "attack": opcodes.KEY_ATTACK,
    "use": opcodes.KEY_USE,
    "drop": opcodes.KEY_DROP,
    "swaphands": opcodes.KEY_SWAP_HANDS,
    "pickitem": opcodes.KEY_PICK_ITEM,
}


class EngineCommand(NamedTuple):
    """The Python form of a `COMMAND` record. `opcodes` documents the operands `a`, `b` and `c`."""

    opcode: int
    verb: int  # an index into `VERBS`, or NO_VERB
    a: float = 0
    b: float = 0
    c: float = 0

    @property
    def needs_interaction(self) -> bool:
        """Whether the command needs `SimulationBatch.enable_interaction`."""
        is_interaction_key = self.opcode == opcodes.OP_SET_CONTROL and self.a >= opcodes.KEY_ATTACK
        return is_interaction_key or self.opcode >= opcodes.OP_ATTACK


class _Operation(NamedTuple):
    """An engine command without its verb."""

    opcode: int
    a: float = 0
    b: float = 0
    c: float = 0


# Takes a verb and its argument. Raises ValueError or KeyError if its handler rejects them.
_VerbParser = Callable[[str, str], _Operation]


class CommandParser:
    """Parses text commands for one agent of a mission."""

    def __init__(self, mission: Mission, agent_index: int = 0) -> None:
        self._parsers_by_verb: dict[str, list[_VerbParser]] = {}
        for handler in mission.agents[agent_index].handlers:
            parser = _PARSERS_BY_HANDLER.get(type(handler), _parse_other)
            if isinstance(handler, handlers.PlaceCommands) and "malmo" in find_dialects(mission):
                parser = _parse_malmo_place
            for verb in _get_allowed_verbs(handler):
                self._parsers_by_verb.setdefault(verb, []).append(parser)

    @property
    def has_continuous_movement(self) -> bool:
        """Whether the player moves by holding a control, rather than by discrete moves or teleports."""
        commands = map(self.parse_command, ("move 1", "forward 1"))
        return any(command and command.opcode == opcodes.OP_SET_CONTROL for command in commands)

    def parse_command(self, text: str) -> EngineCommand | None:
        """Return the command as parsed by the first handler that accepts `text`, or None if none does."""
        verb, argument = split_command(text)
        for parser in self._parsers_by_verb.get(verb, ()):
            try:
                opcode, *operands = parser(verb, argument)
            except (ValueError, KeyError):
                continue
            return EngineCommand(opcode, opcodes.VERBS.index(verb), *operands)
        return None


def split_command(text: str) -> tuple[str, str]:
    """Return the lower-case verb of a command, and the rest of `text`."""
    verb, _, argument = text.partition(" ")
    return verb.lower(), argument


def parse_float(text: str) -> float:
    """Parse `text` like Java's `Float.parseFloat`. Raise ValueError for NaN or beyond the world border."""
    # Python accepts underscores between digits, and Java does not.
    value = float(text.strip().rstrip("fFdD").replace("_", "?"))
    if not abs(value) <= WORLD_BORDER:
        raise ValueError(f"{text!r} is not between -{WORLD_BORDER} and {WORLD_BORDER}.")
    return float(np.float32(value))


def _get_allowed_verbs(handler: object) -> list[str]:
    if isinstance(handler, handlers.CommandHandler):
        return [verb.lower() for verb in handler.allowed_verbs]
    return _UNFILTERED_VERBS.get(type(handler), [])


def _parse_key(verb: str, argument: str) -> _Operation:
    return _Operation(opcodes.OP_SET_CONTROL, _KEYS[verb], {"0": 0, "1": 1}[argument])


def _parse_continuous(verb: str, argument: str) -> _Operation:
    if verb in _AXES:
        return _Operation(opcodes.OP_SET_CONTROL, _AXES[verb], min(max(parse_float(argument), -1), 1))
    if verb in ("jump", "crouch"):
        key = opcodes.KEY_JUMP if verb == "jump" else opcodes.KEY_SNEAK
        return _Operation(opcodes.OP_SET_CONTROL, key, argument == "1")
    return _parse_key(verb, argument)


def _parse_discrete(verb: str, argument: str) -> _Operation:
    is_jump = verb.startswith("jump")
    action = verb.removeprefix("jump")
    if direction := COMPASS_DIRECTIONS.get(action.removeprefix("move")):
        return _Operation(opcodes.OP_MOVE_COMPASS, *direction, is_jump)
    if action in ("attack", "use"):
        return _Operation(opcodes.OP_ATTACK if action == "attack" else opcodes.OP_USE, c=is_jump)
    # A plain `jump` ignores its argument, and the argument of `jumpmove` and `jumpstrafe` is optional.
    has_direction = action and (argument or not is_jump)
    sign = float(np.sign(parse_float(argument))) if has_direction else 0
    if action in ("turn", "look"):
        return _Operation(opcodes.OP_TURN if action == "turn" else opcodes.OP_LOOK, sign)
    if not (sign or is_jump):
        raise ValueError(f"{verb} needs a non-zero argument, got {argument!r}.")
    return _Operation(opcodes.OP_MOVE_RELATIVE, sign, action == "strafe", is_jump)


def _parse_absolute(verb: str, argument: str) -> _Operation:
    if verb == "tp":
        x, y, z = map(parse_float, argument.rstrip(" ").split(" "))
        return _Operation(opcodes.OP_TELEPORT, x, y, z)
    is_teleport = verb.startswith("tp")
    operand_verbs = ("tpx", "tpy", "tpz") if is_teleport else ("setyaw", "setpitch")
    operands = (parse_float(argument) if name == verb else UNCHANGED for name in operand_verbs)
    return _Operation(opcodes.OP_TELEPORT if is_teleport else opcodes.OP_SET_ROTATION, *operands)


def _parse_human_level(verb: str, argument: str) -> _Operation:
    if verb == "movemouse":
        x, y, *wheel = map(int, argument.split(" ", 2))
        yaw, pitch = (parse_float(str(pixels)) * DEGREES_PER_PIXEL for pixels in (x, -y))
        scroll = sum((delta < 0) - (delta > 0) for delta in wheel)
        return _Operation(opcodes.OP_ROTATE, yaw, pitch, scroll)
    if verb == "inventory" and argument in ("0", "1"):
        return _Operation(opcodes.OP_NOOP)
    return _parse_key(verb, argument)


def _parse_other(verb: str, argument: str) -> _Operation:
    if verb in _HOTBAR_KEYS:
        return _parse_key(verb, argument)
    if verb == "camera":
        pitch, yaw = map(parse_float, argument.split(" ")[:2])
        return _Operation(opcodes.OP_ROTATE, yaw, pitch)
    if verb == "place":
        return _Operation(opcodes.OP_PLACE, get_item_code(argument.removeprefix("minecraft:")))
    if verb == "craft":
        name, *qualifiers = argument.split() or [""]
        if name in ITEM_IDS:
            colour = next((word for word in qualifiers if word.upper() in COLOURS), None)
            variant = next((word for word in qualifiers if word != colour), None)
            code_mask = EXACT_META if qualifiers else ANY_META
            return _Operation(opcodes.OP_CRAFT, get_item_code(name, variant, colour), code_mask)
    return _Operation(opcodes.OP_DISCARD if verb == "discardcurrentitem" else opcodes.OP_NOOP)


def _parse_malmo_place(verb: str, argument: str) -> _Operation:
    """Parse `place` for Malmo, where it is unhandled without the item. MineRL handles it either way."""
    return _parse_other(verb, argument)._replace(c=1)


_PARSERS_BY_HANDLER: dict[type, _VerbParser] = {
    handlers.ContinuousMovementCommands: _parse_continuous,
    handlers.DiscreteMovementCommands: _parse_discrete,
    handlers.AbsoluteMovementCommands: _parse_absolute,
    handlers.HumanLevelCommands: _parse_human_level,
}
