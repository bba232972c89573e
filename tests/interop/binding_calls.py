"""Make the same calls to the installed MalmoPython, and print the results. This runs on Python 3.5.

Usage: binding_calls.py specs|missions DIRECTORY, where DIRECTORY receives the archives.
"""

import hashlib
import json
import re
import sys
import time
from pathlib import Path

from malmo import MalmoPython as Malmo

ORCHARD = (Path(__file__).resolve().parents[1] / "orchard.xml").read_text()
COMMANDS_TO_GOAL = ["movewest 1", "moveeast 1", "moveeast 1", "movesouth 1", "movesouth 1", "movesouth 1"]
TICKS_PER_STEP = 30
EDITS = [
    ("setSummary", "Fish & <chips>"),
    ("setWorldSeed", "12"),
    ("forceWorldReset",),
    ("setTimeOfDay", 6000, False),
    ("drawBlock", 1, 2, -3, "lava"),
    ("drawCuboid", 1, 2, 3, 4, 5, 6, "stone"),
    ("drawItem", 1, 2, 3, "apple"),
    ("drawSphere", 1, 20, 3, 4, "glass"),
    ("drawLine", 1, 2, 3, 4, 5, 6, "dirt"),
    ("startAt", 0.5, 4, 0.1),
    ("startAtWithPitchAndYaw", 1.5, 4, 2.5, 30, -90),
    ("endAt", 1, 2, 3.5, 0.25),
    ("endAt", 4, 5, 6, 1),
    ("setModeToCreative",),
    ("setModeToSpectator",),
    ("setViewpoint", 1),
    ("requestVideo", 64, 48),
    ("setViewpoint", 2),
    ("requestVideoWithDepth", 32, 16),
    ("rewardForReachingPosition", 1, 2, 3, -10.5, 1.5),
    ("observeRecentCommands",),
    ("observeHotBar",),
    ("observeFullInventory",),
    ("observeGrid", -1, 0, -1, 1, 2, 1, "near"),
    ("observeGrid", -2, 0, -2, 2, 2, 2, "far"),
    ("observeDistance", 1, 2, 3, "Goal"),
    ("observeChat",),
    ("allowAllInventoryCommands",),
    ("allowAllChatCommands",),
    ("allowAllAbsoluteMovementCommands",),
    ("allowAllDiscreteMovementCommands",),
    ("removeAllCommandHandlers",),
    ("allowContinuousMovementCommand", "move"),
    ("allowContinuousMovementCommand", "move"),
    ("allowContinuousMovementCommand", "jump"),
    ("allowAllContinuousMovementCommands",),
    ("allowDiscreteMovementCommand", "look"),
    ("allowAbsoluteMovementCommand", "tp"),
    ("allowInventoryCommand", "hotbar.2"),
    ("createDefaultTerrain",),
    ("setWorldSeed", "34"),
]
COMMAND_LINES = [
    *("", "word", "--test", "--te", "-h", "--n 5", "--n=-5", "--n -5", "--alpha 1e-3", "-r out", "-vrout"),
    *("--foo", "-x", "--rec", "--n", "--n x", "--n 1.5", "--n 1 --n 2", "--test=1", "-- --foo", "-r --test"),
    *("--n 1_0", "--n 2147483648", "--recording_dir="),
]


def try_call(call, *arguments):
    try:
        result = call(*arguments)
    except Malmo.MissionException as error:
        return str(error.details.errorCode)
    except RuntimeError:
        return "RuntimeError"
    return list(result) if isinstance(result, Malmo.StringVector) else result


def query_spec(spec):
    names = ("isVideoRequested", "getVideoWidth", "getVideoHeight", "getVideoChannels")
    handlers = list(spec.getListOfCommandHandlers(0))
    return {
        "summary": spec.getSummary(),
        "agents": spec.getNumberOfAgents(),
        "video": [try_call(getattr(spec, name), role) for name in names for role in (0, 1)],
        "verbs": [[name, try_call(spec.getAllowedCommands, 0, name)] for name in [*handlers, "Chat"]],
    }


def iter_edit_results(spec):
    for name, *arguments in [("getSummary",), *EDITS]:
        result = try_call(getattr(spec, name), *arguments)
        yield {"after": name, "result": result, "xml": spec.getAsXML(False), "queries": query_spec(spec)}


def parse_command_line(line):
    host = Malmo.AgentHost()
    host.addOptionalStringArgument(
        "recording_dir,r", "Where the recordings of all of the missions should go", ""
    )
    host.addOptionalFlag("record_video,v", "Record video")
    host.addOptionalIntArgument("n", "A count", 3)
    host.addOptionalFloatArgument("alpha", "A rate", 0.5)
    if try_call(host.parse, ["script.py", *line.split()]):
        return [line, "rejected"]
    getters = host.receivedArgument, host.getIntArgument, host.getFloatArgument, host.getStringArgument
    names = "help", "test", "recording_dir", "record_video", "v", "n", "alpha", "other"
    usage = [usage_line.rstrip() for usage_line in host.getUsage().splitlines()[1:]]
    return [line, usage, [try_call(getter, name) for getter in getters for name in names]]


def describe_api():
    """Return each public name, with an enumeration's values or a class's members."""
    api = {}
    for name in (name for name in dir(Malmo) if not name.startswith("_")):
        value = getattr(Malmo, name)
        if hasattr(value, "names"):
            api[name] = sorted(key + "=" + str(int(member)) for key, member in value.names.items())
        elif not name.endswith("Vector"):
            members = [*dir(value), *getattr(value, "__annotations__", ())]
            members += vars(value()) if name.startswith("Client") else ()
            api[name] = [member for member in members if not member.startswith("_")]
    return api


def run_spec_calls(directory):
    pool, record, parameters = Malmo.ClientPool(), Malmo.MissionRecordSpec(), Malmo.ParameterSet('{"x": 1}')
    representations = [str(pool), str(record), str(Malmo.ClientInfo()), str(Malmo.AgentHost())]
    pool.add(Malmo.ClientInfo("127.0.0.1"))
    pool.add(Malmo.ClientInfo("127.0.0.1", 10001, 10101))
    record.setDestination(str(directory / "record.tgz"))
    record.recordRewards()
    record.recordCommands()
    record.recordMP4(20, 400000)
    record.recordBitmaps(Malmo.FrameType.DEPTH_MAP)
    parameters.setInt("a.b", 2)
    parameters.setBool("c", True)
    parameters.setDouble("d", 0.5)
    representations += [str(pool), str(record).replace(str(directory), ""), parameters.toJson()]
    deny_list = '<HumanLevelCommands/><ContinuousMovementCommands><ModifierList type="deny-list">'
    deny_list += (
        "<command>use</command></ModifierList></ContinuousMovementCommands><DiscreteMovementCommands/>"
    )
    sources = [ORCHARD, ORCHARD.replace("<DiscreteMovementCommands/>", deny_list)]
    return {
        "api": describe_api(),
        "edits": [
            *iter_edit_results(Malmo.MissionSpec()),
            *(step for xml in sources for step in iter_edit_results(Malmo.MissionSpec(xml, True))),
        ],
        "arguments": [parse_command_line(line) for line in COMMAND_LINES],
        "values": [
            representations,
            [
                try_call(getter, key)
                for getter in (parameters.get, parameters.getInt)
                for key in ("x", "a.b", "c", "?")
            ],
            Malmo.ClientInfo("").control_port,
            try_call(Malmo.MissionSpec().getAllowedCommands, 3, "Chat"),
            try_call(Malmo.MissionSpec, "<Mission", True),
            try_call(Malmo.MissionSpec, "<Mission/>", True),
            try_call(Malmo.MissionRecordSpec, str(directory / "missing" / "archive.tgz")),
        ],
    }


def wait_for_effect(host):
    """Return the world state once the last command has taken effect and the frames show it."""
    deadline = time.time() + 120
    while time.time() < deadline:
        state = host.peekWorldState()
        counts = state.number_of_observations_since_last_state, state.number_of_video_frames_since_last_state
        if min(counts) >= TICKS_PER_STEP or (state.has_mission_begun and not state.is_mission_running):
            return host.getWorldState()
        time.sleep(0.002)
    raise TimeoutError


def summarise_state(state):
    """Summarise `state`, without the counts that depend on timing."""
    observation = json.loads(state.observations[-1].text)
    frames = {frame.frametype: frame for frame in state.video_frames}
    return {
        "phase": [state.has_mission_begun, state.is_mission_running, str(state).partition(":")[0]],
        "observation": {key: value for key, value in observation.items() if "Time" not in key},
        "buffered counts": [min(len(state.observations), 2), min(len(state.video_frames), 2)],
        "rewards": [re.sub(r"\S+ \S+,", "", str(reward), count=1) for reward in state.rewards],
        "values": [
            [try_call(reward.getValueOnDimension, dimension) for dimension in (0, 1)]
            for reward in state.rewards
        ],
        "reward count": state.number_of_rewards_since_last_state,
        "frames": [
            [
                str(frame).partition(",")[2],
                frame.xPos,
                type(frame.pixels).__name__,
                compute_digest(frame.pixels),
            ]
            for _, frame in sorted(frames.items())
        ],
        "control": [
            re.search(r"<(\w+)", message.text).group(1)
            for message in state.mission_control_messages
            if "<ping" not in message.text
        ],
        "errors": [error.text for error in state.errors],
    }


def compute_digest(content):
    return hashlib.sha256(content).hexdigest()


def play_mission(host, spec, record, seed):
    pool = Malmo.ClientPool()
    pool.add(Malmo.ClientInfo("127.0.0.1", 10000))
    for enable_log in (record.recordCommands, record.recordRewards, record.recordObservations):
        enable_log()
    spec.forceWorldReset()
    start_errors = [try_call(host.startMission, spec, pool, Malmo.MissionRecordSpec(), 1, "")]
    host.startMission(spec, pool, record, 0, "calls-seed-" + str(seed))
    states = [summarise_state(wait_for_effect(host))]
    start_errors.append(try_call(host.startMission, spec, Malmo.MissionRecordSpec()))
    for commands in (
        ["nonsense"],
        COMMANDS_TO_GOAL[:1],
        COMMANDS_TO_GOAL[1:3],
        *([command] for command in COMMANDS_TO_GOAL[3:]),
    ):
        for command in commands:  # where there are two, the rewards policy combines their rewards
            reward_count = host.peekWorldState().number_of_rewards_since_last_state
            host.sendCommand(command)
            while (
                len(commands) > 1 and host.peekWorldState().number_of_rewards_since_last_state == reward_count
            ):
                time.sleep(0.002)
        states.append(summarise_state(wait_for_effect(host)))
    host.sendCommand("move 1")
    final_state = host.getWorldState()
    return [start_errors, states, str(final_state), [error.text for error in final_state.errors], str(host)]


def run_mission_calls(directory):
    host, results = Malmo.AgentHost(), []
    host.sendCommand("move 1")
    state = host.getWorldState()
    results.append(
        [str(state), [error.text for error in state.errors], str(state.errors[0].timestamp.tzinfo)]
    )
    invalid_video_spec = Malmo.MissionSpec()
    invalid_video_spec.requestVideo(30, 20)
    results.append(try_call(host.startMission, invalid_video_spec, Malmo.MissionRecordSpec()))
    records = [Malmo.MissionRecordSpec(str(directory / (str(seed) + ".tgz"))) for seed in range(3)]

    records[0].recordMP4(20, 400000)
    results.append(play_mission(host, Malmo.MissionSpec(ORCHARD, True), records[0], 0))

    host.setRewardsPolicy(Malmo.RewardsPolicy.LATEST_REWARD_ONLY)
    depth_spec = Malmo.MissionSpec(ORCHARD, True)
    depth_spec.requestVideoWithDepth(16, 12)
    records[1].recordBitmaps(Malmo.FrameType.VIDEO)
    results.append(play_mission(host, depth_spec, records[1], 1))

    host.setRewardsPolicy(Malmo.RewardsPolicy.KEEP_ALL_REWARDS)
    host.setObservationsPolicy(Malmo.ObservationsPolicy.KEEP_ALL_OBSERVATIONS)
    host.setVideoPolicy(Malmo.VideoPolicy.KEEP_ALL_FRAMES)
    producers = "".join(
        "<" + name + "><Width>16</Width><Height>12</Height></" + name + ">"
        for name in ("DepthProducer", "LuminanceProducer")
    )
    multi_stream_spec = Malmo.MissionSpec(
        ORCHARD.replace("</AgentHandlers>", producers + "</AgentHandlers>"), True
    )
    multi_stream_spec.requestVideo(16, 12)
    records[2].recordBitmaps(Malmo.FrameType.DEPTH_MAP)
    records[2].recordMP4(Malmo.FrameType.LUMINANCE, 10, 400000, False)
    results.append(play_mission(host, multi_stream_spec, records[2], 2))

    invalid_spec = Malmo.MissionSpec(ORCHARD.replace("</AgentHandlers>", "<Nonsense/></AgentHandlers>"), True)
    results.append(try_call(host.startMission, invalid_spec, Malmo.MissionRecordSpec()))
    return results


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(exist_ok=True)
    print(
        json.dumps(
            {"specs": run_spec_calls, "missions": run_mission_calls}[sys.argv[1]](Path(sys.argv[2]).resolve())
        )
    )
