"""The ZeroMQ bridge's speed against a raw round trip and an AsyncVectorEnv, and its overhead in training."""

import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing, suppress

import gymnasium
import numpy as np
import psutil
import zmq
from harness import measure_rate, print_result

from blockstep.bridge.loop import create_session_spec, iter_steps
from blockstep.bridge.transport.addresses import open_private_address
from blockstep.bridge.transport.remote_agent import RemoteAgent
from blockstep.bridge.transport.server import AgentServer
from blockstep.bridge.turns import Decision
from blockstep.processes.child import ChildProcess
from blockstep.tasks.registry import find_task

SOUTH_ACTION = 1
WORKER_COUNT = 8
TRAINING_SECONDS = 8


class ConstantAgent:
    def join(self, session_spec):
        self.decision = Decision(
            np.full(session_spec.num_envs, SOUTH_ACTION), np.zeros((session_spec.num_envs, 4), np.float32)
        )
        return self, None

    def act(self, batch):
        return self.decision

    def reflect(self):
        pass


def serve_constant_agent(address):
    with closing(AgentServer(ConstantAgent(), address)) as server:
        while True:
            server.handle_request()


def serve_echo(address):
    with zmq.Context().socket(zmq.REP) as socket:
        socket.bind(address)
        while True:
            socket.send(socket.recv())


def measure_raw_zeromq() -> float:
    with (
        open_private_address() as address,
        ChildProcess(serve_echo, address),
        zmq.Context.instance().socket(zmq.REQ) as socket,
    ):
        socket.connect(address)

        def run_round_trip():
            socket.send(bytes(16))
            socket.recv()
            return 1

        return measure_rate(run_round_trip)


def measure_bridge(num_envs: int) -> float:
    task = find_task("dungeon")
    with (
        open_private_address() as address,
        ChildProcess(serve_constant_agent, address),
        closing(RemoteAgent(address, 60)) as agent,
    ):
        steps = iter_steps(task.vector_env(num_envs), agent.join(create_session_spec(task, num_envs))[0], 0)
        return measure_rate(lambda: len(next(steps).rewards))


def measure_async_vector_env() -> float:
    with closing(gymnasium.make_vec("blockstep/Dungeon-v0", WORKER_COUNT, "async")) as envs:
        envs.reset(seed=0)
        actions = np.full(WORKER_COUNT, SOUTH_ACTION)
        return measure_rate(lambda: len(envs.step(actions)[1]))


def measure_training(*arguments: str) -> tuple[float, float]:
    """Return the steps per second, and the peak total resident memory of the processes in MB."""
    with tempfile.TemporaryDirectory() as directory:
        command = f"-m blockstep train dungeon --out run --json --seconds {TRAINING_SECONDS}".split()
        process = psutil.Popen([sys.executable, *command, *arguments], stdout=subprocess.PIPE, cwd=directory)
        peak_rss = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_rss = max(
                    peak_rss, sum(member.memory_info().rss for member in (process, *process.children(True)))
                )
                process.wait(0.5)
        result = json.load(process.stdout)
    return result["steps"] / result["seconds"], peak_rss / 2**20


if __name__ == "__main__":
    print_result(
        "bridge, one env", measure_bridge(1), "steps/s", "bare pyzmq round trips", measure_raw_zeromq()
    )
    print_result(
        "bridge, 1,024 envs",
        measure_bridge(1024),
        "steps/s",
        "AsyncVectorEnv of 8",
        measure_async_vector_env(),
    )
    option_sets = (("--bridges", "0"), (), ("--record", "recordings"))
    runs = np.array([[measure_training(*options) for options in option_sets] for _ in range(3)])
    in_process_rate, bridged_rate, recording_rate = (statistics.median(rates) for rates in runs[..., 0].T)
    print_result("training through the bridge", bridged_rate, "steps/s", "in one process", in_process_rate)
    print_result(
        "training that records every 100th episode",
        recording_rate,
        "steps/s",
        "without recording",
        bridged_rate,
    )
    print_result("memory of all training's processes", runs[..., 1].max(), "MB")
