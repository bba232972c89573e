"""The `run` command."""

from pathlib import Path

from blockstep.bridge.clients import EMBEDDED
from blockstep.launch.parameters import (
    DEFAULT_TASK_OPTIONS,
    ClientUrls,
    EnvCount,
    GreedyFlag,
    JsonFlag,
    KeyDirectory,
    PositiveIntOption,
    PythonPath,
    RecoveryTimeout,
    SampleFlag,
    Seed,
    TaskOptionsParameter,
    resolve_sampling,
)
from blockstep.launch.ui.output import print_result
from blockstep.training.run import run_agent
from blockstep.training.serving import RANDOM


def main(
    task: str,
    /,
    *,
    agent: str = RANDOM,
    client: ClientUrls = (EMBEDDED,),
    episodes: PositiveIntOption = 1,
    max_steps: PositiveIntOption | None = None,
    seed: Seed = 0,
    envs: EnvCount | None = None,
    record: Path | None = None,
    every: PositiveIntOption = 1,
    video: bool = False,
    sample: SampleFlag = False,
    greedy: GreedyFlag = False,
    python: PythonPath = None,
    keys: KeyDirectory = None,
    recovery_timeout: RecoveryTimeout = None,
    json: JsonFlag = False,
    task_options: TaskOptionsParameter = DEFAULT_TASK_OPTIONS,
) -> None:
    """Run episodes with an agent, and optionally record them.

    Parameters
    ----------
    task:
        A task name, a mission file, or a Python file that defines a task.
    agent:
        random, a run directory, a Python file that defines an agent, or the address of an agent server.
    episodes:
        The number of episodes.
    max_steps:
        Truncate each episode after this many steps.
    seed:
        The seed of the first episode. Each further episode adds 1.
    record:
        The directory for .tgz recordings.
    every:
        Record one in every N episodes.
    video:
        Record first-person video, even if the task does not observe frames.
    """
    result = run_agent(
        task,
        task_options=task_options.to_dict(),
        agent=agent,
        clients=client,
        episodes=episodes,
        max_steps=max_steps,
        seed=seed,
        envs=envs,
        record=record,
        every=every,
        video=video,
        sample=resolve_sampling(sample, greedy),
        python=python,
        keys=keys,
        recovery_timeout=recovery_timeout,
    )
    if json:
        print_result(result.to_json(), as_json=True)
        return
    for episode in result.episodes:
        suffix = ", success" if episode.success else ""
        print(f"seed {episode.seed}: {episode.steps} steps, reward {episode.reward:g}{suffix}")
