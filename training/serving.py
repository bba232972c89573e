"""Loads and serves agents by name: `random`, a run directory, a Python file, or a server's address."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event

from blockstep.agents.checkpoint import load_checkpoint
from blockstep.agents.custom_agent import CustomAgent
from blockstep.agents.policies import RandomPolicy
from blockstep.bridge.transport.addresses import open_private_address
from blockstep.bridge.transport.keys import CurveKey
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.bridge.transport.server import AgentServer
from blockstep.bridge.turns import Agent
from blockstep.errors import UsageError
from blockstep.processes.child import ChildProcess
from blockstep.processes.supervisor import ProcessSupervisor
from blockstep.tasks.spec import TaskSpec
from blockstep.tasks.user_modules import is_python_file
from blockstep.training.algorithms import create_policy, get_algorithm
from blockstep.training.forking import prepare_fork
from blockstep.utils.signals import on_stop_signal
from blockstep.utils.timeouts import DEFAULT_TIMEOUTS, STARTUP_TIMEOUT_SECONDS, Timeouts

RANDOM = "random"

logger = logging.getLogger(__name__)


def load_agent(name: str, seed: int = 0, sample: bool | None = None) -> Agent:
    """Load an agent into this process. A stochastic policy is sampled unless `sample` is False."""
    checkpoint = None if _runs_in_process(name) else load_checkpoint(Path(name))
    if sample and not (checkpoint and get_algorithm(checkpoint.config.algorithm).is_stochastic):
        raise UsageError(
            f"{name} is not a stochastic agent, such as A3C, so it has no policy to sample. Remove --sample."
        )
    if checkpoint:
        return create_policy(checkpoint, None if sample is False else seed)
    return RandomPolicy(seed) if name == RANDOM else CustomAgent(Path(name))


def get_policy_mode(agent: Agent) -> str:
    """Return how an agent from `load_agent` selects its actions: random, custom, sampled or greedy."""
    if isinstance(agent, RandomPolicy):
        return RANDOM
    if isinstance(agent, CustomAgent):
        return "custom"
    return "sampled" if getattr(agent, "is_sampling", False) else "greedy"


def get_agent_task(name: str) -> TaskSpec | None:
    """Return the task on which the agent was trained, or None if `name` is not a run directory."""
    return None if _runs_in_process(name) or "://" in name else load_checkpoint(Path(name)).task


def run_agent_server(
    name: str,
    address: str,
    seed: int = 0,
    sample: bool | None = None,
    key: CurveKey | None = None,
    announce: bool = False,
) -> None:
    """Serve an agent at `address` until SIGINT or SIGTERM. With `announce`, log how to connect to it."""
    agent = load_agent(name, seed, sample)
    stop_event = Event()
    with (
        closing(AgentServer(agent, address, key, may_restart=lambda: True)) as server,
        on_stop_signal(stop_event.set),
    ):
        if announce:
            task = get_agent_task(name) or "TASK"
            public_address = server.public_address
            logger.info(
                "Serving at %s. Next: blockstep run %s --agent %s", public_address, task, public_address
            )
        while not stop_event.is_set():
            server.handle_request()


@contextmanager
def open_agent(
    name: str,
    seed: int,
    sample: bool | None = None,
    key: CurveKey | None = None,
    timeouts: Timeouts = DEFAULT_TIMEOUTS,
) -> Iterator[Agent]:
    """Yield the agent `name`. A run directory is served by a supervised child process.

    `key` and `timeouts` apply if `name` is a server's address.
    """
    if _runs_in_process(name):
        yield load_agent(name, seed, sample)
    elif "://" in name:
        if sample is not None:
            option = "--sample" if sample else "--greedy"
            raise UsageError(f"The agent's server chooses the actions. Pass {option} to `blockstep serve`.")
        with closing(RemoteAgent(name, key=key, timeouts=timeouts)) as agent:
            yield agent
    else:
        with _open_child_agent(name, seed, sample) as agent:
            yield agent


@contextmanager
def _open_child_agent(name: str, seed: int, sample: bool | None) -> Iterator[RemoteAgent]:
    def start_server(is_restart: bool) -> ChildProcess:
        return ChildProcess(
            run_agent_server, name, address, seed, sample, fork=not is_restart and prepare_fork()
        )

    with open_private_address() as address, ProcessSupervisor("server", [start_server]) as supervisor:
        timeouts = Timeouts(reconnect_seconds=STARTUP_TIMEOUT_SECONDS)
        agent = RemoteAgent(
            address, STARTUP_TIMEOUT_SECONDS, timeouts=timeouts, on_poll=supervisor.restart_exited
        )
        with closing(agent):
            yield agent


def _runs_in_process(name: str) -> bool:
    return name == RANDOM or is_python_file(name)
