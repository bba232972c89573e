import csv
import io

import pytest
from support.archives import WALK_MEMBERS, format_log, pack_archive

from blockstep.recordings.parallel import MAX_BATCH_BYTES, map_batches
from blockstep.recordings.table import format_csv


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_writes_one_row_per_episode_and_marks_damage(cli, tmp_path):
    for iteration in (199, 99, 100):
        pack_archive(tmp_path / f"q-map3-rep{iteration}.tgz", WALK_MEMBERS)
    (tmp_path / "q-map3-rep150.tgz").touch()
    result = cli("csv", ".", "-o", "out/all.csv", cwd=tmp_path, status=1)
    assert (tmp_path / "out/all.csv").read_text().splitlines() == [
        "map,iteration,steps,reward,last_reward,commands,reward_lines,status,seconds,file,seed,success,"
        "reward_by_dimension",
        '3,99,3,102,99,3,3,ENDED,2.6,q-map3-rep99.tgz,,,"{""0"":97,""1"":5}"',
        '3,100,3,102,99,3,3,ENDED,2.6,q-map3-rep100.tgz,,,"{""0"":97,""1"":5}"',
        "3,150,0,0,,0,0,DAMAGED,,q-map3-rep150.tgz,,,{}",
        '3,199,3,102,99,3,3,ENDED,2.6,q-map3-rep199.tgz,,,"{""0"":97,""1"":5}"',
    ]
    assert result.stderr.count("\n") == 1
    assert "rep150.tgz: the file is empty" in result.stderr
    assert [row["iteration"] for row in parse_csv(cli("csv", tmp_path, "--every", 20).stdout)] == ["100"]


def test_parallel_reading_preserves_order(cli, tmp_path):
    archive = pack_archive(tmp_path / "q-map0-rep0.tgz", WALK_MEMBERS).read_bytes()
    for iteration in range(1, 1500):
        (tmp_path / f"q-map0-rep{iteration}.tgz").write_bytes(archive[: 20 if iteration == 900 else None])
    result = cli("csv", tmp_path, status=1)
    assert [int(row["iteration"]) for row in parse_csv(result.stdout)] == list(range(1500))
    assert "rep900.tgz: the archive is truncated" in result.stderr


def test_batches_are_limited_by_bytes(tmp_path):
    for name, size in {"long": MAX_BATCH_BYTES // 2, "short": 100}.items():
        (tmp_path / name).write_bytes(bytes(size))
    paths = [tmp_path / "long"] * 4 + [tmp_path / "short"] * 9 + [tmp_path / "missing"]
    assert list(map_batches(len, paths)) == [2, 2, 10]


def test_steps_option_writes_one_row_per_step(cli, tmp_path):
    path = pack_archive(
        tmp_path / "a.tgz", WALK_MEMBERS | {"commands.txt": format_log((1, "moveeast 1"), (2, "=cmd|calc"))}
    )
    rows = parse_csv(cli("csv", path, "--steps", "--keys", "Life,Pitch").stdout)
    columns = ("step", "time", "command", "reward", "x", "z", "Life")
    assert [[row[column] for column in columns] for row in rows] == [
        ["1", "2020-01-02T03:04:01.000000+00:00", "moveeast 1", "-1", "1.5", "0.5", "20"],
        ["2", "2020-01-02T03:04:02.000000+00:00", "'=cmd|calc", "103", "1.5", "1.5", "7"],
    ]
    assert [row["reward_by_dimension"] for row in rows] == ['{"0":-1}', '{"0":98,"1":5}']


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        *((text, "'" + text) for text in ("=1+1", "+1", "-x", "@SUM(A1)", "\tx", "  =1")),
        ("chat a;=1", "chat a;'=1"),
        ("a\r=1", "a\n'=1"),
        ('move -1, "fast"', 'move -1, "fast"'),
        (-1.0, "-1"),
        (0.1 + 0.2, "0.3"),
        (["air", 1], '["air",1]'),
    ],
)
def test_cells_are_escaped_against_formula_evaluation(value, cell):
    assert list(csv.reader(io.StringIO(format_csv([[value]])))) == [[cell]]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["missing"], "no file or directory"),
        (["empty"], "no recording"),
        (["a.tgz", "-o", "a.tgz"], "has a recording's file name"),
        (["a.tgz", "--every", "0"], "every"),
        (["a.tgz", "--keys", "Life"], "--steps"),
    ],
)
def test_usage_error_is_one_line_and_preserves_input(cli, tmp_path, arguments, expected_text):
    content = pack_archive(tmp_path / "a.tgz", WALK_MEMBERS).read_bytes()
    (tmp_path / "empty").mkdir()
    result = cli("csv", *arguments, cwd=tmp_path, status=2)
    assert expected_text in result.stderr
    assert (result.stdout, result.stderr.count("\n"), (tmp_path / "a.tgz").read_bytes()) == ("", 1, content)
