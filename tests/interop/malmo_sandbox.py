"""Run a command alongside the embedded client on port 10000, and log every line that the client receives.

Usage, in a new network namespace: malmo_sandbox.py LINES.json FAULTS COMMAND...
"""

import fcntl
import json
import queue
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

from blockstep.bridge.drivers.framing import Channel
from blockstep.emulator import faults
from blockstep.emulator.malmo.server import run_server

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def main(log_path, fault_name, *command):
    with socket.socket() as ioctl_socket:
        fcntl.ioctl(ioctl_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

    lines, original_pop_line = [], Channel.pop_line

    def pop_and_log_line(channel):
        if (line := original_pop_line(channel)) is not None:
            lines.append(line)
        return line

    Channel.pop_line = pop_and_log_line
    ready = queue.Queue()
    arguments = "127.0.0.1", 10000, ready.put, getattr(faults, fault_name), ["0.36.0"]
    threading.Thread(target=run_server, args=arguments, daemon=True).start()
    ready.get(timeout=60)
    status = subprocess.run(command, timeout=400).returncode
    Path(log_path).write_text(json.dumps(lines))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
