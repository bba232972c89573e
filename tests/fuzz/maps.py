"""Fuzzes the map reader, and runs a room task on each map that it accepts."""

import random
import shutil
from contextlib import contextmanager, suppress

import numpy as np
from fuzz.mutation import mutate_bytes

from blockstep.errors import UsageError
from blockstep.mission_xml.writer import write_mission
from blockstep.tasks.registry import find_task

FILE_SEPARATOR = b"\n-- next file --\n"
ROOMS = ("simple", "complex", "dojo-diamond", "dojo-zombie", "dojo-explore")


def generate_input(rng):
    return FILE_SEPARATOR.join(_generate_map(rng) for _ in range(rng.choice([1, 1, 1, 2, 5])))


def _generate_map(rng):
    width, height = (rng.choice([1, 2, 3, 4, 8, 10, 16, rng.randint(1, 40)]) for _ in range(2))
    if rng.random() < 0.02:
        width, height = rng.sample([rng.choice([999, 1000, 1001]), rng.choice([1, 2, 30])], 2)
    weights = rng.choice([(1, 0, 0), (8, 1, 0), (8, 1, 1), (1, 1, 0), (1, 1, 1), (1, 0, 3), (1, 9, 0)])
    separator, line_end = (
        rng.choice(["", "", " ", ",", "; ", "\t"]),
        rng.choice(["\n", "\n", "\r\n", "\r", "\n\n"]),
    )
    text = line_end.join(separator.join(rng.choices("012", weights, k=width)) for _ in range(height))
    data = text.encode(rng.choices(["utf-8", "utf-8-sig", "utf-16"], [40, 4, 1])[0])
    return mutate_bytes(data, rng) if rng.random() < 0.3 else data


@contextmanager
def open_target(directory):
    yield lambda data: _run_input(data, directory / "maps")


def _run_input(data, directory):
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for index, text in enumerate(data.split(FILE_SEPARATOR)):
        (directory / f"{index}.txt").write_bytes(text)
    rng = random.Random(data)
    options = {"maps": directory, "flip_maps": rng.random() < 0.5}
    if (name := rng.choice(ROOMS)) in ("simple", "complex", "dojo-zombie"):
        options |= {"zombies": rng.choice([None, 0, 1, 5, 100]), "all_chase": rng.random() < 0.5}
    with suppress(UsageError):
        task = find_task(name, options)
        envs = task.vector_env(4)
        envs.reset(seed=rng.randrange(1000))
        for actions in np.random.default_rng(0).integers(task.action_space.n, size=(110, 4)):
            observations, rewards, *_ = envs.step(actions)
        assert observations in envs.observation_space and np.isfinite(rewards).all()
        if rng.random() < 0.1:
            write_mission(task.mission(0))
        return "played"
    return "rejected"
