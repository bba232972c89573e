"""Runs blockstep's Mario env and the reference env, in the package's interpreter, and prints both as JSON."""

import json
import sys

import gymnasium
import numpy as np
from gym_super_mario_bros.actions import SIMPLE_MOVEMENT
from nes_py.wrappers import JoypadSpace

from blockstep.tasks import frames
from blockstep.tasks.external.mario import sample_start_sequence
from blockstep.tasks.registry import find_task


def play_blockstep_env(seed, actions):
    """Play after another episode and batched with a second env, neither of which may affect the result."""
    envs = find_task("mario").vector_env(2)
    envs.reset(seed=seed + 5)
    envs.step(np.array([6, 4]))
    envs.reset(seed=seed)
    for action in actions:
        observations, rewards, terminated, _, info = envs.step(np.array([action, 6]))
        yield (
            rewards.item(0),
            terminated.item(0),
            info["success"].item(0),
            info["score"].item(0),
            observations[0],
        )


def play_reference_env(seed, actions):
    """Play the package's own env, and compute the thesis' reward from its `info`."""
    env = JoypadSpace(gymnasium.make("SuperMarioBros-1-1-v0"), SIMPLE_MOVEMENT)
    frame, info = env.reset()
    sky_colour = frame[100, 128].copy()
    noop_count, start_actions = sample_start_sequence(seed)
    for _ in range(noop_count):
        env.step(0)
    for index, action in enumerate(start_actions + actions):
        reward, step_frames = 0, []
        for _ in range(5):
            previous_info, (frame, _, done, _, info) = info, env.step(action)
            change = info["x_pos"] - previous_info["x_pos"] + info["time"] - previous_info["time"]
            reward += max(-15, change - 25 * info["death"])
            step_frames.append(frame * (frame != sky_colour).any(axis=2, keepdims=True))
            if done:
                reward += 500 if info["flag_get"] else -50
                break
        if index >= len(start_actions):
            yield (
                reward,
                done,
                info["flag_get"],
                info["x_pos_max"],
                frames.stack_frames(step_frames[1:] or step_frames),
            )


def main(seed, digits):
    actions = [int(digit) for digit in digits]
    report = {"actual": [], "expected": [], "max_pixel_error": 0}
    for (*actual, actual_frames), (*expected, expected_frames) in zip(
        play_blockstep_env(int(seed), actions), play_reference_env(int(seed), actions), strict=True
    ):
        report["actual"].append(actual)
        report["expected"].append(expected)
        report["max_pixel_error"] = max(
            report["max_pixel_error"], int(np.abs(actual_frames.astype(int) - expected_frames).max())
        )
        if actual[1]:
            break
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
