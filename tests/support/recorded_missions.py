"""Small missions with known endings, and helpers that record them as a script or as a task."""

from contextlib import closing

import numpy as np
from support.missions import create_drawing, create_mission_xml, draw_cuboid

from blockstep.bridge.envs import open_envs
from blockstep.bridge.recorder import Recorder
from blockstep.recordings.finding import find_recordings
from blockstep.tasks.registry import find_task

TIME_LIMIT_MS = 1000
TICK_REWARD = '<RewardForTimeTaken initialReward="0" delta="1" density="PER_TICK" dimension="2"/>'
# Records each mission file in the working directory while walking south.
WALK_SCRIPT = """
import pathlib, time
import MalmoPython

for path in pathlib.Path().glob("*.xml"):
    host, record = MalmoPython.AgentHost(), MalmoPython.MissionRecordSpec(path.stem + ".tgz")
    record.recordCommands(), record.recordRewards(), record.recordObservations()
    mission = MalmoPython.MissionSpec(path.read_text(encoding="utf-8"), True)
    mission.forceWorldReset()
    host.startMission(mission, record)
    while not host.getWorldState().has_mission_begun:
        time.sleep(0.05)
    time.sleep(0.1)
    while host.getWorldState().is_mission_running:
        host.sendCommand("movesouth 1")
        time.sleep(0.1)
"""


def create_mission(z, reward=None, block="lapis_block", handlers=""):
    """Return a mission that ends on `block`, `z` cells south of the start. Its reward is on dimension 1."""
    handlers += f"""<ObservationFromFullStats/><DiscreteMovementCommands/>
        <AgentQuitFromTouchingBlockType><Block type="{block}"/></AgentQuitFromTouchingBlockType>"""
    if reward is not None:
        handlers += f"""<RewardForTouchingBlockType dimension="1">
            <Block type="{block}" reward="{reward}" behaviour="onceOnly"/></RewardForTouchingBlockType>"""
    server = f"""{create_drawing(draw_cuboid(block, 0, 3, z, 0, 3, z))}
        <ServerQuitFromTimeUp timeLimitMs="{TIME_LIMIT_MS}"/><ServerQuitWhenAnyAgentFinishes/>"""
    return create_mission_xml(server, '<Placement x="0.5" y="4" z="0.5"/>', handlers)


def record_walk(mission_path, xml, max_steps=100, client="embedded", **recorder_options):
    """Walk south as a task. Return the archive's path, the total reward and the last `info["success"]`."""
    mission_path.write_text(xml, encoding="utf-8")
    task = find_task(str(mission_path))
    output_directory = mission_path.with_suffix("")
    actions = np.array([task.actions.index(("movesouth 1",))])
    total_reward = 0
    envs = Recorder(open_envs(task, [client], 1), output_directory, episodes=1, **recorder_options)
    with closing(envs):
        envs.reset(seed=0)
        for _ in range(max_steps):
            _, rewards, terminated, truncated, info = envs.step(actions)
            total_reward += rewards[0]
            if terminated[0] or truncated[0]:
                break
    (archive_path,) = find_recordings(output_directory)
    return archive_path, total_reward, bool(info["success"][0])
