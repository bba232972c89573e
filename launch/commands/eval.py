"""The `eval` command."""

from blockstep.bridge.clients import EMBEDDED
from blockstep.launch.parameters import (
    DEFAULT_TASK_OPTIONS,
    ClientUrls,
    EnvCount,
    GreedyFlag,
    JsonFlag,
    PositiveIntOption,
    PythonPath,
    RecoveryTimeout,
    SampleFlag,
    Seed,
    TaskOptionsParameter,
    resolve_sampling,
)
from blockstep.launch.ui.output import print_result
from blockstep.training.evaluate import evaluate


def main(
    agent: str,
    /,
    *,
    task: str | None = None,
    episodes: PositiveIntOption | None = None,
    max_steps: PositiveIntOption | None = None,
    seed: Seed = 0,
    client: ClientUrls = (EMBEDDED,),
    envs: EnvCount | None = None,
    sample: SampleFlag = False,
    greedy: GreedyFlag = False,
    python: PythonPath = None,
    recovery_timeout: RecoveryTimeout = None,
    json: JsonFlag = False,
    task_options: TaskOptionsParameter = DEFAULT_TASK_OPTIONS,
) -> None:
    """Evaluate an agent, without learning, on episodes that training never uses.

    Parameters
    ----------
    agent:
        A run directory, a Python file that defines an agent, or random for the baseline.
    task:
        A task name, a mission file, or a Python file that defines a task. Default: the task and the options
        that the agent was trained on.
    episodes:
        The number of episodes. Default: 1,000, or fewer for a slow task.
    max_steps:
        Truncate each episode after this many steps. Without it, a greedy Mario episode is truncated when it
        stalls.
    seed:
        The seed of the first episode. Each further episode adds 1.
    """
    result = evaluate(
        agent,
        task=task,
        task_options=task_options.to_dict(),
        episodes=episodes,
        max_steps=max_steps,
        seed=seed,
        clients=client,
        envs=envs,
        sample=resolve_sampling(sample, greedy),
        python=python,
        recovery_timeout=recovery_timeout,
    )
    print_result(result.to_json(), json)
