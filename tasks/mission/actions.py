"""Derivation of a mission's discrete actions from those of its commands that can affect the outcome."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from blockstep.engine.voxel import opcodes
from blockstep.engine.voxel.constants import HOTBAR_SLOT_COUNT
from blockstep.engine.voxel.content.blocks import BLOCK_STATE_COUNT
from blockstep.engine.voxel.content.items import ITEM_NAMES, get_item_code
from blockstep.engine.voxel.content.recipes import get_recipe_table
from blockstep.engine.voxel.player.commands import COMPASS_DIRECTIONS, CommandParser
from blockstep.mission_xml.elements.commands import CommandHandler, HumanLevelCommands
from blockstep.mission_xml.elements.observations import ObservationFromRay
from blockstep.mission_xml.elements.rewards import RewardForDamagingEntity, RewardForDiscardingItem
from blockstep.mission_xml.model import Mission
from blockstep.tasks.mission.analysis import MissionAnalysis

CommandSequence = tuple[str, ...]

CAMERA_STEP = 10  # degrees
MOUSE_UNITS_PER_DEGREE = 7
INTERACTION_VERBS = ("attack", "use", "jumpuse")
# The candidate combinations of held controls. An action releases every control that it does not list.
MOVEMENT_CONTROLS: tuple[CommandSequence, ...] = (
    (),
    # ContinuousMovementCommands
    ("move 1",),
    ("move -1",),
    ("turn 1",),
    ("turn -1",),
    ("move 1", "turn 1"),
    ("move 1", "turn -1"),
    ("strafe 1",),
    ("strafe -1",),
    ("move 1", "jump 1"),
    # HumanLevelCommands
    ("forward 1",),
    ("back 1",),
    ("left 1",),
    ("right 1",),
    ("forward 1", "jump 1"),
    ("forward 1", "jump 1", "sprint 1"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class _ActionContext:
    mission: Mission
    analysis: MissionAnalysis
    parser: CommandParser
    observes_pixels: bool
    listed_verbs: set[str]  # named in an allow-list, which shows that the author expects them to be used


def derive_actions(
    mission: Mission, analysis: MissionAnalysis, observes_pixels: bool
) -> tuple[CommandSequence, ...]:
    """Return the commands of each action. There is at least one action, which may have no commands."""
    parser = CommandParser(mission)
    context = _ActionContext(
        mission=mission,
        analysis=analysis,
        parser=parser,
        observes_pixels=observes_pixels,
        listed_verbs=_get_allow_listed_verbs(mission),
    )
    discrete_moves = [] if parser.has_continuous_movement else _list_discrete_moves(parser, is_jump=False)
    if discrete_moves:
        control_sets: list[CommandSequence] = [()]
        one_shot_actions = _derive_discrete_actions(context, discrete_moves)
    else:
        control_sets, one_shot_actions = _derive_continuous_actions(context)
    one_shot_actions += [
        action for action in _iter_inventory_actions(mission) if all(map(parser.parse_command, action))
    ]

    control_verbs = list(dict.fromkeys(text.split()[0] for controls in control_sets for text in controls))
    release_all = _set_controls(control_verbs, ())
    actions = [_set_controls(control_verbs, controls) for controls in control_sets]
    actions += [(*release_all, *action) for action in one_shot_actions]
    return tuple(action for action in actions if action) or ((),)


def list_rule_items(mission: Mission) -> list[str]:
    """Return the names of the items that the mission's reward and quit handlers refer to."""
    specs = (spec for handler in mission.agent.handlers for spec in getattr(handler, "items", ()))
    return list(dict.fromkeys(name for spec in specs for name in spec.type))


def _derive_continuous_actions(
    context: _ActionContext,
) -> tuple[list[CommandSequence], list[CommandSequence]]:
    """Return the combinations of held controls, and the one-shot actions that rotate the camera."""
    parser = context.parser
    interactions = _filter_by_opcode(parser, _list_interactions(context), opcodes.OP_SET_CONTROL)
    needs_pitch = bool(interactions) or context.observes_pixels or "pitch" in context.listed_verbs
    candidates = [*MOVEMENT_CONTROLS, *((text,) for text in interactions)]
    if needs_pitch:
        candidates += [("pitch 1",), ("pitch -1",)]
    control_sets = [
        controls
        for controls in candidates
        if len(_filter_by_opcode(parser, controls, opcodes.OP_SET_CONTROL)) == len(controls)
    ]
    can_turn = len(control_sets) > 1 and parser.parse_command("turn 1")
    camera_commands = [] if can_turn else _list_camera_commands(parser, needs_pitch)
    return control_sets, [(text,) for text in camera_commands]


def _derive_discrete_actions(context: _ActionContext, moves: list[str]) -> list[CommandSequence]:
    parser, analysis, listed_verbs = context.parser, context.analysis, context.listed_verbs
    interactions = _filter_by_opcode(parser, _list_interactions(context), opcodes.OP_ATTACK, opcodes.OP_USE)
    needs_jumps = (
        analysis.needs_jumps
        or (interactions and analysis.has_hidden_goal)
        or any(verb.startswith("jump") for verb in listed_verbs)
    )
    jumps = _list_discrete_moves(parser, is_jump=True) if needs_jumps else []
    commands = moves + jumps + interactions

    needs_aim = interactions or context.observes_pixels or context.mission.find(ObservationFromRay)
    if needs_aim or "turn" in listed_verbs or "move 1" in moves:
        commands += _filter_by_opcode(parser, ("turn 1", "turn -1"), opcodes.OP_TURN)
    if needs_aim or "look" in listed_verbs:
        commands += _filter_by_opcode(parser, ("look 1", "look -1"), opcodes.OP_LOOK)

    actions: list[CommandSequence] = [(text,) for text in commands]
    if analysis.needs_gap_jumps:  # the second jump starts in mid-air, before the agent falls
        actions += [(jump, jump) for jump in jumps]
    return actions


def _get_allow_listed_verbs(mission: Mission) -> set[str]:
    return {
        verb
        for handler in mission.find_all(CommandHandler)
        if handler.modifier_list and handler.modifier_list.type == "allow-list"
        for verb in handler.allowed_verbs
    }


def _list_interactions(context: _ActionContext) -> list[str]:
    """Return the attack and use commands that can affect the outcome, whether or not they are allowed."""
    mission = context.mission
    if (
        list_rule_items(mission)
        or mission.agent.start.inventory
        or mission.find(RewardForDamagingEntity)
        or context.analysis.has_mobs
        or mission.find(HumanLevelCommands)
        or context.listed_verbs.intersection(INTERACTION_VERBS)
    ):
        return [f"{verb} 1" for verb in INTERACTION_VERBS]
    return ["use 1"] if context.analysis.has_doors else []


def _filter_by_opcode(parser: CommandParser, texts: Iterable[str], *expected_opcodes: int) -> list[str]:
    """Return those of `texts` that the mission allows, and that parse to one of `expected_opcodes`."""
    return [
        text
        for text in texts
        if (command := parser.parse_command(text)) and command.opcode in expected_opcodes
    ]


def _set_controls(control_verbs: list[str], held_commands: CommandSequence) -> CommandSequence:
    """Return one command per control: its command in `held_commands`, or else one that releases it."""
    commands_by_verb = {text.split()[0]: text for text in held_commands}
    return tuple(commands_by_verb.get(verb, f"{verb} 0") for verb in control_verbs)


def _list_discrete_moves(parser: CommandParser, is_jump: bool) -> list[str]:
    """Return the four compass moves if all are allowed, and otherwise every move that is allowed."""
    if is_jump:
        compass_moves = [f"jump{direction} 1" for direction in COMPASS_DIRECTIONS]
        relative_moves = ["jumpmove 1", "jumpmove -1", "jumpstrafe 1", "jumpstrafe -1", "jump 1"]
    else:
        compass_moves = [f"move{direction} 1" for direction in COMPASS_DIRECTIONS]
        relative_moves = ["move 1", "move -1", "strafe 1", "strafe -1"]
    allowed_moves = _filter_by_opcode(
        parser, compass_moves + relative_moves, opcodes.OP_MOVE_COMPASS, opcodes.OP_MOVE_RELATIVE
    )
    return compass_moves if set(compass_moves) <= set(allowed_moves) else allowed_moves


def _list_camera_commands(parser: CommandParser, needs_pitch: bool) -> list[str]:
    """Return the one-shot camera rotations, in the first of four command families that the mission allows."""
    rotations = [(0, CAMERA_STEP), (0, -CAMERA_STEP)]  # (pitch, yaw)
    if needs_pitch:
        rotations += [(CAMERA_STEP, 0), (-CAMERA_STEP, 0)]
    mouse_moves = [
        (yaw * MOUSE_UNITS_PER_DEGREE, -pitch * MOUSE_UNITS_PER_DEGREE) for pitch, yaw in rotations
    ]
    families = (
        [f"camera {pitch} {yaw}" for pitch, yaw in rotations],
        [f"moveMouse {x} {y}" for x, y in mouse_moves],
        ["turn 1", "turn -1"],
        [f"setYaw {yaw}" for yaw in range(0, 360, 90)],
    )
    for texts in families:
        command = parser.parse_command(texts[0])
        if command and command.opcode != opcodes.OP_SET_CONTROL:
            return texts
    return []


def _iter_inventory_actions(mission: Mission) -> Iterator[CommandSequence]:
    """Yield the useful hotbar, discard, place and craft actions, whether or not they are allowed."""
    inventory = mission.agent.start.inventory or ()
    hotbar_keys = sorted({item.slot + 1 for item in inventory if item.slot < HOTBAR_SLOT_COUNT})
    if hotbar_keys != [1]:  # the first slot is selected at the start
        for key in hotbar_keys:
            yield f"hotbar.{key} 1", f"hotbar.{key} 0"
    if mission.find(RewardForDiscardingItem):
        yield ("discardCurrentItem",)
    for name in dict.fromkeys(["dirt", *(item.type for item in inventory)]):
        if get_item_code(name) < BLOCK_STATE_COUNT:
            yield (f"place {name}",)
    for name in _iter_craftable_items(list_rule_items(mission)):
        yield (f"craft {name}",)


def _iter_craftable_items(goal_items: list[str]) -> Iterator[str]:
    """Yield those of `goal_items` and of their transitive ingredients that have a recipe, breadth first."""
    queue = list(goal_items)
    for name in queue:  # grows during the iteration
        recipe_table = get_recipe_table()
        recipes = recipe_table[recipe_table["code"] >> 4 == get_item_code(name) >> 4]
        if len(recipes):
            yield name
            ingredients = (ITEM_NAMES[code >> 4] for code in recipes["inputs"]["code"].flat if code)
            queue += [ingredient for ingredient in dict.fromkeys(ingredients) if ingredient not in queue]
