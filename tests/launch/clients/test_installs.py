"""Tests of locating a game and its Java, and of the checks that run before a client starts."""

import shutil

import pytest
from support.launcher.fake_install import MALMO_SCRIPT, create_fake_jdk, write_files

from blockstep.errors import BlockstepError, UsageError
from blockstep.launch.clients import java, process
from blockstep.launch.clients.commands import create_command_builder
from blockstep.launch.clients.game_directory import copy_game
from blockstep.launch.clients.install import find_installation
from blockstep.launch.clients.options import LaunchOptions
from blockstep.launch.clients.pool import launch_clients


@pytest.mark.parametrize(
    ("subdirectory", "script", "name"),
    [
        ("Minecraft", "./gradlew runClient", "Malmo 0.36"),
        (".", "-env) env=1;; ./gradlew runClient", "Malmo 0.37"),
        ("minerl/Malmo/Minecraft", "./gradlew runClient || java -jar ../build/libs/M-fat.jar", "MineRL 0.4"),
        ("MCP-Reborn", "fatjar=build/libs/mcprec-6.13.jar", "MineRL 1.0"),
    ],
)
def test_version_is_detected_from_the_launch_script(tmp_path, subdirectory, script, name):
    installation = find_installation(None, write_files(tmp_path, {f"{subdirectory}/launchClient.sh": script}))
    assert (installation.name, installation.directory) == (name, tmp_path / subdirectory)


@pytest.mark.parametrize(
    ("kind", "options", "expected_message"),
    [
        ("malmo", {}, "needs --dir"),
        ("malmo", {"dir": "."}, "no launchClient.sh"),
        ("malmo", {"dir": "site/minerl"}, "contains MineRL 0.4"),
        ("minerl", {"dir": "malmo"}, "contains Malmo 0.37"),
        ("malmo", {"dir": "malmo", "out": "my clients"}, "contains whitespace"),
        ("embedded", {"dir": "malmo"}, "only to a real client"),
    ],
)
def test_invalid_options_raise_usage_error(harness, kind, options, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        create_command_builder(
            kind, LaunchOptions(**{name: harness.directory / path for name, path in options.items()})
        )


@pytest.mark.parametrize(
    "options",
    [{"count": 0}, {"port": 0}, {"port": 65535, "count": 2}, {"hang_timeout": float("nan")}],
)
def test_out_of_range_options_are_rejected(options):
    with pytest.raises(UsageError, match="must be"):
        LaunchOptions(**options)


def test_malmo_0_36_rejects_env_option(harness):
    write_files(harness.malmo, {"Minecraft/launchClient.sh": "./gradlew runClient"})
    with pytest.raises(UsageError, match="no MalmoEnv socket"):
        create_command_builder("malmo", LaunchOptions(dir=harness.malmo, env=True))


def test_unbuilt_minerl_is_rejected(harness):
    shutil.rmtree(harness.minerl / "Malmo/Minecraft/build")
    with pytest.raises(BlockstepError, match="has not been built"):
        create_command_builder("minerl", LaunchOptions(dir=harness.minerl))


def test_missing_xvfb_error_names_the_apt_packages(harness, monkeypatch):
    monkeypatch.setenv("PATH", str(harness.directory))
    with pytest.raises(BlockstepError, match="apt install xvfb xauth x11-xserver-utils"):
        create_command_builder("malmo", LaunchOptions(dir=harness.malmo))


def test_find_java_skips_newer_versions(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(create_fake_jdk(tmp_path / "new", "18.0.1")))
    monkeypatch.setenv("PATH", str(create_fake_jdk(tmp_path / "runtime", "1.8.0_1", ["java"]) / "bin"))
    monkeypatch.setattr(java, "JAVA_HOME_PATTERNS", [(tmp_path / "jvm", "*8*")])
    assert java.find_java().get_environment()["JAVA_HOME"] == str(tmp_path / "runtime")
    with pytest.raises(BlockstepError, match=r"is Java 18\.0\.1 and .* no javac"):
        java.find_java(needs_compiler=True)
    jdk = create_fake_jdk(tmp_path / "jvm/temurin-8", "1.8.0_2")
    assert java.find_java(needs_compiler=True) == java.JavaRuntime(jdk / "bin", "1.8.0_2")


@pytest.mark.parametrize(("path_entry", "expected_home"), [("jdk/jre/bin", "jdk"), ("shims", None)])
def test_find_java_resolves_path_entry_to_its_jdk(tmp_path, monkeypatch, path_entry, expected_home):
    create_fake_jdk(tmp_path / "jdk/jre", "1.8.0_1", ["java"])
    shutil.copytree(create_fake_jdk(tmp_path / "jdk", "1.8.0_1") / "bin", tmp_path / "shims")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / path_entry))
    environment = java.find_java(needs_compiler=True).get_environment()
    assert environment["JAVA_HOME"] == (str(tmp_path / expected_home) if expected_home else "")


def test_copy_game_removes_crlf_and_byte_order_marks(harness):
    files = {"Minecraft/launchClient.sh": MALMO_SCRIPT, "Minecraft/gradlew": "a\n", "VERSION": "0.36.0\n"}
    write_files(harness.malmo, {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()})
    game_directory = copy_game(find_installation("malmo", harness.malmo), harness.directory / "out/client")
    assert (game_directory / "launchClient.sh").read_bytes() == MALMO_SCRIPT.encode()
    assert (game_directory / "gradlew.original").read_bytes() == b"a\n"
    assert (
        game_directory / "src/main/resources/version.properties"
    ).read_bytes() == b"malmomod.version=0.36.0\n"


def test_second_launch_cannot_use_a_starting_clients_directory(harness, confinement):
    def launch_again(_):
        with pytest.raises(BlockstepError, match="Another launch"), harness.launch_clients("minerl"):
            pass
        raise KeyboardInterrupt

    options = LaunchOptions(dir=harness.minerl, port=harness.port)
    with pytest.raises(KeyboardInterrupt), launch_clients("minerl", options, launch_again):
        pass


def test_log_rotation_deletes_only_the_oldest_logs(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "MAX_LOG_FILES", 2)
    write_files(tmp_path, {"notes.log": "user file"})
    for number in "123":
        handle = process.LoggedProcess(process.ProcessCommand(["echo", number], tmp_path), tmp_path)
        assert handle.wait(60) == 0
        handle.close()
    assert [log.read_text() for log in sorted(tmp_path.iterdir())] == ["2\n", "3\n", "user file"]
