"""Tests of `blockstep doctor`: log signatures, machine checks and the client test."""

import gzip
import json
import os
import queue
import re
import threading
from dataclasses import replace

import pytest
from hypothesis import given, strategies
from support.launcher.fake_install import require_programs, write_files

from blockstep.bridge.clients import create_client
from blockstep.bridge.drivers.framing import Channel
from blockstep.bridge.drivers.minerl.wire import HELLO
from blockstep.emulator.faults import FaultConfig
from blockstep.emulator.minerl.server import run_server
from blockstep.errors import UsageError
from blockstep.launch.clients import java
from blockstep.launch.clients.diagnostics import client_test
from blockstep.launch.clients.diagnostics.log_signatures import SIGNATURES, match_signatures
from blockstep.launch.clients.diagnostics.system_checks import check_log, check_machine
from blockstep.launch.commands.doctor import main as run_doctor

EXPECTED_CAUSES = {
    "> Could not determine java version from '17.0.2'.": "not Java 8",
    "java.lang.NoClassDefFoundError: java/util/jar/Pack200": "not Java 8",
    "> Could not find tools.jar": "no Java compiler",
    "java.io.IOException: No space left on device": "disk is full",
    "error in gym setup command: 'extras_require' must be a dictionary": "gym 0.19",
    "   > Could not find com.github.SpongePowered:MixinGradle:dcfaf61.": "MixinGradle",
    "> version.properties file is missing - this is created by CMake": "version file",
    "> No cached version of a:b:1.0 available for offline mode.": "missing from Gradle's cache",
    "ValidatorException: PKIX path building failed: sun.security": "certificates",
    "> Could not GET 'https://jcenter.bintray.com/a.pom'.": "JCenter",
    "Error downloading asset (try 1) : icons/icon_16x16.png": "over http",
    "java.net.UnknownHostException: services.gradle.org": "reach the internet",
    "> src/main/resources/schemas.index (No such file or directory)": "relative path",
    "1 out of 1 hunk ignored": "decompile",
    "Command '['./gradlew', 'downloadAssets']' returned non-zero exit status 1.": "assets",
    "Error: Unable to access jarfile build/libs/mcprec-6.13.jar": "never built",
    "xvfb-run: error: Xvfb failed to start": "virtual display",
    "\tat org.lwjgl.opengl.Display.<clinit>(Display.java:138)": "xrandr",
    "org.lwjgl.LWJGLException: Could not choose GLX13 config": "OpenGL",
    "GLFW may only be used on the main thread": "macOS",
    "java.lang.IllegalStateException: Failed to initialize GLFW, errors: x": "no display",
    "MalmoEnvServer exist on java.net.BindException: Address already in use": "port is in use",
    "[Worker-Main-7/ERROR]: Worker-Main-7 died": "out of memory",
    "CLIENT enter state: ERROR_TIMED_OUT_WAITING_FOR_EPISODE_PAUSE": "stuck",
    "[STDOUT]: JAXB exception: javax.xml.bind.UnmarshalException": "mission's XML",
    'java.lang.NumberFormatException: For input string: "none"': "cannot parse",
    "socket.timeout: timed out": "timed out",
    "TypeError: a bytes-like object is required, not 'NoneType'": "closed its connection",
    "#@!@# Game crashed! Crash report saved to: #@!@# crash.txt": "crashed",
}
HARMLESS_LINES = [
    "[FAIL] https://maven.minecraftforge.net/",
    "Seed specified was NONE. Expected a long (integer).",
    "[Render thread/ERROR]: Failed to verify authentication",
    "java.net.UnknownHostException: files.minecraftforge.net",  # Forge's update check in a confined client
    "CLIENT enter state: DORMANT",
]


def test_every_signature_reports_its_cause():
    causes = {line: next(iter(match_signatures([*HARMLESS_LINES, line]))) for line in EXPECTED_CAUSES}
    assert {line for line, expected in EXPECTED_CAUSES.items() if expected not in causes[line].cause} == set()
    assert set(causes.values()) == set(SIGNATURES)
    assert not match_signatures(HARMLESS_LINES)


@given(strategies.text(), strategies.sampled_from(list(EXPECTED_CAUSES)), strategies.text())
def test_signature_matches_within_arbitrary_text(prefix, line, suffix):
    assert match_signatures([line]).keys() <= match_signatures(["", prefix + line + suffix]).keys()


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("plain.log", str.encode),
        ("windows.log", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("powershell.log", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        ("rotated.log.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_log_check_reports_cause_before_consequence(tmp_path, name, encode):
    log = tmp_path / name
    log.write_bytes(encode("Démarrage\nGame crashed! Crash report saved\nCould not choose GLX13 config\n"))
    cause, consequence = check_log(log)
    assert cause.detail.startswith(f"{log}:3: The display has no working OpenGL")
    assert consequence.detail.startswith(f"{log}:2: Minecraft crashed")


def test_log_check_reads_the_newest_log_in_a_directory(tmp_path):
    with pytest.raises(UsageError, match="Cannot read"):
        check_log(tmp_path)
    write_files(tmp_path, {"old.log": "Failed to initialize GLFW", "new.log": "Started"})
    os.utime(tmp_path / "old.log", (0, 0))
    assert [check.status for check in check_log(tmp_path)] == ["note"]


def test_missing_java_fails_only_if_a_game_directory_is_given(harness, monkeypatch, capsys):
    monkeypatch.delenv("JAVA_HOME")
    monkeypatch.setenv("PATH", str(harness.directory))
    monkeypatch.setattr(java, "JAVA_HOME_PATTERNS", [])
    assert run_doctor() == 0
    assert "needs no Java" in capsys.readouterr().out
    assert run_doctor(dir=harness.malmo, json=True) == 1
    checks = json.loads(capsys.readouterr().out)["checks"]
    assert [check["name"] for check in checks if check["status"] == "failed"] == ["java", "xvfb"]


@pytest.mark.parametrize(
    ("environment", "status"), [({}, "ok"), ({"LIBGL_DRIVERS_PATH": "/nonexistent"}, "failed")]
)
def test_opengl_check_runs_under_xvfb(harness, xvfb, monkeypatch, environment, status):
    require_programs("glxinfo")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    checks = {check.name: check for check in check_machine(harness.malmo, None)}
    assert (checks["gl"].status, checks["java"].status, checks["game"].status) == (status, "ok", "ok")


class FaultyClient:
    """The embedded client, with each step replaced by `inject_fault(step, previous_step)`."""

    def __init__(self, inject_fault):
        self._client = create_client("embedded")
        self._inject_fault = inject_fault
        self.close = self._client.close

    def start(self, mission, seed):
        self._last_step = self._client.start(mission, seed)
        return self._last_step

    def step(self, commands):
        previous, self._last_step = self._last_step, self._client.step(commands)
        return self._inject_fault(self._last_step, previous)


def double_continuous_yaw(step):
    yaw = step.observation["Yaw"]
    return replace(step, observation={**step.observation, "Yaw": yaw * 2 if yaw % 90 else yaw})


@pytest.mark.parametrize(
    ("inject_fault", "expected_failures"),
    [
        (lambda step, previous: step, []),
        (lambda step, previous: replace(step, observation=previous.observation), ["lock-step"]),
        (lambda step, previous: replace(step, frame=previous.frame), ["frames"]),
        (lambda step, previous: replace(step, rewards=previous.rewards), ["rewards"]),
        (lambda step, previous: replace(step, rewards={}) if step.ending else step, ["rewards"]),
        (lambda step, previous: replace(step, ending=None), ["ending"]),
        (lambda step, previous: double_continuous_yaw(step), ["turning"]),
        (
            lambda step, previous: replace(step, rewards={}) if "inventory" in step.observation else step,
            ["pick-up"],
        ),
        (
            lambda step, previous: replace(step, observation={**step.observation, "inventory": []}),
            ["pick-up"],
        ),
    ],
)
def test_client_check_reports_exactly_the_injected_fault(monkeypatch, inject_fault, expected_failures):
    monkeypatch.setattr(client_test, "create_client", lambda _: FaultyClient(inject_fault))
    assert [
        check.name for check in client_test.check_client("faulty") if check.status != "ok"
    ] == expected_failures


def test_client_check_fails_if_nothing_is_listening(harness, cli):
    result = json.loads(
        cli("doctor", "--client", f"malmo://127.0.0.1:{harness.port}", "--json", status=1).stdout
    )
    assert not result["ok"]
    assert "Cannot connect" in result["checks"][0]["detail"]


def test_client_check_fails_if_lag_exceeds_the_drivers_tolerance(capsys):
    ports = queue.SimpleQueue()
    arguments = ("127.0.0.1", 0, ports.put, FaultConfig(stale_grids=100))
    threading.Thread(target=run_server, args=arguments, daemon=True).start()
    port = ports.get(timeout=60)
    assert run_doctor(client=(f"minerl://127.0.0.1:{port}",)) == 1
    assert re.search(r"failed lock-step +Episode 1, step \d+ .* the floor was", capsys.readouterr().out)

    assert run_doctor(client=(f"minerl://127.0.0.1:{port}?version=1.0",)) == 0
    assert re.search(r"ok +lock-step.*\nnote +rewards +Not checked", capsys.readouterr().out)
    with Channel.connect("127.0.0.1", port, 60) as channel:
        channel.send_messages(HELLO, b"<Exit>NOW</Exit>")
        channel.read_message()
