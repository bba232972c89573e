import csv
import gzip
import json
import random
import tarfile
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.archives import (
    WALK_MEMBERS,
    create_tar,
    format_log,
    format_observation,
    pack_archive,
    unpack_archive,
)

from blockstep.mission_xml.ending import MissionEnded
from blockstep.mission_xml.messages import write_mission_ended
from blockstep.recordings.finding import find_recordings
from blockstep.recordings.logs import RecordedPose
from blockstep.recordings.members import decompress_gzip
from blockstep.recordings.reader import MAX_BUFFERED_BYTES, Recording
from blockstep.recordings.steps import read_steps, read_track
from blockstep.recordings.table import create_episode_row, iter_step_rows
from blockstep.recordings.video import read_frames
from blockstep.recordings.writer import ArchiveWriter, save_without_overwriting

NOON = datetime(2020, 1, 2, 12, tzinfo=UTC)


def get_statistics(recording):
    counts = recording.steps, recording.reward, recording.last_reward, recording.final_reward
    return *counts, recording.seconds, len(list(recording.observations())), recording.problems


WALK_STATISTICS = (3, 102, 99, 99, 2.6, 3, [])


@pytest.mark.parametrize("directory", ["wild", "official-binding"])
def test_real_archives_have_expected_statistics(shared, directory):
    with (shared / "recordings" / directory / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        recording = Recording(shared / "recordings" / directory / row.pop("file"))
        actual = {  # the expected rewards are those of dimension 0
            "commands": recording.command_count,
            "reward_lines": recording.reward_lines,
            "total_reward": recording.total_rewards.get(0, 0),
            "last_reward": [None, *(line.get(0) for _, line in recording.rewards())][-1],
            "final_reward": recording.ending and recording.ending.rewards.get(0),
        }
        expected = {column: float(text) if text else None for column, text in row.items()}
        assert {column: actual[column] for column in row} == expected, recording.path
        steps = list(read_steps(recording))
        assert (len(steps), sum(step.reward for step in steps)) == (recording.steps, recording.reward)
        assert bool(recording.problems) == ("truncated" in recording.path.name)


@pytest.mark.parametrize(
    ("name", "count", "shape"),
    [
        ("official-binding/two_dimensions_bitmaps", 34, (24, 32, 3)),
        ("official-binding/death_mp4", 11, (24, 32, 3)),
        ("wild/cliff_lava_031", 15, (240, 320, 3)),
    ],
)
def test_decodes_real_video(shared, name, count, shape):
    recording = Recording(shared / "recordings" / f"{name}.tgz")
    assert len(list(recording.frame_poses())) == count
    assert [frame.shape for frame in read_frames(recording)] == [shape] * count


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(".000000", ""),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.rstrip(),
    ],
)
def test_tolerates_line_ending_and_timestamp_variants(tmp_path, change):
    members = {name: change(text) for name, text in WALK_MEMBERS.items()}
    assert get_statistics(Recording(pack_archive(tmp_path / "a.tgz", members))) == WALK_STATISTICS


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("top", ["", "./", "long/" * 19 + "mission_records/0f3a/"])
def test_members_are_found_under_any_prefix(tmp_path, form, top):
    members = {"._rewards.txt": b"\0\5", **WALK_MEMBERS}
    assert (
        get_statistics(Recording(pack_archive(tmp_path / "a.tgz", members, top=top, form=form)))
        == WALK_STATISTICS
    )


@pytest.mark.parametrize(
    "compress",
    [
        lambda data: data,
        lambda data: gzip.compress(data[:700]) + gzip.compress(data[700:]),
        lambda data: gzip.compress(data) + bytes(100),
    ],
)
def test_reads_uncompressed_concatenated_and_padded_archives(tmp_path, compress):
    (tmp_path / "a.tgz").write_bytes(compress(create_tar(WALK_MEMBERS)))
    assert get_statistics(Recording(tmp_path / "a.tgz")) == WALK_STATISTICS


def test_reads_unpacked_directory(tmp_path):
    for name, text in WALK_MEMBERS.items():
        (tmp_path / name).write_text(text)
    assert get_statistics(Recording(tmp_path)) == WALK_STATISTICS


def test_reads_members_longer_than_one_chunk(tmp_path):
    rng = random.Random(0)
    lines = [(index / 1000, format_observation(index, rng.random())) for index in range(20_000)]
    recording = Recording(
        pack_archive(tmp_path / "a.tgz", {"zeros": bytes(2**21), "observations.txt": format_log(*lines)})
    )
    assert [pose.x for _, pose in read_track(recording)] == list(range(20_000))
    assert (recording.seconds, recording.problems) == (19.999, [])


@pytest.mark.parametrize(
    ("message", "rewards"),
    [
        ('{"Reward":-1.5}', {0: -1.5}),
        ('<?xml version="1.0"?>\r\n<Reward xmlns="x"><Value value="2" dimension="1"/></Reward>', {1: 2}),
        ('<ns2:Reward xmlns:ns2="x"><ns2:Value dimension="0" value="-3.0"/></ns2:Reward>', {0: -3}),
        ("0:1.0E-4,2:-3,0:1.23457e+06", {0: 1234570, 2: -3}),
        ("0:-1,5,1:2", {0: -1.5, 1: 2}),
    ],
)
def test_parses_rewards_of_every_malmo_version(tmp_path, message, rewards):
    recording = Recording(pack_archive(tmp_path / "a.tgz", {"rewards.txt": format_log((1, message))}))
    assert [line for _, line in recording.rewards()] == [rewards]
    assert (recording.total_rewards, recording.steps, recording.problems) == (rewards, 1, [])


@pytest.mark.parametrize("message", ["5", "0:nan", "0:", '{"Reward":[]}', "<Reward"])
def test_malformed_reward_is_reported_and_skipped(tmp_path, message):
    recording = Recording(
        pack_archive(tmp_path / "a.tgz", {"rewards.txt": format_log((1, "0:2"), (2, message), (3, "0:3"))})
    )
    assert (recording.reward, recording.reward_lines) == (5, 3)
    assert message in recording.error_message
    assert [step.reward for step in read_steps(recording)] == [2, 3]


def test_newline_splits_command(tmp_path):
    recording = Recording(
        pack_archive(tmp_path / "a.tgz", {"commands.txt": format_log((1, "move 1\nturn 1"), (2, " jump"))})
    )
    assert [text for _, text in recording.commands()] == ["move 1", "turn 1", " jump"]
    assert recording.command_count == 3


def test_steps_align_logs(tmp_path):
    steps = list(read_steps(Recording(pack_archive(tmp_path / "a.tgz", WALK_MEMBERS))))
    assert [(step.commands, step.reward, step.pose[:3], step.has_new_pose) for step in steps] == [
        (("moveeast 1",), -1, (1.5, 4, 0.5), True),
        (("movesouth 1",), 4, (1.5, 4, 1.5), True),
        (("moveeast 1",), 99, (1.5, 4, 1.5), False),
    ]


def test_reads_bitmaps_and_their_poses(tmp_path):
    def create_bitmap_archive(shade):
        return gzip.compress(
            create_tar({"frame_0.ppm": b"P6\n2 1\n255\n" + bytes([shade] * 6), "frame_0.pgm": b""}, "")
        )

    index = (
        format_log((1, "frame_000001 xyzyp: 1 2 3 400 5"), (2, "frame_000002"))
        + "# EOF - frames written: 2\n"
    )
    members = {
        "video_frames/bmps_000001.tar.gz": create_bitmap_archive(20),
        "depth_frames/frame_info.txt": format_log((9, "frame_000001 xyzyp: 9 9 9 9 9")),
        "video_frames/bmps_000000.tar.gz": create_bitmap_archive(10),
        "video_frames/frame_info.txt": index,
    }
    recording = Recording(pack_archive(tmp_path / "a.tgz", members))
    assert [frame.tolist() for frame in read_frames(recording)] == [[[[10] * 3] * 2], [[[20] * 3] * 2]]
    assert [pose for _, pose in recording.frame_poses()] == [RecordedPose(1, 2, 3, 400, 5), None]


def test_bitmaps_are_exempt_from_member_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("blockstep.recordings.members.MAX_MEMBERS", 5)
    for suffix, frames, problems in ((".ppm", 9, 0), (".txt", 0, 1)):
        bitmap_archive = create_tar({f"frame_{number}{suffix}": b"P6\n1 1\n255\nrgb" for number in range(9)})
        recording = Recording(
            pack_archive(tmp_path / "a.tgz", {"rewards.txt": "", "bmps_000000.tar": bitmap_archive})
        )
        assert (len(list(read_frames(recording))), len(recording.problems)) == (frames, problems)


def test_truncation_at_any_byte_keeps_complete_lines(tmp_path):
    archive = pack_archive(tmp_path / "a.tgz", WALK_MEMBERS).read_bytes()
    path = tmp_path / "truncated.tgz"
    line_counts = []
    for length in range(len(archive)):
        path.write_bytes(archive[:length])
        recording = Recording(path)
        assert recording.problems
        assert "DAMAGED" in create_episode_row(recording)
        assert all("DAMAGED" in row for row in iter_step_rows(recording))
        assert recording.reward == [0, -1, 3, 102][recording.reward_lines]
        line_counts.append((recording.command_count, recording.reward_lines))
    assert line_counts == sorted(line_counts)
    assert line_counts[-1] == (3, 3)
    assert (3, 2) in line_counts


def test_corruption_at_any_byte_is_detected_or_harmless(tmp_path):
    archive = pack_archive(tmp_path / "a.tgz", WALK_MEMBERS).read_bytes()
    path = tmp_path / "changed.tgz"
    for offset in range(len(archive)):
        path.write_bytes(archive[:offset] + bytes([archive[offset] ^ 0x10]) + archive[offset + 1 :])
        recording = Recording(path)
        assert list(iter_step_rows(recording))
        assert create_episode_row(recording)
        assert recording.problems or get_statistics(recording) == WALK_STATISTICS


@pytest.mark.parametrize("level", [0, 9])
@pytest.mark.parametrize("size", [0, 300_000])
def test_data_before_corruption_is_kept(tmp_path, size, level):
    archive = gzip.compress(
        create_tar({"video.mp4": random.Random(0).randbytes(size)} | WALK_MEMBERS) + bytes(8192), level
    )
    (path := tmp_path / "a.tgz").write_bytes(archive[:-8] + bytes(8))
    recording = Recording(path)
    assert (recording.reward, recording.problems) == (102, ["the compressed data is corrupt"])


@pytest.mark.parametrize(("size", "expected_text"), [(MAX_BUFFERED_BYTES + 1, "256 MiB"), (2**40, "64 GiB")])
def test_size_limits_are_enforced_from_header(tmp_path, size, expected_text):
    header = tarfile.TarInfo("a/rewards.txt")
    header.size = size
    (tmp_path / "a.tgz").write_bytes(gzip.compress(header.tobuf(tarfile.GNU_FORMAT)))
    assert expected_text in Recording(tmp_path / "a.tgz").error_message


@pytest.mark.parametrize(
    ("members", "expected_text"),
    [
        ({"notes.txt": "hello"}, "no Malmo recording"),
        ({"a/rewards.txt": "", "b/rewards.txt": ""}, "several recordings"),
        ({"commands.txt": "move 1\n"}, "does not begin with a timestamp"),
        ({"blockstep.json": '{"version":2}'}, "upgrade blockstep"),
        ({"blockstep.json": "[]"}, "cannot be parsed"),
        ({"missionEnded.xml": "<Mission"}, "cannot be parsed"),
    ],
)
def test_invalid_members_are_reported(tmp_path, members, expected_text):
    recording = Recording(pack_archive(tmp_path / "a.tgz", members))
    create_episode_row(recording)
    assert expected_text in recording.error_message


def test_find_recordings_sorts_naturally_without_duplicates(tmp_path):
    names = ["a-map2-rep99.tgz", "a-map2-rep199.TGZ", "a-map10-rep0.tar.gz", "b/mission_records/0f3a"]
    for name in [*names[:3], "b/mission_records/0f3a/rewards.txt", "._a.tgz", "notes.txt"]:
        pack_archive(tmp_path / name, WALK_MEMBERS)
    (tmp_path / "b/loop").symlink_to(tmp_path)
    expected = [tmp_path / name for name in names]
    assert list(find_recordings(tmp_path, tmp_path / names[1])) == expected
    assert list(find_recordings(*reversed(expected))) == expected
    assert [(recording.map, recording.iteration) for recording in map(Recording, expected)] == [
        *((2, 99), (2, 199), (10, 0), (None, None))
    ]


times = st.datetimes(datetime(2000, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC))
numbers = st.floats(-1e30, 1e30)
rewards = st.dictionaries(st.integers(0, 9), numbers, min_size=1)
texts = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"))
observations = st.dictionaries(st.text(), st.text() | numbers | st.lists(st.integers(-9, 9)))


@given(st.lists(st.tuples(times, texts, observations, rewards), max_size=6), rewards)
def test_written_archive_round_trips(tmp_path_factory, messages, final_rewards):
    writer = ArchiveWriter("<MissionInit/>")
    ending = MissionEnded(description="a<b;c", rewards=final_rewards)
    for time, command, observation, step_rewards in messages:
        writer.add_command(time, command)
        writer.add_observation(time, observation)
        writer.add_reward(time, step_rewards)
    writer.add_content("missionEnded.xml", write_mission_ended(ending).encode())
    path = save_without_overwriting(writer.build_archive(), [tmp_path_factory.mktemp("written") / "a.tgz"])
    recording = Recording(path)
    assert list(recording.commands()) == [(time, command) for time, command, _, _ in messages]
    assert list(recording.observations()) == [(time, observation) for time, _, observation, _ in messages]
    assert list(recording.rewards()) == [(time, step_rewards) for time, _, _, step_rewards in messages]
    assert (recording.ending, recording.command_count, recording.problems) == (ending, len(messages), [])
    assert unpack_archive(path)["missionInit.xml"] == recording.mission_init == b"<MissionInit/>"


def test_video_round_trips_and_oversized_frame_count_is_rejected(tmp_path):
    writer = ArchiveWriter("<MissionInit/>")
    colours = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
    for colour in colours:
        writer.add_frame(NOON, np.full((15, 20, 4), (*colour, 0), np.uint8), RecordedPose(1.5, 2, 3, 90, 0))
    recording = Recording(save_without_overwriting(writer.build_archive(), [tmp_path / "a.tgz"]))
    assert np.allclose([frame.mean((0, 1)) for frame in read_frames(recording)], colours, atol=6)
    assert list(recording.frame_poses()) == [(NOON, RecordedPose(1.5, 2, 3, 90, 0))] * 3
    assert unpack_archive(recording.path)["frame_info.txt"].split()[:4:3] == [b"width=20", b"frame_000001"]

    members = unpack_archive(recording.path)
    head, table, rest = members["video.mp4"].partition(b"stsz" + bytes(8))
    members["video.mp4"] = head + table + (70_000_000).to_bytes(4) + rest[4:]
    oversized = Recording(pack_archive(tmp_path / "b.tgz", members))
    assert list(read_frames(oversized)) == []
    assert oversized.problems == ["video.mp4 declares more frames than its size allows"]


def test_saving_overwrites_nothing(tmp_path):
    first, second = tmp_path / "a.tgz", tmp_path / "b.tgz"
    assert [save_without_overwriting(content, [first, second]) for content in (b"1", b"2")] == [first, second]
    with pytest.raises(FileExistsError):
        save_without_overwriting(b"3", [first, second])
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.tgz": b"1", "b.tgz": b"2"}


def test_concatenated_gzip_streams_decompress_at_any_chunk_boundary():
    data = gzip.compress(b"one") + gzip.compress(b"two")
    for split_index in range(1, len(data)):
        assert b"".join(decompress_gzip([data[:split_index], data[split_index:]])) == b"onetwo"


@pytest.mark.parametrize("timestamp", ["00010101T000000", "99991231T235959"])
def test_timestamp_in_extreme_year_is_damage(tmp_path, timestamp):
    recording = Recording(pack_archive(tmp_path / "a.tgz", {"commands.txt": f"{timestamp} move 1\n"}))
    assert not list(recording.commands()) and "is not a timestamp" in recording.error_message


@pytest.mark.parametrize(("seed", "change"), [(-1, {}), (1, {"name": []}), (1, {"xml": 5})])
def test_invalid_provenance_is_damage(tmp_path, seed, change):
    task = {"name": "dungeon", "options": {}, "xml": None, "maps": None} | change
    text = json.dumps({"version": 1, "task": task, "seed": seed, "iteration": 0, "steps": 0, "success": None})
    assert (
        "blockstep.json cannot be parsed"
        in Recording(pack_archive(tmp_path / "a.tgz", {"blockstep.json": text})).error_message
    )
