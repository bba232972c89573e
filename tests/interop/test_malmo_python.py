"""The same calls, made to Malmo's official binding and to ours, give the same XML, states and archives."""

import io
import json
import re
import sys
import tarfile
from itertools import groupby

import av
import numpy as np
import pytest
from interop.test_malmo_binding import INTEROP_DIRECTORY, run_in_sandbox
from lxml import etree

from blockstep.mission_xml.messages import parse_mission_ended, parse_mission_init, parse_rewards
from blockstep.mission_xml.reader import parse_mission

CALLS_SCRIPT = INTEROP_DIRECTORY / "binding_calls.py"
BLOCKSTEP_SCRIPT = sys.executable, "-m", "blockstep", "script"
BACKEND_OPTIONS = {"engine": (), "fast": ("--fast",), "client": ("--client", "malmo://127.0.0.1:10000")}
FFMPEG_FILES = ("_ffmpeg.out", "_to_pngs.sh")  # the official binding runs ffmpeg; blockstep does not


def run_calls(directory, part, *command):
    output, _ = run_in_sandbox(directory, "NO_FAULTS", *command, CALLS_SCRIPT, part, "out")
    return json.loads(output.splitlines()[-1])


@pytest.fixture(scope="module")
def spec_results(official_python, tmp_path_factory):
    return [
        run_calls(tmp_path_factory.mktemp("specs"), "specs", *command)
        for command in ([official_python("malmo")], BLOCKSTEP_SCRIPT)
    ]


def test_api_has_every_name_of_the_official_binding(spec_results):
    expected, actual = (results["api"] for results in spec_results)
    assert set(actual) == set(expected)
    for name, members in expected.items():
        # The official binding adds `details` to its exception class when it first raises one.
        assert set(members) - {"details"} <= set(actual[name]), name


def test_every_edit_gives_equivalent_xml_and_query_results(spec_results):
    expected, actual = (results["edits"] for results in spec_results)
    assert len(actual) > 100
    for expected_step, actual_step in zip(expected, actual, strict=True):
        parse_mission(actual_step["xml"])
        assert actual_step | {"xml": normalise_xml(actual_step["xml"])} == expected_step | {
            "xml": normalise_xml(expected_step["xml"])
        }


def normalise_xml(xml):
    """Ignore two differences of the binding: 32-bit numbers, and an invalid order in the server's section."""

    def normalise_node(node):
        children = [normalise_node(child) for child in node.iterchildren("*")]
        if etree.QName(node).localname in ("ServerSection", "ServerHandlers"):
            children.sort(key=lambda child: child[0])
        attributes = {name: parse_number(value) for name, value in node.items()}
        return node.tag, attributes, (node.text or "").strip(), children

    def parse_number(text):
        return np.float32(text) if re.fullmatch(r"-?[\d.]+", text) else text

    return normalise_node(etree.fromstring(xml.encode()))


@pytest.mark.parametrize("part", ["arguments", "values"])
def test_arguments_and_values_are_the_same(spec_results, part):
    expected, actual = (results[part] for results in spec_results)
    assert actual == expected


@pytest.fixture(scope="module")
def official_run(official_python, tmp_path_factory):
    directory = tmp_path_factory.mktemp("official")
    return run_calls(directory, "missions", official_python("malmo")), directory / "out"


@pytest.fixture(scope="module", params=BACKEND_OPTIONS)
def blockstep_run(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    return run_calls(
        directory, "missions", *BLOCKSTEP_SCRIPT, *BACKEND_OPTIONS[request.param]
    ), directory / "out"


def test_world_states_are_the_same(official_run, blockstep_run):
    assert blockstep_run[0] == official_run[0]
    _, states, *_ = blockstep_run[0][2]
    assert states[-1]["phase"][:2] == [True, False]
    assert states[-1]["values"][0][0] >= 99


@pytest.mark.parametrize("archive", ["0.tgz", "1.tgz", "2.tgz"])
def test_archives_are_equivalent(official_run, blockstep_run, archive):
    expected_members, actual_members = (
        unpack_archive((run[1] / archive).read_bytes()) for run in (official_run, blockstep_run)
    )
    assert set(actual_members) == {name for name in expected_members if not name.endswith(FFMPEG_FILES)}
    assert len(actual_members) >= 7
    for name, content in actual_members.items():
        assert normalise_member(name, content) == normalise_member(name, expected_members[name]), name


def unpack_archive(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        return {member.name.split("/", 1)[-1]: tar.extractfile(member).read() for member in tar}


def normalise_member(name, content):
    """Return a member's content, without its dependence on the number of ticks between commands."""
    if name == "missionInit.xml":
        init = parse_mission_init(content)
        return parse_mission(init.mission_xml), init.experiment_uid, init.role
    if name == "missionEnded.xml":
        return parse_mission_ended(content)
    if name.endswith(".mp4"):
        with av.open(io.BytesIO(content)) as container:
            frame = next(container.decode(video=0))
            return frame.format.name, frame.width, frame.height
    if name.endswith(".tar.gz"):
        files = unpack_archive(content)
        last_frame_name = max(files).partition(".")[0]
        return min(files), {
            file_name.removeprefix(last_frame_name): decode_image(files[file_name])
            for file_name in files
            if last_frame_name in file_name
        }
    lines = [re.sub(r"^\d{8}T\d{6}(\.\d{6})? ", "", line) for line in content.decode().splitlines()]
    if name == "rewards.txt":
        return list(map(parse_rewards, lines))
    if name == "observations.txt":
        return remove_repeats(
            [observation[key] for key in ("XPos", "ZPos", "floor")] for observation in map(json.loads, lines)
        )
    if name == "frame_info.txt":  # its frames are dropped according to wall-clock time
        return [line.removesuffix(".0").replace(".0 ", " ") for line in lines[:3]]
    if name.endswith("info.txt"):
        return remove_repeats(re.sub(r"(frame_|written: )\d+|\.0\b", "", line) for line in lines)
    return lines


def decode_image(content):
    return np.load(io.BytesIO(content)).tolist() if content.startswith(b"\x93NUMPY") else content


def remove_repeats(items):
    return [item for item, _ in groupby(items)]
