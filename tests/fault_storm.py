"""Kills, suspends and restarts clients, bridges and the agent server at random, and audits the result.

    python tests/fault_storm.py DIRECTORY [--faults 200] [--seed 0]

`train` is the server. It has two bridges with one client each, and a `run` with two more clients joins it.
Every process is forked from one that has already loaded the engine, so that restarts are fast.
"""

import argparse
import ctypes
import itertools
import multiprocessing
import os
import queue
import random
import signal
import socket
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import psutil
from faults.audit import AGENT_LOG_NAME, add_session_logging, audit_storm, read_agent_log
from support.training import train_agent

from blockstep.agents.checkpoint import CHECKPOINT_FILE_NAME, Counters, load_checkpoint
from blockstep.agents.dqn.trainer import QLearningTrainer
from blockstep.bridge.envs import open_envs
from blockstep.bridge.loop import create_session_spec, run_episode_batch
from blockstep.emulator.malmo import server as malmo
from blockstep.emulator.minerl import server as minerl
from blockstep.launch import cli
from blockstep.launch.commands import run, train  # noqa: F401  # imported once, before the forks
from blockstep.tasks.registry import build_task

TASK_ARGUMENTS = ("dungeon", "--size", 8)
CLIENT_SERVERS = {"minerl": minerl.run_server, "malmo": malmo.run_server}
CLIENT_SCHEMES = ("minerl", "malmo", "malmo", "minerl")  # `train` has the first two, and `run` the others
TARGET_WEIGHTS = {"client": 4, "bridge": 3, "run": 1, "server": 2}
FAULT_WEIGHTS = {"kill": 4, "terminate": 2, "pause": 4, "hang": 1}
FAULT_SIGNALS = {
    "kill": signal.SIGKILL,
    "terminate": signal.SIGTERM,
    "pause": signal.SIGSTOP,
    "hang": signal.SIGSTOP,
}
TIMEOUT_SECONDS = 180
MIN_STEPS_AFTER_RECOVERY = 3  # per client
PR_SET_CHILD_SUBREAPER = 36
FORK_CONTEXT = multiprocessing.get_context("fork")


class FaultStorm:
    """The processes under test, and the faults that have been injected since the last recovery."""

    def __init__(self, directory, seed, client_timeout, recovery_timeout):
        self.directory = directory
        self.address = f"ipc://{directory}/agent"
        self.rng = random.Random(seed)
        self.client_timeout = client_timeout
        self.recovery_timeout = recovery_timeout
        self.ports = [find_free_port() for _ in CLIENT_SCHEMES]
        self.clients = [None] * len(CLIENT_SCHEMES)
        self.server = None
        self.run_process = None
        self.saved_steps = 0
        self.faulted_pids = set()
        self.resume_times = {}  # by pid, for the processes that are suspended temporarily
        self.hung_pids = []  # bridges that stay suspended, and that the server must replace

    def inject_fault(self, target, fault):
        """Signal one process of the type `target`. Return False if none is available."""
        candidates = (process.pid for process in self.find_processes(target))
        pids = [pid for pid in candidates if pid not in self.faulted_pids and is_running(pid)]
        if not pids:
            return False
        pid = self.rng.choice(pids)
        self.faulted_pids.add(pid)
        send_signal(pid, FAULT_SIGNALS[fault])
        if fault == "hang" and target == "bridge":
            self.hung_pids.append(pid)
        elif fault == "hang":
            self.resume_times[pid] = time.monotonic() + self.client_timeout + 1
        elif fault == "pause":
            self.resume_times[pid] = time.monotonic() + self.rng.uniform(0, 0.3)
        return True

    def recover_processes(self):
        """Start the processes that only a user can start, and wait until all clients step again."""
        for pid in sorted(self.resume_times, key=self.resume_times.get):
            time.sleep(max(0, self.resume_times[pid] - time.monotonic()))
            send_signal(pid, signal.SIGCONT)
        exiting_pids = self.faulted_pids - self.resume_times.keys()
        if self.server and self.server.pid in exiting_pids:
            for pid in self.hung_pids:  # no server is left to kill it, so it must exit by itself
                send_signal(pid, signal.SIGCONT)
        wait_until(lambda: not any(map(is_running, exiting_pids)), "the killed and hung processes to exit")
        for index, client in enumerate(self.clients):
            if client is None or client.pid in exiting_pids:
                self.start_client(index)
        if self.server is None or self.server.pid in exiting_pids:
            self.start_server()
        if self.run_process is None or self.run_process.pid in exiting_pids:
            self.start_run()
        self.faulted_pids.clear()
        self.resume_times.clear()
        self.hung_pids.clear()
        self.wait_for_steps()

    def wait_for_steps(self):
        log_offset = (self.directory / AGENT_LOG_NAME).stat().st_size

        def have_all_stepped():
            for process in (self.server, self.run_process, *self.clients):
                assert process.is_alive(), f"{process.name} exited unexpectedly"
            entries = read_agent_log(self.directory, log_offset)
            step_counts = Counter(entry.session_id for entry in entries if not entry.first)
            return sum(count >= MIN_STEPS_AFTER_RECOVERY for count in step_counts.values()) >= len(
                self.clients
            )

        wait_until(have_all_stepped, "all clients to step")

    def start_client(self, index):
        ready_event = FORK_CONTEXT.Event()
        run_server = CLIENT_SERVERS[CLIENT_SCHEMES[index]]
        self.clients[index] = self.fork_process(
            "client", run_server, "127.0.0.1", self.ports[index], lambda _: ready_event.set()
        )
        assert ready_event.wait(TIMEOUT_SECONDS)

    def start_server(self):
        run_directory = self.directory / "run"
        options = [
            "--out",
            run_directory,
            "--bind",
            self.address,
            "--recovery-timeout",
            self.recovery_timeout,
        ]
        if self.server:
            assert self.server.exitcode in (0, -signal.SIGKILL)
            steps = load_checkpoint(run_directory).counters.steps
            assert steps >= self.saved_steps
            self.saved_steps = steps
            options += ["--resume"]
        else:
            options += ["--steps", 10**9]
        self.server = self.start_command("train", (0, 1), *options)
        wait_until(self.is_server_listening, "the server to listen")

    def start_run(self):
        options = ("--agent", self.address, "--episodes", 10**9, "--recovery-timeout", TIMEOUT_SECONDS)
        self.run_process = self.start_command("run", (2, 3), *options)

    def stop_processes(self):
        for process, expected_status in ((self.run_process, 128 + signal.SIGINT), (self.server, 0)):
            process.terminate()
            process.join(TIMEOUT_SECONDS)
            assert process.exitcode == expected_status, f"{process.name} exited with {process.exitcode}"
        for client in self.clients:
            client.kill()
        wait_until(lambda: not find_descendants(), "every process to exit")

    def is_server_listening(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.directory / "agent")) == 0

    def find_processes(self, target):
        if target != "bridge":
            return {"client": self.clients, "run": [self.run_process], "server": [self.server]}[target]
        with suppress(psutil.Error):
            children = psutil.Process(self.server.pid).children()
            return [child for child in children if child.cmdline() == psutil.Process().cmdline()]
        return []

    def start_command(self, name, client_indices, *options):
        client_options = [
            f"--client={CLIENT_SCHEMES[index]}://127.0.0.1:{self.ports[index]}?timeout={self.client_timeout}"
            for index in client_indices
        ]
        recording_options = ("--record", self.directory / "recordings", "--every", 1)
        return self.fork_process(
            name, run_cli, name, *TASK_ARGUMENTS, *client_options, *recording_options, *options
        )

    def fork_process(self, name, function, *arguments):
        def run_with_log():
            with (self.directory / f"{name}.log").open("a") as log_file:
                for stream in (sys.__stdout__, sys.__stderr__):
                    os.dup2(log_file.fileno(), stream.fileno())
            function(*arguments)

        process = FORK_CONTEXT.Process(target=run_with_log, name=name)
        process.start()
        return process


def run_cli(*arguments):
    """Run a blockstep command in this process, and make it fork even the children that it would spawn."""
    multiprocessing.get_context = lambda _: FORK_CONTEXT
    os.register_at_fork(after_in_child=release_sockets_and_locks)
    sys.argv = ["blockstep", *map(str, arguments)]
    cli.main()


def release_sockets_and_locks():
    """A forked bridge must not hold any of the server's descriptors that a spawned one would lack."""
    with Path(os.devnull).open() as null_file:
        for entry in list(Path("/proc/self/fd").iterdir()):
            if entry.is_socket() or entry.is_dir():
                os.dup2(null_file.fileno(), int(entry.name))


def load_kernels(directory):
    """Train briefly and step both types of client, so that the forked processes inherit the kernels."""
    checkpoint = train_agent(directory / "warm-up", 20_000, size="8")
    task = build_task(checkpoint.task)
    session, _ = QLearningTrainer(replace(checkpoint, counters=Counters())).join(create_session_spec(task, 1))
    ports = queue.Queue()
    for scheme, run_server in CLIENT_SERVERS.items():
        threading.Thread(target=run_server, args=("127.0.0.1", 0, ports.put), daemon=True).start()
        with closing(open_envs(task, [f"{scheme}://127.0.0.1:{ports.get()}?timeout=600"], 1)) as envs:
            run_episode_batch(envs, session, range(1), {}, max_steps=3)


def find_free_port():
    """Return a port below the ephemeral range, so that nothing takes it while its client is down."""
    for port in random.SystemRandom().sample(range(20_000, 30_000), 100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free")


def send_signal(pid, signal_number):
    with suppress(ProcessLookupError):  # a bridge may have just exited with its server
        os.kill(pid, signal_number)


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


def find_descendants():
    return [process for process in psutil.Process().children(recursive=True) if is_running(process.pid)]


def wait_until(condition, description):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s waiting for {description}"
        time.sleep(0.05)


def iter_faults(rng, include_hangs):
    """Yield (target, fault) pairs at random, after one kill per target so that a short storm covers all."""
    yield from ((target, "kill") for target in TARGET_WEIGHTS)
    fault_weights = FAULT_WEIGHTS if include_hangs else FAULT_WEIGHTS | {"hang": 0}
    while True:
        [target] = rng.choices(list(TARGET_WEIGHTS), TARGET_WEIGHTS.values())
        [fault] = rng.choices(list(fault_weights), fault_weights.values())
        yield target, fault


def main(directory, fault_count, seed, include_hangs):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans remain this process's descendants
    directory.mkdir(parents=True, exist_ok=True)
    load_kernels(directory)
    QLearningTrainer.join = add_session_logging(QLearningTrainer.join, directory)
    client_timeout, recovery_timeout = (4, 20) if include_hangs else (60, 600)
    storm = FaultStorm(directory.resolve(), seed, client_timeout, recovery_timeout)
    faults = iter_faults(random.Random(seed), include_hangs)
    burst_rng = random.Random(seed)
    injected_counts = Counter()
    start_time = time.monotonic()
    try:
        storm.recover_processes()
        wait_until((directory / "run" / CHECKPOINT_FILE_NAME).exists, "a checkpoint")
        while injected_counts.total() < fault_count:
            burst_size = min(burst_rng.randint(2, 4), fault_count - injected_counts.total())
            for target, fault in itertools.islice(faults, burst_size):
                time.sleep(burst_rng.uniform(0, 0.1))
                injected_counts[target, fault] += storm.inject_fault(target, fault)
            storm.recover_processes()
            print(
                f"{injected_counts.total()} faults in {time.monotonic() - start_time:.0f} s", file=sys.stderr
            )
        storm.stop_processes()
    finally:
        for process in find_descendants():
            process.kill()
    for (target, fault), count in sorted(injected_counts.items()):
        print(f"{target} {fault}: {count}")
    print(audit_storm(directory))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--faults", dest="fault_count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hangs", dest="include_hangs", action=argparse.BooleanOptionalAction, default=True)
    main(**vars(parser.parse_args()))
