"""Tests for file names that are not valid UTF-8, or that contain markup."""

import json
import os
import sys
import xml.etree.ElementTree as ET

import pytest
from support.recorded_missions import create_mission, record_walk

from blockstep.launch.commands.csv import main as write_csv
from blockstep.launch.commands.plot import main as plot
from blockstep.launch.commands.replay import main as replay
from blockstep.recordings.reader import Recording

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other file systems reject such names")

NAME = os.fsdecode(b"_caf\xe9 $x^$ \x01--") + "\u65e5"


@pytest.fixture(scope="module")
def archive_path(tmp_path_factory):
    return record_walk(
        tmp_path_factory.mktemp("names") / f"{NAME}.xml", create_mission(2, 1), background=True
    )[0]


def test_task_name_is_stored_unchanged(archive_path):
    assert Recording(archive_path).provenance.task.name == f"{NAME}.xml"


@pytest.mark.parametrize("steps", [False, True])
def test_csv_escapes_invalid_bytes(archive_path, tmp_path, steps):
    write_csv(archive_path, steps=steps, out=tmp_path / f"{NAME}.csv")
    assert "/_caf\\xe9 $x^$ " in (tmp_path / f"{NAME}.csv").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("error")
def test_legend_names_the_directory(archive_path, tmp_path, capsys):
    plot(archive_path.parent, out=tmp_path / f"{NAME}.svg", json=True)
    result = json.loads(capsys.readouterr().out)
    assert result["runs"][0]["name"] == str(archive_path.parent)
    builder = ET.TreeBuilder(insert_comments=True)  # matplotlib writes each text as a comment
    texts = [node.text for node in ET.parse(result["file"], ET.XMLParser(target=builder)).iter(ET.Comment)]
    assert any("_caf\\xe9 $x^$ \\x01" in text and "\\u65e5" in text for text in texts)


def test_animation_is_written(archive_path, tmp_path, capsys):
    plot(archive_path, out=tmp_path / f"{NAME}.mp4", json=True)
    assert json.loads(capsys.readouterr().out)["recording"] == str(archive_path)
    assert b"ftyp" in (tmp_path / f"{NAME}.mp4").read_bytes()
    assert replay(archive_path, verify=True, json=True) == 0


def test_standard_output_has_the_original_bytes(cli, archive_path, tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "utf-8:strict"}
    output_path = tmp_path / f"{NAME}.png"
    result = cli("plot", archive_path, "-o", output_path, env=environment, errors="surrogateescape")
    assert result.stdout == f"{output_path}\n"
