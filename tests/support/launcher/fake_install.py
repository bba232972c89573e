"""Fake Malmo and MineRL installations with the real directory layout, and fixtures that launch them."""

import fcntl
import json
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from blockstep.launch.clients import pool
from blockstep.launch.clients.network.namespace import PrivateNetwork
from blockstep.launch.clients.options import LaunchOptions

TIMEOUT_SECONDS = 120
GAME_COMMAND = shlex.join([sys.executable, "-P", str(Path(__file__).with_name("fake_game.py"))])
MALMO_SCRIPT = """#!/bin/bash
# usage: [-port N] [-env]
cd "$(dirname "$0")"
export GAME_ARGUMENTS="$*"
./gradlew runClient
"""
GRADLE_SCRIPT = f"""#!/bin/bash
echo "$(readlink /proc/self/ns/net) $*" >> "$FAKE_GAME_START_LOG.gradle"
cat build.gradle src/main/resources/version.properties ../Schemas/Mission.xsd || exit 1
if grep -q FAILURE build.gradle; then exit 1; fi
if [[ $* == *runClient* ]]; then exec {GAME_COMMAND} $GAME_ARGUMENTS; fi
"""
# Like MineRL's real script, this one discards the game's exit status.
MINERL_SCRIPT = f"""#!/bin/bash
cd "$(dirname "$0")"
cat build/libs/MalmoMod-0.37.0-fat.jar run/gradle/natives run/options.txt && {GAME_COMMAND} "$@"
true
"""


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, newline="")
    return root


def create_fake_jdk(home, version, programs=("java", "javac")):
    for program in programs:
        write_files(home, {f"bin/{program}": f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n"})
        (home / "bin" / program).chmod(0o755)
    return home


def find_free_ports(count=1):
    """Return the first of `count` consecutive free ports below the ephemeral port range."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    min_port = 20000 + 1000 * (worker % 12)  # the ports are not reserved, so each worker uses its own range
    while True:
        first_port = random.SystemRandom().randrange(min_port, min_port + 1000 - count)
        with suppress(OSError):
            for port in range(first_port, first_port + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first_port


def wait_until(condition):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out after {TIMEOUT_SECONDS} s waiting for {condition}."
        time.sleep(0.05)
    return result


def require_programs(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(
            f"needs {', '.join(missing)} (apt install xvfb xauth x11-utils x11-xserver-utils iproute2)"
        )


def require_namespaces():
    try:
        PrivateNetwork().close()
    except OSError as error:
        pytest.skip(f"needs network namespaces: {error}")


class LaunchHarness:
    """Fake installations and a fake JDK under `directory`, with methods to launch and inspect clients."""

    def __init__(self, directory, monkeypatch):
        self.directory = directory
        self.reports = []
        self.port = find_free_ports(3)
        self._start_log = directory / "starts.jsonl"
        self._monkeypatch = monkeypatch
        self._preexisting_processes = set(psutil.process_iter())
        self.malmo = write_files(
            directory / "malmo",
            {
                "VERSION": "0.37.0\n",
                "Schemas/Mission.xsd": "",
                "Minecraft/launchClient.sh": MALMO_SCRIPT,
                "Minecraft/gradlew": GRADLE_SCRIPT,
                "Minecraft/build.gradle": "",
            },
        )
        self.minerl = directory / "site/minerl"
        write_files(self.minerl, {"__init__.py": "raise ImportError('minerl must be located, not imported')"})
        write_files(
            self.minerl / "Malmo/Minecraft",
            {"launchClient.sh": MINERL_SCRIPT}
            | dict.fromkeys(
                ["build/libs/MalmoMod-0.37.0-fat.jar", "run/gradle/natives", "run/options.txt"], ""
            ),
        )
        monkeypatch.setenv("JAVA_HOME", str(create_fake_jdk(directory / "jdk8", "1.8.0_402")))
        monkeypatch.setenv("XDG_STATE_HOME", str(directory / "state"))
        monkeypatch.setenv("FAKE_GAME_START_LOG", str(self._start_log))
        with suppress(FileNotFoundError):
            monkeypatch.setenv("FAKE_GAME_HOST_NAMESPACE", str(Path("/proc/self/ns/net").readlink()))
        self.set_behaviours("ready")

    def set_behaviours(self, *behaviours):
        self._monkeypatch.setenv("FAKE_GAME_BEHAVIOURS", "|".join(behaviours))

    def read_starts(self):
        lines = self._start_log.read_text().splitlines() if self._start_log.exists() else []
        return [json.loads(line) for line in lines]

    def read_gradle_runs(self):
        return [line.split() for line in Path(f"{self._start_log}.gradle").read_text().splitlines()]

    def find_reports(self, text):
        return [report for report in self.reports if text in report]

    def find_processes(self):
        """Return the live processes started by this test, identified by FAKE_GAME_START_LOG."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_new = process not in self._preexisting_processes
                if is_new and process.environ().get("FAKE_GAME_START_LOG") == str(self._start_log):
                    found.append(process)
        return found

    def launch_clients(self, kind, **options):
        install_option = {} if kind == "embedded" else {"dir": getattr(self, kind)}
        return pool.launch_clients(
            kind, LaunchOptions(**{"port": self.port} | install_option | options), self.reports.append
        )

    @contextmanager
    def start_launcher(self, *arguments):
        """Run `blockstep launch` in a new session, as a terminal would, and yield the process."""
        command = [sys.executable, "-m", "blockstep", "launch", *arguments, "--port", self.port]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(list(map(str, command)), start_new_session=True, **pipes) as launcher:
            try:
                yield launcher
            finally:
                launcher.terminate()

    def clean_up(self):
        leaked_processes = self.find_processes()
        for process in leaked_processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert not leaked_processes


@pytest.fixture
def harness(tmp_path, monkeypatch):
    harness = LaunchHarness(tmp_path, monkeypatch)
    yield harness
    harness.clean_up()


@pytest.fixture
def xvfb():
    """Require Xvfb, and hold a lock: concurrent `xvfb-run` calls can choose the same display number."""
    require_programs("xvfb-run", "Xvfb", "xauth", "xdpyinfo", "xrandr")
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture
def confinement(xvfb):
    """Require everything that a client in a private network namespace needs."""
    require_namespaces()
