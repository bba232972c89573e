"""Warnings about missions that behave the same on the engine and on clients, but probably not as intended."""

from collections.abc import Iterator, Sequence

from blockstep.mission_xml.diagnostics.contents import MissionContents
from blockstep.mission_xml.diagnostics.fidelity import Diagnostic, Finding
from blockstep.mission_xml.dialects import MALMO_MOD_DIALECTS
from blockstep.mission_xml.elements.decorators import ClassroomDecorator, MazeDecorator
from blockstep.mission_xml.elements.rewards import RewardHandler
from blockstep.mission_xml.reader import DialectConstraint
from blockstep.mission_xml.syntax.document import Node, get_local_name

OFF_CENTRE_START = Diagnostic(
    "warning",
    "A discrete move that ends more than 0.01 from the centre of a block is undone, so an agent that starts "
    "off centre cannot move, on the engine or on a client. Make x and z end in .5.",
    clients=MALMO_MOD_DIALECTS,
)
NEGATIVE_YAW = Diagnostic(
    "warning",
    "Discrete `move`, `strafe` and `turn` round a yaw below -45 towards 0, so they act as if the agent faced "
    "90 degrees further right, on the engine and on clients. Use a yaw from 0 to 360, also with `setYaw`.",
    clients=MALMO_MOD_DIALECTS,
)
NO_REWARD = Diagnostic(
    "warning",
    "The mission has no reward handler, so every reward is 0 and `train` has nothing to learn from. "
    "Add one, such as RewardForReachingPosition, unless a script computes the reward.",
)
MASTER_ONLY = Diagnostic(
    "warning",
    "Malmo's master branch has this, but the 0.37.0 release rejects it. Build master, or remove it.",
    clients=frozenset({"malmo"}),
)

_CENTRE_TOLERANCE = 0.01  # blocks, summed over x and z
_YAW_VERBS = ("move", "jumpmove", "strafe", "jumpstrafe", "turn")
_STEP_VERBS = (
    *_YAW_VERBS[:-1],
    *(f"{verb}{direction}" for verb in ("move", "jump") for direction in ("north", "south", "east", "west")),
)
_ADDED_IN_0_37_RELEASE = ("BiomeGenerator", "ObservationFromCompass")


def find_pitfalls(contents: MissionContents) -> Iterator[Finding]:
    """Yield a warning for a missing reward handler, an off-centre start and a negative start yaw."""
    mission = contents.mission
    if not mission.find(RewardHandler):
        yield mission.agent, NO_REWARD
    if not (start := mission.agent.start.placement):
        return
    is_start_replaced = mission.find(MazeDecorator) or mission.find(ClassroomDecorator)
    is_off_centre = abs(start.x % 1 - 0.5) + abs(start.z % 1 - 0.5) > _CENTRE_TOLERANCE
    if is_off_centre and not is_start_replaced and any(map(contents.is_discrete, _STEP_VERBS)):
        fix = f'Write x="{start.x // 1 + 0.5}" z="{start.z // 1 + 0.5}".'
        yield start, OFF_CENTRE_START.with_detail(f"x={start.x:g}, z={start.z:g}", fix)
    quarter_turns = (start.yaw + 45) / 90
    if int(quarter_turns) != quarter_turns // 1 and any(map(contents.is_discrete, _YAW_VERBS)):
        yield start, NEGATIVE_YAW.with_detail(f"yaw={start.yaw:g}", f'Write yaw="{start.yaw % 360:g}".')


def find_master_only(constraints: Sequence[DialectConstraint]) -> Iterator[tuple[Node, Diagnostic]]:
    """Yield the first use of each element or attribute that Malmo added after its last release."""
    reported = set()
    for dialects, node, subject in constraints:
        tag = get_local_name(node)
        attribute = subject.partition("=")[0] if "=" in subject else ""
        is_master_only = (
            "malmo" in dialects and "malmo-0.36" not in dialects and tag not in _ADDED_IN_0_37_RELEASE
        )
        if is_master_only and (tag, attribute) not in reported:
            reported.add((tag, attribute))
            yield node, MASTER_ONLY.with_detail(attribute)
