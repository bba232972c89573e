"""Tests of client supervision, with real Xvfb and signals and a fake game that opens the display."""

import json
import os
import signal
import socket
from pathlib import Path

import psutil
import pytest
from support.launcher.fake_install import create_fake_jdk, wait_until, write_files

from blockstep.bridge.drivers.framing import Channel
from blockstep.bridge.drivers.minerl.wire import HELLO, PEEK, probe_version
from blockstep.errors import BlockstepError

pytestmark = pytest.mark.usefixtures("xvfb")


def test_each_client_has_its_own_port_display_and_directory(harness, confinement, monkeypatch):
    monkeypatch.syspath_prepend(harness.minerl.parent)
    with harness.launch_clients("minerl", dir=None, count=2) as clients:
        assert clients.urls == [f"minerl://127.0.0.1:{harness.port + index}" for index in range(2)]
        for index in range(2):
            probe_version("127.0.0.1", harness.port + index, 60)
    starts = harness.read_starts()
    for key in ("port", "display", "directory"):
        assert len({start[key] for start in starts}) == 2
    for start in starts:
        assert start["screen"] == "1400x900x24"
        assert "1.8.0_402" in start["java"]
        assert start["arguments"][2:] == ["-env", "-runDir", f"{start['directory']}/run"]
        assert start["user"] == os.getuid()
    for directory in clients.directories:
        (log,) = (directory / "logs").iterdir()
        assert "DORMANT" in log.read_text()


def test_malmo_builds_once_online_and_runs_offline(harness, confinement):
    original_paths = sorted(harness.malmo.rglob("*"))
    for _ in range(2):
        with harness.launch_clients("malmo") as clients:
            assert clients.urls == [f"malmo://127.0.0.1:{harness.port}"]
    host_namespace = str(Path("/proc/self/ns/net").readlink())
    build, *game_runs = harness.read_gradle_runs()
    assert build == [host_namespace, "setupDecompWorkspace", "build"]
    assert [(namespace == host_namespace, arguments) for namespace, *arguments in game_runs] == 2 * [
        (False, ["--offline", "runClient"])
    ]
    assert sorted(harness.malmo.rglob("*")) == original_paths


def test_failed_build_is_diagnosed_and_retried_after_an_edit(harness):
    write_files(harness.malmo, {"Minecraft/build.gradle": "FAILURE: PKIX path building failed\n"})
    with (
        pytest.raises(BlockstepError, match=r"not be built.*recent JDK 8"),
        harness.launch_clients("malmo", expose=True),
    ):
        pass
    write_files(harness.malmo, {"Minecraft/build.gradle": "// repaired\n"})
    with harness.launch_clients("malmo", expose=True):
        assert harness.read_gradle_runs()[-1][1:] == ["runClient"]


def test_crashed_client_is_restarted_with_a_new_log(harness, confinement):
    harness.set_behaviours("crash:injected failure", "ready")
    with harness.launch_clients("minerl") as clients:
        assert harness.find_reports("injected failure")
        os.kill(harness.read_starts()[-1]["pid"], signal.SIGKILL)
        wait_until(lambda: harness.find_reports("ready again"))
        probe_version("127.0.0.1", harness.port, 60)
    assert len(harness.read_starts()) == len(list((clients.directories[0] / "logs").iterdir())) == 3


def test_unresponsive_client_is_restarted(harness):
    with harness.launch_clients("malmo", expose=True, hang_timeout=2):
        suspended_game = psutil.Process(harness.read_starts()[0]["pid"])
        suspended_game.suspend()
        wait_until(lambda: harness.find_reports("ready again"))
        assert harness.find_reports("did not respond")
        assert not suspended_game.is_running()


@pytest.mark.parametrize(
    ("message", "expected_report"),
    [
        (PEEK, "hung in a mission"),
        (b"<LogCLIENT enter state: CLOSING_OLD_SERVER", "hung in state CLOSING_OLD_SERVER"),
        (b"<Logjava.lang.OutOfMemoryError: Java heap space", "ran out of memory"),
    ],
)
def test_stalled_game_is_restarted_although_it_answers_probes(
    harness, confinement, monkeypatch, message, expected_report
):
    monkeypatch.setattr("blockstep.launch.clients.supervisor.STALL_TIMEOUT_FACTOR", 0.01)
    with harness.launch_clients("minerl"), Channel.connect("127.0.0.1", harness.port, 60) as channel:
        channel.send_messages(HELLO, message)
        wait_until(lambda: harness.find_reports("Restarting"))
        assert harness.find_reports(expected_report)


def test_launch_fails_after_repeated_start_timeouts(harness, monkeypatch):
    monkeypatch.setattr("blockstep.launch.clients.supervisor.MAX_FAILED_STARTS", 2)
    harness.set_behaviours("no_listener")
    with (
        pytest.raises(BlockstepError, match="cannot start: it was not ready within 1 s"),
        harness.launch_clients("minerl", expose=True, start_timeout=1),
    ):
        pass
    assert len(harness.find_reports("Restarting")) == 1


def test_permanent_failure_is_reported_without_retry_or_fallback(harness, cli):
    harness.set_behaviours("crash:org.lwjgl.LWJGLException: Could not choose GLX13 config")
    result = cli("launch", "minerl", "--dir", harness.minerl, "--port", harness.port, "--expose", status=1)
    assert "no working OpenGL" in result.stderr
    assert "apt install libgl1" in result.stderr
    assert not result.stdout
    assert len(harness.read_starts()) == 1


def test_other_clients_keep_running_when_one_fails_permanently(harness, monkeypatch):
    monkeypatch.setattr("blockstep.launch.clients.supervisor.MAX_FAILED_STARTS", 1)
    harness.set_behaviours("ready", "crash")
    with harness.launch_clients("minerl", expose=True, count=2) as clients:
        first, second = harness.read_starts()
        os.kill(first["pid"], signal.SIGKILL)
        wait_until(lambda: len(harness.read_starts()) == 3)
        probe_version("127.0.0.1", second["port"], 60)
        os.kill(second["pid"], signal.SIGKILL)
        with pytest.raises(BlockstepError, match="cannot start"):
            clients.wait()
    assert harness.find_reports("The other clients keep running")


def test_port_in_use_is_rejected_before_any_start(harness):
    with (
        socket.create_server(("127.0.0.1", harness.port + 1)),
        pytest.raises(BlockstepError, match=rf"Port {harness.port + 1} is in use.*{os.getpid()}.*--port"),
        harness.launch_clients("malmo", count=2),
    ):
        pass
    assert not harness.read_starts()


def test_wrong_java_version_is_rejected_before_any_start(harness, cli):
    java = create_fake_jdk(harness.directory / "jdk17", "17.0.2")
    result = cli("launch", "malmo", "--dir", harness.malmo, "--java", java, status=1)
    assert "needs Java 8" in result.stderr
    assert "is Java 17.0.2" in result.stderr
    assert not harness.read_starts()


def test_sigint_terminates_all_processes_before_the_launcher_exits(harness, confinement):
    with harness.start_launcher("malmo", "--dir", harness.malmo, "--json") as launcher:
        assert json.loads(launcher.stdout.readline())["urls"] == [f"malmo://127.0.0.1:{harness.port}"]
        xvfb = next(process for process in harness.find_processes() if process.name() == "Xvfb")
        os.killpg(launcher.pid, signal.SIGINT)
        assert launcher.wait(60) == 0
        assert "Traceback" not in launcher.stderr.read()
    assert not harness.find_processes()
    lock = Path(f"/tmp/.X{harness.read_starts()[0]['display'][1:]}-lock")
    assert not lock.exists() or int(lock.read_text()) != xvfb.pid


def test_sigkill_of_the_launcher_leaves_no_orphans(harness, confinement):
    harness.set_behaviours("ignore_sigterm")
    with harness.start_launcher("minerl", "--dir", harness.minerl) as launcher:
        assert "MineRL 0.4 is ready" in launcher.stdout.readline()
        assert {"Xvfb", "sleep"} <= {process.name() for process in harness.find_processes()}
        os.killpg(launcher.pid, signal.SIGKILL)
        wait_until(lambda: not harness.find_processes())


def test_sigkill_of_the_launcher_and_its_helpers_leaves_no_orphans(harness):
    harness.set_behaviours("hang")
    with harness.start_launcher("minerl", "--dir", harness.minerl, "--expose") as launcher:
        wait_until(harness.read_starts)
        launcher_processes = [psutil.Process(launcher.pid), *psutil.Process(launcher.pid).children()]
        for signal_number in (signal.SIGSTOP, signal.SIGKILL):  # stop all first, so that none can clean up
            for process in launcher_processes:
                process.send_signal(signal_number)
        wait_until(lambda: not harness.find_processes())
