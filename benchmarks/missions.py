"""Mission files on the engine, from state: steps per second on one core, resets included, and memory."""

import itertools
import sys
from pathlib import Path

import numpy as np
import psutil
from harness import measure_rate, pin_to_one_core, print_result

from blockstep.tasks.mission.task import MissionTask
from blockstep.tasks.spec import TaskSpec

ENV_COUNT = 1024
MALMO_STEP_RATE = 1000  # per second when overclocked, as its users report; it cannot be measured here
CLIFF = Path(__file__).parents[2] / "shared/missions/malmo/cliff_walking_1.xml"


def measure_vector_env(task: MissionTask) -> float:
    envs = task.vector_env(ENV_COUNT)
    envs.reset(seed=0)
    actions = itertools.cycle(np.random.default_rng(0).integers(task.action_space.n, size=(97, ENV_COUNT)))
    return measure_rate(lambda: len(envs.step(next(actions))[1]))


def measure_single_env(task: MissionTask) -> float:
    env = task.single_env()
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(task.action_space.n, size=1000).tolist()

    def run_steps() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return measure_rate(run_steps)


def measure_memory_per_env(task: MissionTask) -> float:
    initial_rss = psutil.Process().memory_info().rss
    envs = task.vector_env(ENV_COUNT)
    envs.reset(seed=0)
    for _ in range(200):
        envs.step(envs.action_space.sample())
    return (psutil.Process().memory_info().rss - initial_rss) / ENV_COUNT / 1e6


def main(path: Path) -> None:
    if not path.is_file():
        print(f"missions: skipped, as {path} is absent. Pass a mission file's path.")
        return
    task = MissionTask(TaskSpec(path.name, xml=path.read_text()))
    with pin_to_one_core():
        task.single_env().reset(seed=0)  # loads the kernels, whose memory must not be counted
        print_result(f"{path.name}, memory", measure_memory_per_env(task), "MB per env")
        print_result(
            f"{path.name}, {ENV_COUNT} envs",
            measure_vector_env(task),
            "steps/s",
            "Malmo (reported)",
            MALMO_STEP_RATE,
        )
        print_result(
            f"{path.name}, one env", measure_single_env(task), "steps/s", "Malmo (reported)", MALMO_STEP_RATE
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else CLIFF)
