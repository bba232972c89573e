"""The test behind `blockstep doctor --client`: short missions whose results are known in advance."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from blockstep.bridge.clients import create_client
from blockstep.launch.clients.diagnostics.system_checks import CheckResult
from blockstep.mission_xml.reader import parse_mission
from blockstep.tasks.client import Client, ClientError, ClientStep

EPISODE_COUNT = 2  # the second episode reuses the world
FRAME_SHAPE = (48, 64, 3)
CHANNEL_COLOURS = ("red", "green", "blue")
MIN_COLOUR_RATIO = 1.2  # between the strongest and the weakest channel of a wall
MISSION_TEMPLATE = """<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>blockstep doctor</Summary></About>
  <ServerSection>
    <ServerInitialConditions>{conditions}</ServerInitialConditions>
    <ServerHandlers>{world}<ServerQuitWhenAnyAgentFinishes/></ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Doctor</Name>
    <AgentStart>{start}</AgentStart>
    <AgentHandlers>
      <ObservationFromFullStats/>
      <VideoProducer><Width>64</Width><Height>48</Height></VideoProducer>
      {handlers}
    </AgentHandlers>
  </AgentSection>
</Mission>"""

NOON_CONDITIONS = """<Time><StartTime>6000</StartTime><AllowPassageOfTime>false</AllowPassageOfTime></Time>
      <Weather>clear</Weather>"""
# A corridor that runs south. The wall ahead is green, the west one blue and the east one red.
CORRIDOR_MISSION = MISSION_TEMPLATE.format(
    conditions=NOON_CONDITIONS,
    world="""<FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="-1" y1="3" z1="-1" x2="1" y2="6" z2="5" type="emerald_block"/>
        <DrawCuboid x1="-1" y1="4" z1="0" x2="-1" y2="6" z2="4" type="lapis_block"/>
        <DrawCuboid x1="1" y1="4" z1="0" x2="1" y2="6" z2="4" type="redstone_block"/>
        <DrawCuboid x1="0" y1="4" z1="0" x2="0" y2="6" z2="4" type="air"/>
        <DrawBlock x="0" y="3" z="0" type="stone"/>
        <DrawBlock x="0" y="3" z="1" type="gold_block"/>
        <DrawBlock x="0" y="3" z="2" type="sandstone"/>
        <DrawBlock x="0" y="3" z="3" type="iron_block"/>
        <DrawBlock x="0" y="3" z="4" type="diamond_block"/>
      </DrawingDecorator>""",
    start='<Placement x="0.5" y="4" z="0.5" yaw="0"/>',
    handlers="""<DiscreteMovementCommands/>
      <ObservationFromGrid>
        <Grid name="floor"><min x="0" y="-1" z="0"/><max x="0" y="-1" z="0"/></Grid>
      </ObservationFromGrid>
      <RewardForSendingCommand reward="-1"/>
      <RewardForTouchingBlockType>
        <Block type="gold_block" reward="10" behaviour="oncePerBlock"/>
        <Block type="iron_block" reward="20" behaviour="oncePerBlock"/>
      </RewardForTouchingBlockType>
      <RewardForMissionEnd><Reward description="goal" reward="100"/></RewardForMissionEnd>
      <AgentQuitFromTouchingBlockType>
        <Block type="diamond_block" description="goal"/>
      </AgentQuitFromTouchingBlockType>""",
)
TURN_DEGREES_PER_TICK = 1
TURN_STEP_COUNT = 12
TURN_TOLERANCE = 0.3  # degrees per tick; Malmo turns by the wall clock, and its statistics lag
TURNING_MISSION = MISSION_TEMPLATE.format(
    conditions=NOON_CONDITIONS,
    world='<FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>',
    start='<Placement x="0.5" y="4" z="0.5" yaw="0"/>',
    handlers=f'<ContinuousMovementCommands turnSpeedDegs="{20 * TURN_DEGREES_PER_TICK}"/>',
)
PICKUP_REWARD = 30
PICKUP_STEP_COUNT = 5  # the apple is reached before the last step
PICKUP_MISSION = MISSION_TEMPLATE.format(
    conditions=NOON_CONDITIONS,
    world="""<FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>
      <DrawingDecorator><DrawItem x="0" y="4" z="3" type="apple"/></DrawingDecorator>""",
    start='<Placement x="0.5" y="4" z="0.5" yaw="0"/>',
    handlers=f"""<DiscreteMovementCommands/>
      <ObservationFromFullInventory flat="false"/>
      <ObservationFromNearbyEntities>
        <Range name="entities" xrange="8" yrange="2" zrange="8"/>
      </ObservationFromNearbyEntities>
      <RewardForCollectingItem><Item type="apple" reward="{PICKUP_REWARD}"/></RewardForCollectingItem>""",
)
# MineRL 1.0 builds no arena, so its test only turns the camera.
CAMERA_MISSION = MISSION_TEMPLATE.format(
    conditions="<AllowSpawning>true</AllowSpawning>",
    world="<DefaultWorldGenerator/>",
    start="",
    handlers="<HumanLevelCommands/><CameraCommands/>",
)
CAMERA_TURNS = (30, 45, -60, 0, 15, -30)  # degrees


@dataclass(frozen=True, slots=True)
class CorridorStep:
    """A command in the corridor mission, and the state that is expected after it."""

    command: str
    reward: float
    z: float
    floor: str
    yaw: float = 0
    wall_colour: str = "green"


INITIAL_STEP = CorridorStep("reset", 0, 0.5, "stone")
CORRIDOR_STEPS = (
    CorridorStep("movesouth 1", 9, 1.5, "gold_block"),
    CorridorStep("movesouth 1", -1, 2.5, "sandstone"),
    CorridorStep("movenorth 1", -1, 1.5, "gold_block"),  # each block gives its reward once
    CorridorStep("turn 1", -1, 1.5, "gold_block", yaw=90, wall_colour="blue"),
    CorridorStep("turn -1", -1, 1.5, "gold_block"),
    CorridorStep("movesouth 1", -1, 2.5, "sandstone"),
    CorridorStep("movewest 1", -1, 2.5, "sandstone"),  # into the wall
    CorridorStep("turn -1", -1, 2.5, "sandstone", yaw=270, wall_colour="red"),
    CorridorStep("turn 1", -1, 2.5, "sandstone"),
    CorridorStep("movesouth 1", 19, 3.5, "iron_block"),
    CorridorStep("movesouth 1", 99, 4.5, "diamond_block"),
)
SUCCESS_MESSAGES = {
    "lock-step": "Each observation arrived in the correct step.",
    "frames": "Each frame arrived in the correct step.",
    "rewards": "Each reward arrived once, in the correct step.",
    "ending": "Each episode ended on its last step.",
    "turning": "The player turned by the requested angle.",
    "pick-up": "A dropped item was observed by name, picked up and rewarded once.",
}


class Comparison(NamedTuple):
    """An observed value and the expected one. `check_name` is a key of SUCCESS_MESSAGES."""

    check_name: str
    description: str
    actual: object
    expected: object


def check_client(url: str) -> list[CheckResult]:
    """Run the test missions on the client at `url`, and return one result per check."""
    try:
        client = create_client(url)
    except ClientError as error:
        return [CheckResult("client", "failed", str(error))]
    with closing(client):
        version = getattr(client, "version", None)
        version_text = f" (version {version})" if version else ""
        connection_result = CheckResult("client", "ok", f"{url} responds{version_text}.")
        if version != "1.0":
            comparisons = chain(_check_corridor(client), _check_turning(client), _check_pickup(client))
            return [connection_result, *_evaluate_comparisons(comparisons, list(SUCCESS_MESSAGES))]
        camera_results = _evaluate_comparisons(_check_camera(client), ["turning", "lock-step"])
        skipped_results = [
            CheckResult(name, "note", "Not checked: MineRL 1.0 builds no arena.")
            for name in ("rewards", "pick-up")
        ]
        return [connection_result, *camera_results, *skipped_results]


def _evaluate_comparisons(comparisons: Iterator[Comparison], check_names: Sequence[str]) -> list[CheckResult]:
    """Return one result per name in `check_names`. A failed check reports its first mismatch."""
    failures: dict[str, CheckResult] = {}
    try:
        for name, description, actual, expected in comparisons:
            if actual != expected and name not in failures:
                failures[name] = CheckResult(
                    name, "failed", f"{description} was {actual}, expected {expected}."
                )
    except ClientError as error:
        return [*failures.values(), CheckResult("mission", "failed", str(error))]
    return [failures.get(name, CheckResult(name, "ok", SUCCESS_MESSAGES[name])) for name in check_names]


def _check_corridor(client: Client) -> Iterator[Comparison]:
    mission = parse_mission(CORRIDOR_MISSION)
    for episode in range(1, EPISODE_COUNT + 1):
        for index, expected in enumerate((INITIAL_STEP, *CORRIDOR_STEPS)):
            step = client.step([expected.command]) if index else client.start(mission, episode)
            prefix = f"Episode {episode}, step {index} ({expected.command}):"
            reward = round(step.rewards.get(0, 0), 3) + 0.0  # adding 0.0 normalises 0 and -0.0
            yield Comparison("rewards", f"{prefix} the reward", reward, float(expected.reward))
            ending = (step.ending.description or step.ending.status) if step.ending else "none"
            expected_ending = "goal" if index == len(CORRIDOR_STEPS) else "none"
            yield Comparison("ending", f"{prefix} the ending", ending, expected_ending)
            if step.ending:  # the game sends no observation for an episode's last move
                break
            z = round(step.observation.get("ZPos", math.nan), 2)
            yield Comparison("lock-step", f"{prefix} ZPos", z, expected.z)
            yield Comparison("lock-step", f"{prefix} the yaw", _get_yaw(step), expected.yaw)
            yield Comparison(
                "lock-step", f"{prefix} the floor", step.observation.get("floor"), [expected.floor]
            )
            colour = _get_centre_colour(step)
            yield Comparison("frames", f"{prefix} the frame's centre", colour, expected.wall_colour)


def _check_turning(client: Client) -> Iterator[Comparison]:
    client.start(parse_mission(TURNING_MISSION), 1)
    first_step = client.step(["turn 1"])
    *_, last_step = (client.step([]) for _ in range(TURN_STEP_COUNT))
    tick_count = last_step.observation.get("TotalTime", 0) - first_step.observation.get("TotalTime", 0)
    rate = (_get_yaw(last_step) - _get_yaw(first_step)) % 360 / max(tick_count, 1)
    is_close = abs(rate - TURN_DEGREES_PER_TICK) <= TURN_TOLERANCE
    actual = TURN_DEGREES_PER_TICK if is_close else round(rate, 2)
    yield Comparison("turning", "The rate of `turn 1` in degrees per tick", actual, TURN_DEGREES_PER_TICK)


def _check_pickup(client: Client) -> Iterator[Comparison]:
    entities = client.start(parse_mission(PICKUP_MISSION), 1).observation.get("entities", ())
    item_names = [entity["name"] for entity in entities if "quantity" in entity]
    yield Comparison("pick-up", "The list of dropped items", item_names, ["apple"])
    steps = [client.step(["movesouth 1"]) for _ in range(PICKUP_STEP_COUNT)]
    stacks = [(stack["type"], stack["quantity"]) for stack in steps[-1].observation.get("inventory", ())]
    yield Comparison("pick-up", "The inventory after walking over the apple", stacks, [("apple", 1)])
    total_reward = sum(step.rewards.get(0, 0.0) for step in steps)
    yield Comparison("pick-up", "The reward for the apple", total_reward, float(PICKUP_REWARD))


def _check_camera(client: Client) -> Iterator[Comparison]:
    yaw = _get_yaw(client.start(parse_mission(CAMERA_MISSION), 1))
    for index, expected_turn in enumerate(CAMERA_TURNS, 1):
        command = f"camera 0 {expected_turn}"
        previous_yaw, yaw = yaw, _get_yaw(client.step([command]))
        actual_turn = _round_turn(yaw - previous_yaw)
        yield Comparison("lock-step", f"Step {index} ({command}): the turn", actual_turn, expected_turn)
    client.step(["camera 0 90"])
    actual_turn = _round_turn(_get_yaw(client.step([])) - yaw)  # one step later, so that lag has no effect
    yield Comparison("turning", "After `camera 0 90`, the turn in degrees", actual_turn, 90)


def _round_turn(degrees: float) -> float:
    """Wrap `degrees` to [-180, 180] and round it to a multiple of 5, as mouse turns are inexact."""
    return round((degrees + 180) % 360 / 5, 0) * 5 - 180


def _get_yaw(step: ClientStep) -> float:
    return round(float(step.observation.get("Yaw", math.nan)), 1) % 360


def _get_centre_colour(step: ClientStep) -> str:
    """Return the dominant colour of the frame's central 4x4 pixels."""
    if step.frame is None or step.frame.shape != FRAME_SHAPE:
        return "missing"
    row, column = FRAME_SHAPE[0] // 2, FRAME_SHAPE[1] // 2
    rgb = step.frame[row - 2 : row + 2, column - 2 : column + 2].mean(axis=(0, 1))
    return CHANNEL_COLOURS[rgb.argmax()] if rgb.max() > MIN_COLOUR_RATIO * rgb.min() else "grey"
