"""Access-control scenarios with a simulated remote host: two network namespaces joined by a veth pair.

Run this script in a new user and network namespace. Its arguments are a scenario name (`client` or `key`)
and that scenario's arguments. It prints the result as JSON.
"""

import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from support.launcher.fake_install import TIMEOUT_SECONDS, wait_until

from blockstep.bridge.envs import open_env
from blockstep.bridge.transport.keys import generate_keys, save_keys
from blockstep.launch.clients.network.namespace import PrivateNetwork
from blockstep.launch.clients.options import LaunchOptions
from blockstep.launch.clients.pool import launch_clients
from blockstep.tasks.registry import find_task

LOCAL_ADDRESS = "192.0.2.1"
REMOTE_ADDRESS = "192.0.2.2"
BLOCKSTEP = sys.executable, "-m", "blockstep"
STEPS = 100_000
# A plain ZeroMQ client, because blockstep refuses to connect to a remote address without a key.
KEYLESS_CLIENT_SCRIPT = """
import sys, zmq
from zmq.utils.monitor import recv_monitor_message
socket = zmq.Context().socket(zmq.DEALER)
monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
monitor.rcvtimeo = 60_000
socket.connect(sys.argv[1])
print(recv_monitor_message(monitor)["event"].name, end="")
"""


def run_ip_commands(commands, *wrapper):
    subprocess.run([*wrapper, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextmanager
def create_remote_host():
    """Yield the remote host's socket factory, and the command prefix that runs a program on it."""
    assert Path("/proc/self/ns/net").readlink() != Path(os.environ["FAKE_GAME_HOST_NAMESPACE"])
    with closing(PrivateNetwork()) as remote_network:
        namespace_path = f"/proc/{os.getpid()}/fd/{remote_network.namespace_fds[-1]}"
        veth_commands = [
            "link add local0 type veth peer name remote0",
            f"link set remote0 netns {namespace_path}",
        ]
        run_ip_commands(
            [
                *veth_commands,
                "link set lo up",
                f"address add {LOCAL_ADDRESS}/24 dev local0",
                "link set local0 up",
            ]
        )
        remote_prefix = "nsenter", f"--net={namespace_path}"
        run_ip_commands(
            [f"address add {REMOTE_ADDRESS}/24 dev remote0", "link set remote0 up"], *remote_prefix
        )
        yield remote_network.create_socket, remote_prefix


def can_connect(create_socket, host, port):
    with create_socket() as connection:
        connection.settimeout(30)
        return connection.connect_ex((host, port)) == 0


def collect_observations(env, after_reset=lambda: None):
    with closing(env):
        first, _ = env.reset(seed=1)
        after_reset()
        return [first.tolist(), *(env.step(action)[0].tolist() for action in (0, 1, 2))]


def run_client_scenario(game, directory, port):
    """During a mission, connect from the remote host to the client's port and to every listening port."""

    def try_connections():
        listening = [entry for entry in psutil.net_connections("tcp") if entry.status == psutil.CONN_LISTEN]
        ports = {int(port), *(entry.laddr.port for entry in listening)}
        reachable_ports.extend(
            number for number in ports if can_connect(create_socket, LOCAL_ADDRESS, number)
        )

    task = find_task("dungeon", {"size": "8"})
    results = {}
    with create_remote_host() as (create_socket, _):
        for name, expose in (("exposed", True), ("default", False)):
            reachable_ports = []
            options = LaunchOptions(dir=Path(directory), port=int(port), expose=expose)
            with launch_clients(game, options, lambda _: None) as clients:
                observations = collect_observations(open_env(task, clients.urls[0]), try_connections)
            results[name] = {
                "is_playable": observations == collect_observations(task.single_env()),
                "is_reachable": bool(reachable_ports),
            }
    return results


def run_key_scenario(directory):
    """Connect a bridge from the remote host with no key, with a wrong key and with the right key."""
    os.chdir(directory)
    for name in ("right", "wrong"):
        save_keys(generate_keys(), Path(name))
    address = f"tcp://{LOCAL_ADDRESS}:5555"
    train_line = f"train dungeon --out run --steps {STEPS} --envs 1 --bind {address} --keys right --json"
    run_line = f"run dungeon --agent {address} --episodes {STEPS} --envs 64 --json --keys"
    with (
        create_remote_host() as (_, remote_prefix),
        subprocess.Popen([*BLOCKSTEP, *train_line.split()], stdout=subprocess.PIPE) as trainer,
    ):
        try:
            # Suspend the local bridge, so that only the remote bridge's steps can finish the run.
            wait_until(lambda: find_local_bridges(trainer))[0].suspend()
            keyless = subprocess.check_output(
                [*remote_prefix, sys.executable, "-c", KEYLESS_CLIENT_SCRIPT, address], text=True
            )
            wrong, right = (
                subprocess.run(
                    [*remote_prefix, *BLOCKSTEP, *run_line.split(), keys],
                    capture_output=True,
                    timeout=TIMEOUT_SECONDS,
                )
                for keys in ("wrong", "right")
            )
            training_result = json.loads(trainer.communicate(timeout=TIMEOUT_SECONDS)[0])
        finally:
            trainer.terminate()
    remote_steps = sum(episode["steps"] for episode in json.loads(right.stdout)["episodes"])
    return {
        "no key": keyless,
        "wrong key": [wrong.returncode, b"refused this bridge's handshake" in wrong.stderr],
        "right key": [right.returncode, training_result["steps"] >= STEPS, remote_steps > STEPS / 2],
    }


def find_local_bridges(trainer):
    """Return the trainer's forked bridges, which have the same command line as their parent."""
    return [child for child in psutil.Process(trainer.pid).children() if child.cmdline() == trainer.args]


if __name__ == "__main__":
    run_scenario = {"client": run_client_scenario, "key": run_key_scenario}[sys.argv[1]]
    print(json.dumps(run_scenario(*sys.argv[2:])))
