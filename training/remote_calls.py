"""The functions that an ExternalInterpreter calls. Their arguments and results are JSON.

This module may import only the libraries that a bridge needs.
"""

import math
from contextlib import closing
from typing import Any

from blockstep.bridge.job import BridgeJob
from blockstep.bridge.runner import run_bridge, run_episodes
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.tasks.registry import find_task
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import BaseTask
from blockstep.utils.timeouts import Timeouts

Json = dict[str, Any]


def find_installed_task(name: str, options: Json, trained_on: TaskSpec | None = None) -> BaseTask:
    """Call `find_task`, and raise UsageError if the task's game is not installed in this interpreter."""
    task = find_task(name, options, trained_on)
    task.require_installed()
    return task


def find_task_json(name: str, options: Json) -> Json:
    return find_installed_task(name, options).spec.to_json()


def run_bridge_json(job: Json, address: str) -> None:
    run_bridge(BridgeJob.from_json(job), address)


def run_episodes_json(job: Json, address: str, seed: int, max_steps: int | None) -> list[Json]:
    # The server is the parent process, whose exit ends this process, so no timeout is needed.
    with closing(RemoteAgent(address, timeouts=Timeouts(reconnect_seconds=math.inf))) as agent:
        return [result.to_json() for result in run_episodes(BridgeJob.from_json(job), agent, seed, max_steps)]
