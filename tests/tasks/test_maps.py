"""Room maps in text files: parsing, validation, and storage in a TaskSpec."""

import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blockstep.engine.grid.room_layout import BLOCKING
from blockstep.errors import UsageError
from blockstep.tasks.maps import read_maps
from blockstep.tasks.options import RoomOptions
from blockstep.tasks.registry import build_task, find_task
from blockstep.tasks.spec import TaskSpec

MAP_TEXT = "0 1 2 0 0\n0 0 0 0 0\n0 0 0 0 0\n0 0 0 0 0\n"


@pytest.fixture
def maps_directory(tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "hall.TXT").write_text(MAP_TEXT)
    (tmp_path / "maps" / "._hall.txt").write_bytes(b"\0\5\26\7")
    (tmp_path / "maps" / "notes.md").write_text("A hall.")
    return tmp_path / "maps"


def collect_obstacle_maps(task):
    return {(task.generate_layout(seed).floor & BLOCKING).tobytes() for seed in range(100)}


@given(
    rows=st.integers(1, 6).flatmap(lambda n: st.lists(st.text("012", min_size=n, max_size=n), min_size=1)),
    byte_order_mark=st.sampled_from(["", "\ufeff"]),
    separator=st.sampled_from(["", " ", "  ", "\t", ",", ", ", ";", "\xa0"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", " \n", "\n\n"]),
)
def test_map_parsing_ignores_separators_and_line_endings(
    tmp_path_factory, rows, byte_order_mark, separator, line_end
):
    path = tmp_path_factory.getbasetemp() / "saved.txt"
    path.write_bytes((byte_order_mark + line_end.join(map(separator.join, rows))).encode())
    assert read_maps(path) == ("/".join(rows),)


def test_map_is_used_as_written_and_flipped_for_training(maps_directory):
    task = find_task("complex", {"maps": maps_directory})
    obstacles = task.get_interior(task.generate_layout(0).floor) & BLOCKING
    assert obstacles.tolist() == [[0, 1, 2, 0, 0], *[[0] * 5] * 3]
    assert len(collect_obstacle_maps(task)) == 1
    assert len(collect_obstacle_maps(build_task(task.get_training_spec()))) == 8
    unflipped_task = find_task("complex", {"maps": maps_directory, "flip_maps": False})
    assert len(collect_obstacle_maps(build_task(unflipped_task.get_training_spec()))) == 1


def test_spec_does_not_depend_on_the_maps_directory(maps_directory):
    (maps_directory / "yard.txt").write_text(MAP_TEXT.replace("2", "1"))
    task = find_task("complex", {"maps": maps_directory})
    moved_directory = shutil.move(maps_directory, maps_directory.with_name("moved"))
    spec = TaskSpec.from_json(json.loads(json.dumps(task.spec.to_json())))
    assert spec == task.spec == TaskSpec("complex", RoomOptions(maps=moved_directory))
    assert len(collect_obstacle_maps(task)) == 2
    for derived_spec in (spec, spec.with_options(zombies=1), task.get_dojo_specs()["dojo-explore"]):
        assert collect_obstacle_maps(build_task(derived_spec)) == collect_obstacle_maps(task)


def test_size_and_maps_overrides_replace_each_other(maps_directory):
    maps_spec = TaskSpec("complex", RoomOptions(size="16", zombies=1)).with_options(maps=maps_directory)
    assert maps_spec == TaskSpec("complex", RoomOptions(maps=maps_directory, zombies=1))
    assert maps_spec.with_options(size="9") == TaskSpec("complex", RoomOptions(size="9", zombies=1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"0 0\n\n0 3\n", r"bad.txt:3: '3' is not a cell"),
        (b"0 0\n0 0 0\n", r"bad.txt:2: this row has 3 cells, but the first has 2"),
        (b"\n", "bad.txt is empty"),
        (MAP_TEXT.encode("utf-16"), "bad.txt is not UTF-8"),
        (b"0" * 1001, "sides to 1000"),
        (b"0" * 2**24, "16 MiB"),
        (b"0 0 0\n1 1 1\n", "has 3 floor cells"),
    ],
    ids=range(7),
)
def test_invalid_map_is_rejected_with_its_location(maps_directory, content, message):
    (maps_directory / "bad.txt").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        find_task("complex", {"maps": maps_directory})


def test_maps_that_conflict_with_the_options_are_rejected(maps_directory):
    for name, options, message in [
        ("complex", {"maps": maps_directory / "absent"}, "No such file"),
        ("complex", {"maps": maps_directory.parent}, "contains no .txt file"),
        ("complex", {"maps": maps_directory, "size": "10"}, "Remove --size"),
        ("simple", {"maps": maps_directory}, "cannot observe the lava"),
    ]:
        with pytest.raises(UsageError, match=message):
            find_task(name, options)


@pytest.mark.parametrize("stored_map", ["0000000/0000009", "00000000000000/0", ""])
def test_corrupt_stored_map_is_rejected(stored_map):
    with pytest.raises(UsageError, match="damaged"):
        build_task(replace(TaskSpec("complex"), maps=(stored_map,)))
