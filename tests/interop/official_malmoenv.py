"""Plays with the official malmoenv client, in its own environment, and prints its results as JSON.

Usage: official_malmoenv.py PORT MISSION.xml EPISODE...   where an episode is its commands, joined by commas
"""

import hashlib
import json
import sys
from pathlib import Path

import malmoenv


def compute_digest(frame):
    return hashlib.sha256(frame.tobytes()).hexdigest()


def main(port, mission_path, *episodes):
    env = malmoenv.make()
    action_space = malmoenv.core.StringActionSpace()
    env.init(
        Path(mission_path).read_text(),
        int(port),
        server="127.0.0.1",
        exp_uid="exp",
        action_space=action_space,
    )
    episode_steps = []
    for commands in episodes:
        steps = [{"frame": compute_digest(env.reset())}]
        for command in filter(None, commands.split(",")):
            frame, reward, done, info = env.step(command)
            steps.append({"frame": compute_digest(frame), "reward": reward, "done": done, "info": info})
        episode_steps.append(steps)
    env.close()
    print(json.dumps(episode_steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
