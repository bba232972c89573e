"""Bridges in another Python interpreter, for a game whose package conflicts with the agent's packages."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blockstep.bridge.job import BridgeJob
from blockstep.bridge.loop import EpisodeResult
from blockstep.bridge.runner import run_episodes
from blockstep.bridge.transport.addresses import open_private_address
from blockstep.bridge.transport.server import AgentServer
from blockstep.bridge.turns import Agent
from blockstep.errors import UsageError
from blockstep.processes.interpreter import ExternalInterpreter
from blockstep.tasks.external.task import is_external_task, trust_gym_module
from blockstep.tasks.registry import build_task
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.task import BaseTask, create_no_mission_error
from blockstep.training.remote_calls import (
    find_installed_task,
    find_task_json,
    run_bridge_json,
    run_episodes_json,
)

FIND_TASK_TIMEOUT_SECONDS = 300  # for importing a game's package and creating one env


@dataclass(frozen=True, slots=True)
class ExternalBridgeLauncher:
    """A BridgeLauncher that starts bridges in the interpreter `python`."""

    python: Path

    def start(self, job: BridgeJob, address: str) -> ExternalInterpreter:
        return ExternalInterpreter(self.python, run_bridge_json, _serialize_job(job), address)


def find_task_in_interpreter(
    python: Path | None, name: str, options: Mapping[str, Any], trained_on: TaskSpec | None = None
) -> BaseTask:
    """Call `find_installed_task` in the interpreter `python`, or in this one if `python` is None."""
    options = dict(options)
    if python is None:
        return find_installed_task(name, options, trained_on)
    _require_external_task(name)
    trust_gym_module(name)
    with ExternalInterpreter(python, find_task_json, name, options) as interpreter:
        return build_task(TaskSpec.from_json(interpreter.get_result(FIND_TASK_TIMEOUT_SECONDS)))


def run_episodes_in_interpreter(
    python: Path | None, job: BridgeJob, agent: Agent, seed: int, max_steps: int | None
) -> list[EpisodeResult]:
    """Call `run_episodes` in the interpreter `python`, or in this one. `agent` stays in this process."""
    if python is None:
        return run_episodes(job, agent, seed, max_steps)
    with (
        open_private_address() as address,
        closing(AgentServer(agent, address)) as server,
        ExternalInterpreter(
            python, run_episodes_json, _serialize_job(job), address, seed, max_steps
        ) as interpreter,
    ):
        while interpreter.is_running:
            server.handle_request()
        return [EpisodeResult.from_json(result) for result in interpreter.get_result()]


def _serialize_job(job: BridgeJob) -> dict[str, Any]:
    """Return `job` as JSON. Raise UsageError if another interpreter cannot run it."""
    _require_external_task(job.task.name)
    if job.recording_directory or job.watch:
        raise create_no_mission_error(job.task.name)
    return job.to_json()


def _require_external_task(name: str) -> None:
    if not is_external_task(name):
        raise UsageError(f"--python is for mario and gym:ID, not {name}. Remove it.")
