"""Tests for which existing files -o and --video may overwrite."""

from pathlib import Path

import pytest
from support.archives import WALK_MEMBERS, pack_archive

from blockstep.errors import UsageError
from blockstep.launch.commands import csv, plot, replay

JPEG_HEADER = b"\xff\xd8\xff\xe1\x00\x10Exif"


def write_table(out, **options):
    csv.main(Path("walk.tgz"), out=out, **options)


def write_curves(out):
    plot.main(Path("walk.tgz"), Path("again.tgz"), out=out)


def write_minimap(out):
    plot.main(Path("walk.tgz"), out=out)


def write_video(out):
    replay.main(Path("walk.tgz"), video=out)


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("walk.tgz", "again.tgz"):
        pack_archive(tmp_path / name, WALK_MEMBERS)


@pytest.mark.parametrize(
    ("write", "name", "content"),
    [
        (write_table, "train.py", b"import blockstep"),
        (write_table, "progress.csv", b"steps,seconds,episodes"),
        (write_curves, "thesis.pdf", b"%PDF-1.4\n%\xd0\xd4\xc5\xd8"),
        (write_curves, "logo.svg", b"<svg/>"),
        (write_curves, "photo.JPG", JPEG_HEADER),
        (write_minimap, "photo.jpeg", JPEG_HEADER),
        (write_minimap, "notes.png", b"text"),
        (write_minimap, "notes.gif", b"text"),
        (write_video, "holiday.mp4", b"\0\0\0\x18ftypmp42"),
    ],
)
def test_output_overwrites_only_files_of_same_origin(write, name, content):
    (out := Path(name)).write_bytes(content)
    with pytest.raises(UsageError, match="Choose another name"):
        write(out)
    assert out.read_bytes() == content
    out.write_bytes(b"")
    write(out)
    out.write_bytes(previous_content := out.read_bytes() + b"first")
    write(out)
    assert out.read_bytes() != previous_content


def test_episode_and_step_csv_overwrite_each_other():
    for steps in (True, False, True):
        write_table(Path("out.txt"), steps=steps)
        assert ("command," in Path("out.txt").read_text()) == steps


def test_video_of_unpacked_recording_is_not_overwritten():
    Path("commands.txt").touch()
    with pytest.raises(UsageError, match="unpacked recording"):
        write_video(Path("video.mp4"))
