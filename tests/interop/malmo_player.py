"""Play a mission with Malmo's official binding, and print its results. This runs on Python 3.5.

Usage: malmo_player.py MISSION.xml EPISODES.json, which lists each episode's experiment, commands and archive.
"""

import json
import sys
import time
from pathlib import Path

from malmo import MalmoPython

TICKS_PER_STEP = 15


class Episode:
    def __init__(self, host):
        self.host = host
        self.results = {"reward": 0, "observations": [], "errors": [], "frame": None}

    def wait_for_ticks(self, tick_count):
        """Poll the binding until `tick_count` more observations have arrived, or the mission has ended."""
        expected_count, deadline = len(self.results["observations"]) + tick_count, time.time() + 120
        while len(self.results["observations"]) < expected_count:
            assert time.time() < deadline, self.results["errors"]
            time.sleep(0.002)
            state = self.host.getWorldState()
            self.record_state(state)
            if state.has_mission_begun and not state.is_mission_running:
                return

    def record_state(self, state):
        self.results["observations"] += [json.loads(observation.text) for observation in state.observations]
        self.results["reward"] += sum(
            reward.getValue() for reward in state.rewards if reward.hasValueOnDimension(0)
        )
        self.results["errors"] += [error.text for error in state.errors]
        for frame in state.video_frames:
            pose = [frame.xPos, frame.yPos, frame.zPos, frame.yaw, frame.pitch]
            self.results["frame"] = {"pose": pose, "pixels": list(frame.pixels)}


def start_mission(host, mission, episode_spec):
    pool = MalmoPython.ClientPool()
    pool.add(MalmoPython.ClientInfo("127.0.0.1", 10000))
    record = MalmoPython.MissionRecordSpec(episode_spec["archive"])
    record.recordCommands()
    record.recordRewards()
    record.recordObservations()
    deadline = time.time() + 10
    while True:
        try:
            return host.startMission(mission, pool, record, 0, episode_spec["experiment"])
        except RuntimeError:
            if time.time() > deadline:
                raise
            time.sleep(0.01)


def main(mission_file, episodes_file):
    host = MalmoPython.AgentHost()
    host.setObservationsPolicy(MalmoPython.ObservationsPolicy.KEEP_ALL_OBSERVATIONS)
    host.setRewardsPolicy(MalmoPython.RewardsPolicy.KEEP_ALL_REWARDS)
    mission = MalmoPython.MissionSpec(Path(mission_file).read_text(), True)
    results = []
    for episode_spec in json.loads(Path(episodes_file).read_text()):
        start_mission(host, mission, episode_spec)
        episode = Episode(host)
        for command in episode_spec["commands"]:
            episode.wait_for_ticks(TICKS_PER_STEP)
            host.sendCommand(command)
        episode.wait_for_ticks(100 * TICKS_PER_STEP)
        results.append(episode.results)
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
