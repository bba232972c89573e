"""A local Ray cluster of two nodes. `make test-ray` provides the network namespace that it must run in."""

import os
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
from support.launcher.fake_install import confinement, harness, wait_until, xvfb  # noqa: F401

GIB = 2**30
NODE_OPTIONS = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "num_gpus": 0}


@pytest.fixture(autouse=True)
def network_isolation(monkeypatch):
    """Require a loopback-only network, and disable usage statistics.

    By default Ray contacts a public DNS server, probes cloud metadata services, and posts statistics.
    """
    if [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"]:
        pytest.exit("Ray may start only in a network namespace with loopback alone. Run `make test-ray`.", 2)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home_directory,
        HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as statistics_server,
    ):
        threading.Thread(target=statistics_server.serve_forever, daemon=True).start()
        Path(home_directory, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        environment = {
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),  # kernel cache
            **dict.fromkeys(("HOME", "RAY_TMPDIR", "TMPDIR"), home_directory),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{statistics_server.server_port}",
            "RAY_raylet_start_wait_time_s": "120",
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        yield
        statistics_server.shutdown()


class TwoNodeCluster:
    def __init__(self, cluster, head_memory_gib=5, worker_memory_gib=5):
        self._cluster = cluster
        self.head, self.worker = (
            cluster.add_node(num_cpus=2, memory=memory_gib * GIB, resources={"TPU": 0}, **NODE_OPTIONS)
            for memory_gib in (head_memory_gib, worker_memory_gib)
        )
        self.address = cluster.address

    def find_processes(self, node):
        """Return blockstep's processes on `node`. Each is a child of a NodeActor, under the raylet."""
        processes = []
        for actor in get_raylet(node).children():
            with suppress(psutil.NoSuchProcess):
                processes += [
                    child for child in actor.children() if "spawn_main" in " ".join(child.cmdline())
                ]
        return processes

    def kill_worker_node(self):
        """Simulate a power failure: all processes are suspended before any is killed, so none can react."""
        processes = get_raylet(self.worker).children(recursive=True)
        for send_signal in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    send_signal(process)
        self._cluster.remove_node(self.worker, allow_graceful=False)


def get_raylet(node):
    return psutil.Process(node.all_processes["raylet"][0].process.pid)


@pytest.fixture
def start_cluster(network_isolation, harness):  # noqa: F811
    """Yield a TwoNodeCluster factory. `harness` detects leaked processes by their inherited environment."""
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    yield lambda **options: TwoNodeCluster(cluster, **options)
    cluster.shutdown()
    wait_until(lambda: not harness.find_processes())
