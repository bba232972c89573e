"""Malmo's official binding against the embedded client, and our driver against the binding.

The binding listens on every interface, so it only ever runs in a network namespace with loopback alone.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from lxml import etree

from blockstep.bridge.drivers.malmo.instrumentation import Instrumentation
from blockstep.bridge.embedded import EmbeddedClient
from blockstep.mission_xml.messages import parse_mission_init, parse_rewards
from blockstep.mission_xml.reader import parse_mission, read_mission

INTEROP_DIRECTORY = Path(__file__).parent
ORCHARD = INTEROP_DIRECTORY.parent / "orchard.xml"
UNSHARE_COMMAND = ("unshare", "--map-root-user", "--net")
SCHEMAS = ("Mission", "MissionEnded", "MissionHandlers", "MissionInit", "Types")
SCHEMA_STUB = '<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" version="0.36"></xs:schema>'
MOVEMENT_ONLY = """<DiscreteMovementCommands><ModifierList type="deny-list">
    <command>attack</command><command>use</command><command>jumpuse</command>
</ModifierList></DiscreteMovementCommands>"""
COMMANDS_TO_GOAL = ["movewest 1", "moveeast 1", "moveeast 1", "movesouth 1", "movesouth 1", "movesouth 1"]


def run_in_sandbox(directory, faults, *command):
    """Return the command's output, and the lines that it sent to the embedded client."""
    try:
        subprocess.run([*UNSHARE_COMMAND, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.fail("Malmo's binding needs `unshare -rn`. Allow user namespaces, or run this test as root.")
    for name in SCHEMAS:  # the binding reads only their version
        (directory / f"{name}.xsd").write_text(SCHEMA_STUB)
    log = directory / "lines.json"
    result = subprocess.run(
        [*UNSHARE_COMMAND, sys.executable, INTEROP_DIRECTORY / "malmo_sandbox.py", log, faults, *command],
        cwd=directory,
        env=os.environ | {"MALMO_XSD_PATH": str(directory)},
        capture_output=True,
        text=True,
        timeout=480,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout, json.loads(log.read_text())


def play_with_official_binding(python, directory, mission, episodes, faults="NO_FAULTS"):
    """Play `episodes` with the seeds 0, 1, ..., which determine where drawn items land."""
    archives = [directory / f"official-{index}.tgz" for index in range(len(episodes))]
    episode_specs = [
        {"experiment": f"official-seed-{seed}", "commands": commands, "archive": str(archives[seed])}
        for seed, commands in enumerate(episodes)
    ]
    (directory / "episodes.json").write_text(json.dumps(episode_specs))
    output, lines = run_in_sandbox(
        directory, faults, python, INTEROP_DIRECTORY / "malmo_player.py", mission, "episodes.json"
    )
    return json.loads(output.splitlines()[-1]), lines, archives


def read_log(archive, name):
    with tarfile.open(archive) as tar:
        (member,) = (entry for entry in tar if entry.name.endswith(f"/{name}"))
        return [line.partition(" ")[2] for line in tar.extractfile(member).read().decode().splitlines()]


@pytest.mark.parametrize("faults", ["NO_FAULTS", "ALL_FAULTS"])
def test_binding_completes_episodes_with_frames(official_python, tmp_path, faults):
    results, _, _ = play_with_official_binding(
        official_python("malmo"), tmp_path, ORCHARD, [COMMANDS_TO_GOAL] * 30, faults
    )
    assert len(results) == 30
    for seed, result in enumerate(results):
        engine = EmbeddedClient()
        engine.start(read_mission(ORCHARD), seed)
        steps = [engine.step([command], 30) for command in COMMANDS_TO_GOAL]
        assert result["errors"] == []
        assert result["reward"] == sum(step.rewards[0] for step in steps) > 100
        assert steps[-2].observation["floor"] in [
            observation.get("floor") for observation in result["observations"]
        ]
        expected_step = next(
            step for step in steps[::-1] if step.observation["ZPos"] == result["frame"]["pose"][2]
        )
        np.testing.assert_array_equal(result["frame"]["pixels"], expected_step.frame.ravel())


@pytest.fixture(scope="module")
def driver_and_binding_runs(official_python, tmp_path_factory):
    """The same episodes, played and recorded by `blockstep run` and then by the binding."""
    directory = tmp_path_factory.mktemp("both")
    mission = directory / "orchard.xml"
    mission.write_text(ORCHARD.read_text().replace("<DiscreteMovementCommands/>", MOVEMENT_ONLY))
    run = ("run", mission, "--client", "malmo://127.0.0.1:10000", "--episodes", "4")
    options = ("--seed", "0", "--observe", "pixels", "--frame", "16x12")
    _, driver_lines = run_in_sandbox(
        directory, "NO_FAULTS", sys.executable, "-m", "blockstep", *run, *options, "--record", "ours"
    )
    driver_archives = sorted((directory / "ours").glob("*.tgz"))
    episodes = [read_log(archive, "commands.txt") for archive in driver_archives]
    _, binding_lines, binding_archives = play_with_official_binding(
        official_python("malmo"), directory, mission, episodes
    )
    return driver_lines, binding_lines, driver_archives, binding_archives


def test_driver_and_binding_archives_have_the_same_commands_and_rewards(driver_and_binding_runs):
    *_, driver_archives, binding_archives = driver_and_binding_runs
    assert len(driver_archives) == 4
    for driver_archive, binding_archive in zip(driver_archives, binding_archives, strict=True):
        assert read_log(driver_archive, "commands.txt") == read_log(binding_archive, "commands.txt")
        driver_rewards, binding_rewards = (
            [parse_rewards(line) for line in read_log(archive, "rewards.txt")]
            for archive in (driver_archive, binding_archive)
        )
        assert driver_rewards == binding_rewards != []


def test_driver_sends_the_same_messages_as_the_binding(driver_and_binding_runs):
    (probe, *driver_lines), binding_lines, *_ = driver_and_binding_runs
    assert probe == "MALMO_REQUEST_CLIENT:0.0.0:0:"
    assert [normalise_line(line) for line in driver_lines[: len(binding_lines)]] == [
        normalise_line(line) for line in binding_lines
    ]

    driver_mission, binding_mission = (
        parse_mission(parse_mission_init(lines[1]).mission_xml) for lines in (driver_lines, binding_lines)
    )
    assert driver_mission.generator == replace(binding_mission.generator, force_reset=True)
    assert driver_mission.decorators == binding_mission.decorators
    assert set(driver_mission.agent.handlers) == set(Instrumentation(binding_mission).mission.agent.handlers)


def normalise_line(line):
    """Remove the parts that may differ: the experiment id, the port numbers and the mission."""
    if line.startswith("MALMO_REQUEST_CLIENT"):
        return line.rpartition(":")[0]
    if not line.startswith("<"):
        return line
    root = etree.fromstring(line.encode())
    root.find("{*}Mission").clear()
    root.find("{*}ExperimentUID").clear()
    return [
        (node.tag, dict(node.attrib), re.sub(r"^\d{5}$", "port", node.text or "")) for node in root.iter()
    ]
