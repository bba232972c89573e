"""Plays with the official MineRL client, in its own environment, and prints its results as JSON.

Usage: official_minerl.py PORT ENV SEED EPISODES MAX_STEPS [FRAMES.npy]
"""

import json
import random
import sys
import time

import gym
import numpy as np
from minerl.env.malmo import InstanceManager


def select_action(env, observation, step, rng):
    """Move towards the compass target if there is one, and otherwise walk and attack."""
    action = env.action_space.noop()
    if step == 0:  # a no-op, to match the idle first tick of blockstep's drivers
        return action
    if "compass" in observation:
        action.update(forward=1, jump=1, attack=1, camera=[0, 0.03 * float(observation["compass"]["angle"])])
    else:
        yaw_delta = rng.uniform(-90, 90) if step % 60 == 0 else 0
        action.update(forward=1, attack=1, jump=int(step % 60 > 50), camera=[0, yaw_delta])
    return action


def play_episode(env, seed, max_steps, frames):
    env.seed(seed)
    observation, rng = env.reset(), random.Random(seed)
    rewards, done, selection_seconds = [], False, 0.0
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    while not done and len(rewards) < max_steps:
        if len(rewards) < 50:
            frames.append(observation["pov"])
        selection_start = time.process_time()
        action = select_action(env, observation, len(rewards), rng)
        selection_seconds += time.process_time() - selection_start
        observation, reward, done, info = env.step(action)
        if "error" in info:  # after a disconnection, MineRL returns a random observation
            sys.exit(info["error"])
        rewards.append(reward)
    return {
        "rewards": rewards,
        "done": bool(done),
        "seconds": time.perf_counter() - start_time,
        "step_cpu_seconds": time.process_time() - start_cpu_time - selection_seconds,
    }


def main(port, env_id, seed, episode_count, max_steps, frames_file=None):
    InstanceManager.managed = False
    InstanceManager.DEFAULT_IP = "127.0.0.1"
    InstanceManager.add_existing_instance(int(port))
    env, frames = gym.make(env_id), []
    print(
        json.dumps(
            [
                play_episode(env, int(seed) + index, int(max_steps), frames)
                for index in range(int(episode_count))
            ]
        )
    )
    env.close()
    if frames_file:
        np.save(frames_file, frames)


if __name__ == "__main__":
    main(*sys.argv[1:])
