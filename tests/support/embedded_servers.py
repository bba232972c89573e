"""Embedded client servers for tests. They share one subprocess, so the engine is loaded only once."""

import atexit
import functools
import importlib
import json
import queue
import subprocess
import sys
import threading

from blockstep.emulator.faults import ALL_FAULTS, NO_FAULTS, FaultConfig

SERVERS = {
    "malmo": ("malmo", {"faults": NO_FAULTS}),
    "malmo-0.36": ("malmo", {"faults": NO_FAULTS, "versions": ["0.36.0"]}),
    "faulty-malmo": ("malmo", {"faults": ALL_FAULTS}),
    "lagging-malmo": ("malmo", {"faults": FaultConfig(stale_stats=15, late_frames=60, late_messages=10)}),
    "minerl": ("minerl", {"faults": NO_FAULTS}),
    "faulty-minerl": ("minerl", {"faults": ALL_FAULTS}),
}


@functools.cache
def get_server_port(name):
    """Return the port of the server `SERVERS[name]`, starting it on first use."""
    process = _start_server_process()
    print(name, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


@functools.cache
def _start_server_process():
    process = subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    atexit.register(process.communicate, timeout=30)
    return process


def _serve_on_request():
    """Start each server named on stdin and print its port. Stdin closes even if pytest is killed."""
    for line in sys.stdin:
        package, options = SERVERS[line.strip()]
        run_server = importlib.import_module(f"blockstep.emulator.{package}.server").run_server
        ports = queue.Queue()
        arguments = ("127.0.0.1", 0, ports.put)
        threading.Thread(target=run_server, args=arguments, kwargs=options, daemon=True).start()
        print(ports.get(timeout=60), flush=True)


if __name__ == "__main__":
    _serve_on_request()
